"""Batches of real and rendered signs, with what the network should say of each."""

from collections import Counter
from collections.abc import Sequence
from copy import replace
from typing import NamedTuple

import numpy as np

from tsdetect.stages.naming.reading import DIGITS, MEASURES, NO_NUMBER, SPEED, Number
from tsdetect.stages.windows import Window
from tsdetect.training.naming.examples import Crop, framed, photograph, worn
from tsdetect.training.naming.subjects import Subject, mirrored
from tsdetect.training.synthesis import faces

UNKNOWN = -100  # A slot that teaches nothing.
VIEWS = 2  # Of each face: drawing one costs more than photographing it.
OWN_FAMILY = 0.7  # How often a warning keeps the shape that it was drawn in.
TAPED_LIMITS, TAPED_OTHERS = 0.07, 0.02
CAN_BE_TAPED = ("prohibitory", "danger", "mandatory", "regulation", "diamond")
SMALLEST_MEASURE = 24  # Pixels across a sign whose "4,75 m" can still be read.


class Batch(NamedTuple):
    """The first `real` rows are real. `right` marks the subjects that a row may be."""

    windows: np.ndarray
    right: np.ndarray
    slots: np.ndarray
    taped: np.ndarray
    real: int


class Batches:
    def __init__(
        self,
        subjects: Sequence[Subject],
        crops: Sequence[Crop],
        scenes: np.ndarray,
        window: Window,
        real: int,
        rendered: int,
    ) -> None:
        self.subjects, self.scenes, self.window = subjects, scenes, window
        self.crops = [*crops, *_mirrors(crops)]
        self.real, self.faces = real if crops else 0, rendered // VIEWS
        names = np.array([subject.name for subject in subjects])
        self.subjects_of = {key: np.isin(names, key) for key in {c.names for c in self.crops}}
        classes = [(crop.folder, crop.names) for crop in self.crops]
        counts = Counter(classes)
        self._crop_odds = np.cumsum([(counts[key] + 10) ** -0.5 for key in classes])
        self._subject_odds = np.cumsum([subject.share for subject in subjects])

    def __call__(self, rng: np.random.Generator) -> Batch:
        crops = [self.crops[row] for row in _choose(self._crop_odds, self.real, rng)]
        pictures = [(crop.image, crop.box) for crop in crops]
        # A real gradient's number is not labelled.
        slots = [_slots(crop.number, crop.names[0] in MEASURES) for crop in crops]
        taped = [False] * len(crops)
        chosen = _choose(self._subject_odds, self.faces, rng)
        for subject in (self.subjects[row] for row in chosen):
            families = list(subject.draws)
            family = families[0] if rng.random() < OWN_FAMILY else families[-1]
            face, number = subject.draws[family](rng)
            is_limit = MEASURES.get(subject.name) == SPEED
            is_taped = rng.random() < (TAPED_LIMITS if is_limit else TAPED_OTHERS)
            is_taped &= family in CAN_BE_TAPED and "end-of" not in subject.name
            if is_taped:
                face = faces.taped(face, rng, is_limit and family != "mandatory")
            smallest = SMALLEST_MEASURE if number and not is_limit else 0
            pictures += [photograph(face, self.scenes, rng, smallest) for _ in range(VIEWS)]
            slots += VIEWS * [_slots(number, False)]
            taped += VIEWS * [is_taped]
        right = np.zeros((len(pictures), len(self.subjects)), bool)
        for row, crop in enumerate(crops):
            right[row] = self.subjects_of[crop.names]
        right[np.arange(len(crops), len(pictures)), chosen.repeat(VIEWS)] = True
        windows = framed(worn(pictures, rng), self.window, rng)
        return Batch(windows, right, np.array(slots), np.array(taped, np.float32), len(crops))


def _slots(number: Number | None, may_have_one: bool) -> list[int]:
    if number:
        return number.slots()
    return [*(DIGITS + 1) * [UNKNOWN], UNKNOWN if may_have_one else NO_NUMBER]


def _choose(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.searchsorted(odds, rng.random(count) * (odds[-1] if count else 0))


def _mirrors(
    crops: Sequence[Crop],
) -> list[Crop]:
    """The mirror images that show a name which has real crops itself."""
    mirrors, known = [], {name for crop in crops for name in crop.names}
    for crop in crops:
        names = tuple(mirrored(name) or "?" for name in crop.names)
        if known.issuperset(names) and crop.family in ("danger", "mandatory", "prohibitory"):
            left, top, right, bottom = crop.box
            box = crop.image.shape[1] - right, top, crop.image.shape[1] - left, bottom
            mirrors.append(replace(crop, image=crop.image[:, ::-1].copy(), box=box, names=names))
    return mirrors
