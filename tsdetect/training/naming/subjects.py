"""What a namer learns: one subject for each look of a sign, and how often each is shown."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from tsdetect.datasets.pictograms import load_catalogue, load_pictogram, sign_name
from tsdetect.training.naming.examples import Crop
from tsdetect.training.synthesis.lettering import SIZE, Digits, measure_limit, nonsense, speed_limit
from tsdetect.training.synthesis.restyling import restyle

Draw = Callable[[np.random.Generator], np.ndarray]

STYLES_KEPT = 6
# Shares of the rendered examples, relative to an ordinary named sign.
ROUND_SPEED, ODD_SPEED, RARE_SPEED = 5.0, 1.2, 0.4
MEASURE, UNNAMED, OUTSIDER, NONSENSE = 2.0, 0.2, 0.035, 30.0

# A mirror changes what these mean, or makes them a sign that does not exist.
ONE_WAY_ROUND = re.compile(r"\d|limit|stop|end-of|steep|dual-path|distance|parking|give-way|closed")


@dataclass
class Subject:
    """`family` is empty for a sign outside all families; `draw` is None for a real-only name."""

    family: str
    name: str
    reported: bool
    weight: float
    draw: Draw | None
    uses_per_style: int = 6
    styles: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=STYLES_KEPT))

    def drawing(self, rng: np.random.Generator) -> np.ndarray:
        """A recent restyling: making one costs several times what pasting it does."""
        assert self.draw is not None
        if len(self.styles) < 2 or rng.random() * self.uses_per_style < 1:
            self.styles.append(restyle(self.draw(rng), rng))
        return self.styles[rng.integers(len(self.styles))]


def as_drawn(drawing: np.ndarray) -> Draw:
    return lambda rng: drawing


def either_way_round(drawing: np.ndarray) -> Draw:
    """Countries differ in which way their deer, lorries and walkers face."""
    return lambda rng: cv2.flip(drawing, 1) if rng.random() < 0.3 else drawing


def mirrored(name: str) -> str | None:
    """The name of a sign's mirror image, if that is a sign."""
    if ONE_WAY_ROUND.search(name):
        return None
    return re.sub("left|right", lambda side: "left" if side[0] == "right" else "right", name)


def gather_subjects(
    pictograms: Path, crops: Sequence[Crop], without: Collection[str]
) -> tuple[list[Subject], Subject]:
    """The subjects that get a prototype, and the nonsense signs, which must match none."""
    catalogue = load_catalogue()
    files = {**catalogue.files(pictograms), "": catalogue.outsiders(pictograms)}
    named = {stem for members in catalogue.families.values() for stem in members.named}
    real = dict.fromkeys((crop.family, crop.name) for crop in crops)
    subjects, drawings, symbols = [], {}, []
    for family, paths in files.items():
        variants = Counter(sign_name(path.stem) for path in paths)
        for path in paths:
            name = sign_name(path.stem)
            if name in without:
                continue
            drawing = drawings[path.stem] = load_pictogram(path, SIZE)
            reported = path.stem in named or (family, name) in real
            weight = variants[name] ** -0.5 if reported else UNNAMED if family else OUTSIDER
            style = either_way_round if reported and mirrored(name) == name else as_drawn
            subjects.append(Subject(family, name, reported, weight, style(drawing)))
            # A turned arrow may be another real sign.
            if family != "mandatory" and name.startswith("warning"):
                symbols.append(drawing)

    digits = Digits(drawings)
    lettered: dict[str, tuple[float, Draw]] = {}
    for speed in range(5, 131, 5):
        weight = ROUND_SPEED if speed % 10 == 0 else ODD_SPEED if speed < 50 else RARE_SPEED
        lettered[f"maximum-speed-limit-{speed}"] = weight, partial(speed_limit, digits, speed)
    for kind in ("weight", "height", "width"):
        lettered[f"{kind}-limit"] = MEASURE, partial(measure_limit, digits, kind)
    for meaning, (weight, draw) in lettered.items():
        if (name := f"regulatory--{meaning}") not in without:
            subjects.append(Subject("prohibitory", name, True, weight, draw, uses_per_style=4))

    drawn = {(subject.family, subject.name) for subject in subjects}
    subjects += [Subject(*key, True, 0.0, None) for key in real if key not in drawn]
    return subjects, Subject("", "", False, NONSENSE, partial(nonsense, digits, symbols), 3)
