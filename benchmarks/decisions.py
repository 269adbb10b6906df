"""What fifty decisions teach about a country that the model's namer never saw.

    git show c1824db:models/default.npz > german.npz
    python -m benchmarks.decisions DATA --model german.npz [--country tt100k|lisa]

Fifty random crops become a result folder, are decided by their labels as the page would decide
them, and go through `tsdetect teach`. Both models then name the crops of every other physical
sign, with the family given.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.naming import answers, outcome
from recipes.signs import read_crops
from tsdetect.cli.teach import teach
from tsdetect.model.model import Model
from tsdetect.review.actions import Name, Rename
from tsdetect.review.session import Session
from tsdetect.runs.finishing import finish_run
from tsdetect.runs.folders import Record
from tsdetect.runs.recordings import digest
from tsdetect.runs.results import load_results
from tsdetect.stages.naming.reading import spelt
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import PICTURE_MARGIN, Sign, to_jpeg


def review(folder, crops, namer):
    signs = []
    for track, (crop, said) in enumerate(zip(crops, answers(namer, crops), strict=True), 1):
        margin = round(PICTURE_MARGIN * min(crop.image.shape[:2]))  # These crops are tight.
        picture = to_jpeg(cv2.copyMakeBorder(crop.image, *[margin] * 4, cv2.BORDER_REPLICATE))
        signs.append(
            Sign(family=crop.family, name=said.name, score=1, picture=picture, track=track)
        )
    finish_run(folder, Survey(source="crops", signs=signs), Record("crops", finished=True))
    session = Session(folder, load_results(folder), [], lambda touched: None)
    for number, crop in enumerate(crops, 1):
        value = crop.number and crop.number.value
        to = Name(crop.family, spelt(crop.names[0], value) if value else crop.names[0])
        seen = ((number, session.views[number]["revision"]),)
        session.do(Rename(to, id=str(number), list=digest(str(folder.resolve())), signs=seen))


def shares(namer, crops):
    tally = Counter(map(outcome, crops, answers(namer, crops), strict=True))
    return [100 * tally[key] / len(crops) for key in ("right", "wrong")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--country", choices=("tt100k", "lisa"), default="tt100k")
    parser.add_argument("--decisions", type=int, default=50)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    crops, namer = read_crops(options.data, options.country), Model.load(options.model).namer
    line = "right {:.1f}% to {:.1f}%, wrong {:.1f}% to {:.1f}%"
    table = []
    for seed in range(options.draws):
        places = np.random.default_rng(seed).choice(len(crops), options.decisions, replace=False)
        decided = [crops[place] for place in places]
        tracks = {crop.track for crop in decided}
        rest = [crop for crop in crops if crop.track not in tracks]
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            review(folder, decided, namer)
            teach([folder], folder / "taught.npz", options.model, quiet=True)
            taught = Model.load(folder / "taught.npz").namer
        table.append(np.column_stack([shares(namer, rest), shares(taught, rest)]).ravel())
        print(f"draw {seed}, {len(rest)} other crops:", line.format(*table[-1]), flush=True)
    print("mean:", line.format(*np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
