"""Accuracy beyond `tsdetect evaluate`: damaged frames, another camera, and names.

Usage: python -m benchmarks.accuracy DATA [--model MODEL] [ROW ...]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from tsdetect import Detector
from tsdetect.datasets.dataset import read_dataset
from tsdetect.evaluation.evaluation import detect_all, evaluate
from tsdetect.stages import geometry
from tsdetect.training.synthesis.damage import through_h264

HEADLINE = ("danger", "prohibitory", "mandatory")

# Class C may also hold no-entry signs, but in these frames all of it is red rings.
BELGIUM = {"A": "danger", "B": "yield", "C": "prohibitory", "D": "mandatory", "E": "no-parking"}
BELGIUM |= {"F": "none"}


def gain(blue: float, green: float, red: float) -> Callable[[np.ndarray], np.ndarray]:
    """Multiply the stored pixel values, which is harsher than scaling the light."""
    return lambda image: (image * np.float32([blue, green, red])).clip(0, 255).astype(np.uint8)


DAMAGE = {
    "half exposure": gain(0.5, 0.5, 0.5),
    "double exposure": gain(2, 2, 2),
    "warm cast": gain(0.75, 1, 1.25),
    "cold cast": gain(1.25, 1, 0.75),
    "H.264 at CRF 32": partial(through_h264, crf="32"),
}


def show(title, detector, examples, families=HEADLINE, alter=lambda image: image, **changes):
    detector = Detector(detector.model, structs.replace(detector.settings, naming=False, **changes))
    results = evaluate(detect_all(detector, examples, alter=alter), examples, families)
    figures = {family: 100 * result.voc.average_precision() for family, result in results.items()}
    parts = ", ".join(f"{family} {figure:.1f}" for family, figure in figures.items())
    print(f"{title}: mean AP50 {np.mean([*figures.values()]):.1f} ({parts})", flush=True)


def damage(detector, data):
    row = partial(show, detector=detector, examples=read_dataset(data / "gtsdb/test", boxes=True))
    row("gtsdb/test")
    for title, alter in DAMAGE.items():
        row(title, alter=alter)


def limits(detector, data):
    """What the per-frame limits, which are there for speed, cost."""
    examples = read_dataset(data / "gtsdb/test", boxes=True)
    show("no limits", detector, examples, most_patches=10**5, most_candidates=10**3)


def belgium(detector, data):
    show("belgium", detector, read_dataset(data / "belgium", True, BELGIUM), detector.families)


def names(detector, data):
    examples, right, wrong, detected = read_dataset(data / "gtsdb/test", boxes=True), 0, 0, 0
    for example, found in zip(examples, detect_all(detector, examples), strict=True):
        for sign in found:
            fits = geometry.overlaps(np.array([sign.box]), example.boxes)[0]
            if sign.score >= detector.settings.threshold and fits.max(initial=0) >= 0.5:
                truth = example.signs[fits.argmax()].name
                detected, right = detected + 1, right + (sign.name == truth)
                wrong += sign.name not in (truth, None)
    named = right + wrong
    print(f"names: {named} of {detected} detected signs ({named / detected:.1%}), {wrong} wrong")


ROWS = {row.__name__: row for row in (damage, limits, belgium, names)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--model", default="default")
    arguments = parser.parse_intermixed_args()
    for name in arguments.rows or ROWS:
        ROWS[name](Detector.load(arguments.model), arguments.data)
