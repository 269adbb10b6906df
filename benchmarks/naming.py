"""How well signs are named.

    python benchmarks/naming.py DATA                  the default model on gtsrb and gtsdb
    python benchmarks/naming.py DATA --withheld FILE  trains one without ten classes, kept in FILE

`--validation` scores the withheld namer on tracks of gtsrb/train that it never saw, which is where
thresholds are chosen.
"""

import argparse
import pickle
import time
import zlib
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from tsdetect import Detector
from tsdetect.datasets.labels import read_classes
from tsdetect.datasets.pictograms import load_catalogue, load_pictogram, sign_name
from tsdetect.stages.geometry import overlaps
from tsdetect.training.naming.examples import read_crops
from tsdetect.training.naming.naming import NamerSettings, add_name, learn_namer


def backgrounds(data):
    paths = sorted(data.glob("backgrounds/*.webp")) + sorted(data.glob("gtsdb/train/*.webp"))[::4]
    return (cv2.imread(str(path)) for path in paths)


def is_validation(crop):
    return zlib.crc32(crop.track.encode()) % 6 == 0


def answers(namer, crops, slack=0.0):
    """Whether each crop's best name is right, and whether it would be reported."""
    rng = np.random.default_rng(0)
    right, named = [], []
    for crop in crops:
        box = np.array([crop.box], float)
        box += rng.uniform(-slack, slack, 4) * np.tile(box[0, 2:] - box[0, :2], 2)
        [(name, score)] = namer.name(crop.image, box, [crop.family], confidence=0)
        right.append(name == crop.name)
        named.append(score >= namer.confidence)
    return np.array(right), np.array(named)


def report(title, right, named):
    print(
        f"{title:<58} {len(right):>5} crops  forced {right.mean():6.1%}  named {named.mean():6.1%}"
        f"  wrong names {(named & ~right).sum()}"
    )


def by_class(title, namer, crops, names):
    print(title)
    rows = []
    for name in names:
        right, named = answers(namer, [crop for crop in crops if crop.name == name])
        report(f"  {name}", right, named)
        rows.append(
            [right.mean(), (right & named).mean(), (~right & named).mean(), (~named).mean()]
        )
    means = zip(("forced", "named right", "named wrong", "null"), np.mean(rows, 0), strict=True)
    print("  mean over classes:", ", ".join(f"{label} {value:.1%}" for label, value in means))


def overall(namer, crops):
    print(len(set().union(*namer.names_by_family().values())), "names")
    report("true family given", *answers(namer, crops))
    report("each edge of the box off by up to 10%", *answers(namer, crops, slack=0.1))
    families = list(namer.names_by_family())
    right = 0
    for crop in crops:
        guesses = namer.name(crop.image, np.array([crop.box] * len(families)), families, 0)
        right += max(guesses, key=lambda guess: guess[1])[0] == crop.name
    print(f"forced, family not given: {right / len(crops):.1%}")
    start = time.process_time()
    answers(namer, crops[:1000])
    print(f"{1e3 * (time.process_time() - start) / len(crops[:1000]):.3f} ms of CPU a sign")


def detected(detector, folder):
    """Names of the detections that match a labelled box, which has one of GTSRB's classes."""
    classes, truth = read_classes(folder), defaultdict(list)
    for line in (folder / "gt.txt").read_text().split():
        file, *box, label = line.split(";")
        truth[file].append((np.array(box, float) + np.array([0, 0, 1, 1]), classes[label][1]))
    pairs = []
    for file, signs in truth.items():
        boxes, names = zip(*signs, strict=True)
        for sign in detector.detect(cv2.imread(str(folder / file))):
            [overlap] = overlaps(np.array([sign.box]), np.array(boxes))
            if overlap.max() >= 0.5:
                pairs.append((sign.name, names[overlap.argmax()]))
    named = [pair for pair in pairs if pair[0]]
    wrong = [pair for pair in named if pair[0] != pair[1]]
    print(f"{len(pairs)} signs detected, {len(named)} named, {len(wrong)} wrongly: {wrong}")


def withheld(data, file, seed, steps, validation):
    train = read_crops(data / "gtsrb/train")
    order = np.random.default_rng(seed).permutation(sorted({crop.name for crop in train})).tolist()
    drawn_only, unknown = order[:5], order[5:10]
    if not file.exists():
        seen = [crop for crop in train if crop.name not in drawn_only and not is_validation(crop)]
        namer = learn_namer(
            seen,
            data / "pictograms",
            backgrounds(data),
            NamerSettings(steps=steps),
            without=unknown,
        )
        file.write_bytes(pickle.dumps(namer))
    namer = pickle.loads(file.read_bytes())
    if validation:
        crops = [crop for crop in train if crop.name in order[:10] or is_validation(crop)]
    else:
        crops = read_crops(data / "gtsrb/test")
    others = [crop for crop in crops if crop.name in order[10:]]
    report("the other classes", *answers(namer, others))
    by_class("real crops withheld", namer, crops, drawn_only)
    by_class("withheld entirely", namer, crops, unknown)

    files, rng = load_catalogue().files(data / "pictograms"), np.random.default_rng(seed)
    for name in unknown:
        family = next(crop.family for crop in train if crop.name == name)
        drawing = load_pictogram(next(p for p in files[family] if sign_name(p.stem) == name))
        namer = add_name(namer, name, family, drawing, backgrounds(data), rng)
    by_class("then added from one drawing each", namer, crops, unknown)
    report("the other classes after that", *answers(namer, others))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--withheld", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="chooses the withheld classes")
    parser.add_argument("--steps", type=int, default=15_000, help="of the withheld training")
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        if options.withheld:
            withheld(
                options.data, options.withheld, options.seed, options.steps, options.validation
            )
        else:
            detector = Detector.load(options.model)
            overall(detector.model.namer, read_crops(options.data / "gtsrb/test"))
            detected(detector, options.data / "gtsdb/test")


if __name__ == "__main__":
    main()
