"""One physical sign: its votes, its picture, and how its track began and ended."""

from collections.abc import Sequence
from copy import replace
from pathlib import Path
from typing import Literal

import cv2
import msgspec
import numpy as np

from tsdetect.results import Box, Detection, Guess, Unit
from tsdetect.stages.naming.reading import number_in
from tsdetect.tracking.motion import FrameSize, Motion, box_size

PICTURE_MARGIN = 0.2
PICTURE_SIZE = 192

# A wrong name is worse than none, so a name needs both of these shares of a track's evidence.
SHARE_OF_NAMED = 0.8
SHARE_OF_ALL = 0.2
SHARE_TAPED = 0.4  # Tape shows only from near.


class Vote(msgspec.Struct):
    """How often, and with what weight, a sign was seen as one family, name and number."""

    family: str
    name: str | None
    count: int = 0
    weight: float = 0.0
    value: float | None = None
    unit: Unit | None = None
    in_force: bool = True


class Ends(msgspec.Struct):
    """How a track began and ended, for joining it to its other half in a neighbouring clip.

    The scenes are thumbnails of the clip's first and last frames, kept for signs seen near them.
    """

    frame: FrameSize
    first_box: Box
    motion: Motion
    rest_box: Box | None
    opening_scene: np.ndarray | None = None
    closing_scene: np.ndarray | None = None


class Sign(msgspec.Struct, kw_only=True):
    """`picture` is a JPEG. The camera's position and `heading` are those of the last sighting."""

    family: str
    name: str | None
    score: float
    picture: bytes
    track: int | None = None
    first_time: float | None = None
    best_time: float | None = None
    last_time: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    accuracy_m: float | None = None
    facing: float | None = None
    side: Literal["left", "right", "overhead"] | None = None
    camera_latitude: float | None = None
    camera_longitude: float | None = None
    heading: float | None = None
    seen: float | None = None  # POSIX time of the last sighting
    passes: int = 1
    value: float | None = None
    unit: Unit | None = None
    in_force: bool = True  # not when it is taped over
    above: int | None = None  # of a plate: the track of its sign, or in a still its place there
    review: Literal["confirmed", "corrected"] | None = None
    image: str | None = None  # the still that shows it
    quality: float = 0.0  # of the picture
    votes: list[Vote] = []
    guesses: list[Guess] = []
    ends: Ends | None = None

    @property
    def label(self) -> str:
        return (self.name or self.family).split("--")[-1].replace("-", " ")


def elect(votes: Sequence[Vote]) -> tuple[str, str | None]:
    """The family with the most weight, and its name if the sightings agree on one."""
    family = max(votes, key=lambda one: sum(v.weight for v in votes if v.family == one.family))
    named = [vote for vote in votes if vote.name]
    names = {vote.name for vote in named if vote.family == family.family}
    for name in names:
        weight = sum(vote.weight for vote in named if vote.name == name)
        count = sum(vote.count for vote in named if vote.name == name)
        if (
            weight >= SHARE_OF_NAMED * sum(vote.weight for vote in named)
            and weight >= SHARE_OF_ALL * sum(vote.weight for vote in votes)
            and (count >= 2 or sum(vote.count for vote in votes) <= 2)
        ):
            return family.family, name
    return family.family, None


def elect_reading(
    votes: Sequence[Vote], name: str | None
) -> tuple[float | None, Unit | None, bool]:
    """The value and unit of a sign of this name, if its sightings agree, and if it is in force."""
    taped = sum(vote.weight for vote in votes if not vote.in_force)
    in_force = taped <= SHARE_TAPED * sum(vote.weight for vote in votes)
    own = [vote for vote in votes if name and vote.name == name]
    values: dict[float, dict[Unit | None, float]] = {}
    for vote in own:
        if vote.value is not None:
            units = values.setdefault(vote.value, {})
            units[vote.unit] = units.get(vote.unit, 0.0) + vote.weight
    read = sum(sum(units.values()) for units in values.values())
    needed = max(SHARE_OF_NAMED * read, SHARE_OF_ALL * sum(vote.weight for vote in own))
    for value, units in values.items():
        if sum(units.values()) >= needed:
            return value, max(units, key=units.__getitem__), in_force
    return number_in(name), None, in_force


def decided(sign: Sign) -> Sign:
    """The sign as its votes have it."""
    family, name = elect(sign.votes)
    value, unit, in_force = elect_reading(sign.votes, name)
    return replace(sign, family=family, name=name, value=value, unit=unit, in_force=in_force)


def picture_quality(box: Box, trust: float, is_named: bool) -> float:
    """A view that could be named is neither smeared nor half hidden."""
    return float(box_size(box) * trust) * (1.0 if is_named else 0.5)


def cut_out(image: np.ndarray, box: Box) -> np.ndarray:
    """A copy of a box with a margin, at most PICTURE_SIZE wide."""
    sides = max(box[2] - box[0], 1), max(box[3] - box[1], 1)
    across, down = (side / 2 + PICTURE_MARGIN * min(sides) for side in sides)
    height, width = image.shape[:2]
    x = min(max((box[0] + box[2]) / 2, 0), width - 1)
    y = min(max((box[1] + box[3]) / 2, 0), height - 1)
    left, top = max(int(x - across), 0), max(int(y - down), 0)
    return shrink(image[top : int(y + down) + 1, left : int(x + across) + 1], PICTURE_SIZE)


def shrink(picture: np.ndarray, limit: int) -> np.ndarray:
    height, width = picture.shape[:2]
    scale = min(limit / max(height, width), 1.0)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def to_jpeg(picture: np.ndarray, quality: int = 92) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def still_signs(image: np.ndarray, path: Path | str, detections: Sequence[Detection]) -> list[Sign]:
    return [
        Sign(
            family=found.family,
            name=found.name,
            score=float(found.score),
            picture=to_jpeg(cut_out(image, found.box)),
            value=found.value,
            unit=found.unit,
            in_force=found.in_force,
            above=found.above,
            image=str(path),
            quality=picture_quality(found.box, found.score, bool(found.name)),
            guesses=list(found.guesses),
        )
        for found in detections
    ]
