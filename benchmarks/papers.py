"""Rebuild the tables of docs/papers.md.

python -m benchmarks.papers DATA                # every table; DATA holds gtsdb/ and gtsrb/
python -m benchmarks.papers DATA --part model   # only the rows of the shipped model `weak`
"""

import argparse
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from benchmarks.tables import ablation, conditions, layout, ngrams
from benchmarks.tables.study import FAMILY
from tsdetect.cli.process import claim_process
from tsdetect.datasets.dataset import read_dataset, restrict
from tsdetect.machine import usable_cores
from tsdetect.training.context import Context

PARTS = "departures", "conditions", "table1", "table2", "speed", "model", "scenes", "gtsrb"


def hog_baseline(paper: layout.Experiment) -> layout.Boxes | None:
    if not find_spec("dlib"):
        print("\nThe HOG row is left out; it needs `pip install '.[benchmarks]'`.")
        return None
    from benchmarks.tables import hog

    inputs = paper.train, paper.test
    return paper.context.cached(
        "hog", inputs, layout.Boxes, lambda: hog.locate(*inputs, paper.context)
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument("--cache", type=Path, default=Path("runs/papers"), help="takes 20 GB")
    parser.add_argument("--model", default="weak")
    parser.add_argument("--threads", type=int, default=usable_cores())
    options = parser.parse_args()
    claim_process()
    context = Context(threads=options.threads, cache=options.cache)
    train, test = (read_dataset(options.data / "gtsdb" / side, True) for side in ("train", "test"))
    frames = conditions.Frames(restrict(train, [FAMILY]), restrict(test, [FAMILY]), context)
    paper = cache(frames.like_the_papers)
    parts = {
        "departures": lambda: ablation.departures(frames),
        "conditions": lambda: conditions.one_at_a_time(frames),
        "table1": lambda: layout.classification(paper()),
        "table2": lambda: layout.localisation(paper(), hog_baseline(paper())),
        "speed": lambda: layout.speed(paper()),
        "model": lambda: ablation.shipped(options.model, test, context),
        "scenes": lambda: ngrams.compare(ngrams.scenes(options.data, context), context),
        "gtsrb": lambda: ngrams.compare(ngrams.gtsrb(options.data), context),
    }
    for part in options.part or PARTS:
        parts[part]()


if __name__ == "__main__":
    main()
