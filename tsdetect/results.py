"""What the detector returns for one image."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

Box = tuple[float, float, float, float]
Unit = Literal["km/h", "mph", "m", "ft", "t", "%"]

# These give any sign a family, so a family that a user teaches is narrower, and wins over them.
BROAD_FAMILIES = ("diamond", "regulation", "information", "direction", "plate", "marker", "other")
FAMILIES = (
    *("danger", "prohibitory", "mandatory", "priority", "yield", "stop", "no-entry"),
    *("end-of-restriction", "no-parking", "crossing"),
    *BROAD_FAMILIES,
)
NO_SIGN = ""  # The family of what a user has taught the model to pass over.
STAGES = ("features", "appearance", "spatial", "boxes", "naming")
FUNNEL = ("patches", "past_gate", "selected_words", "positive", "past_spatial", "detections")


class Guess(NamedTuple):
    """A name that a sign may have, and the family whose look suggests it."""

    name: str
    family: str
    chance: float
    value: float | None = None
    unit: Unit | None = None


@dataclass(frozen=True, slots=True)
class Detection:
    """One sign. `box` is left, top, right, bottom in pixels of the upright frame.

    A sign that is taped over is not `in_force`. `plates` are those that hang under it, and a
    plate's `above` is the track of its sign, or in a still that sign's place among the detections.
    """

    box: Box
    score: float
    family: str
    name: str | None = None
    track: int | None = None
    name_score: float = 0.0
    value: float | None = None
    unit: Unit | None = None
    in_force: bool = True
    above: int | None = None
    plates: tuple[Detection, ...] = ()
    guesses: tuple[Guess, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Evidence:
    """The positive patches: their (n, 4) boxes, visual words, and which the verifier kept."""

    boxes: np.ndarray
    words: np.ndarray
    kept: np.ndarray


class Turn(NamedTuple):
    """A frame that may share a scan with its neighbours: its count, and how far apart they are, in
    seconds of ordinary driving."""

    number: int
    gap: float = 1 / 30


@dataclass(slots=True)
class Scan:
    """Detections, with the milliseconds of each stage and the count after each filter."""

    detections: list[Detection] = field(default_factory=list)
    latency_ms: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    funnel: dict[str, int] = field(default_factory=lambda: dict.fromkeys(FUNNEL, 0))
    evidence: list[Evidence] = field(default_factory=list)
    image_logits: dict[str, float] = field(default_factory=dict)  # Of the paper's models only.
    rested: bool = False  # Whether some pipeline left this frame to its neighbours.

    def count(self, **passed: int) -> None:
        for step, count in passed.items():
            self.funnel[step] += count

    def note(self, boxes: np.ndarray, words: np.ndarray, kept: np.ndarray) -> None:
        self.count(past_spatial=int(kept.sum()))
        self.evidence.append(Evidence(boxes, words, kept))


@contextmanager
def timed(latency_ms: dict[str, float], stage: str) -> Iterator[None]:
    """Add the wall time of the block to `latency_ms[stage]`."""
    start = time.perf_counter()
    try:
        yield
    finally:
        latency_ms[stage] = latency_ms.get(stage, 0.0) + 1e3 * (time.perf_counter() - start)


def may_mirror(families: Iterable[str]) -> bool:
    """Whether training may swap left and right. The standard families are shapes and colours, but
    a user's may be the mirror image of another, or of a sign in its background."""
    return set(families) <= set(FAMILIES)
