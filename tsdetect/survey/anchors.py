"""Find the rows that a decision was about, whatever has become of ids and track numbers.

Three witnesses are asked in turn: the very same detection; a box at the same place and moment of
the same footage; and a like sign at the same position.
"""

import math
import os
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from urllib.parse import quote

import numpy as np

from tsdetect.stages.geometry import overlaps
from tsdetect.survey.footage import FRAME, SIGHTING
from tsdetect.survey.journal import Anchor, Facts
from tsdetect.survey.rows import Row
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

MOST_BOXES = 24
SAME_BOX = 0.4  # intersection over union
SAME_MOMENT = 0.05  # seconds
SAME_SCENE = 3.0  # grey levels by which two decodings of a photo may differ
NEAREST, FARTHEST = 3.0, 8.0  # metres within which like signs are one, by their accuracy
SAME_FACING = 45.0
METRES_A_DEGREE = 111_195


class Sightings:
    """The boxes of one source's signs: for each, rows of a time and a box."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._places = {id(sign): place for place, sign in enumerate(survey.signs)}

    def of(self, sign: Sign) -> np.ndarray:
        number = self._places.get(id(sign)) if self.survey.stills else sign.track
        return self._tracks.get(number, np.empty((0, 5)))

    def best_box(self, sign: Sign) -> list[float] | None:
        seen = self.of(sign)
        if not len(seen):
            return None
        return seen[np.abs(seen[:, 0] - (sign.best_time or 0.0)).argmin(), 1:].round(4).tolist()

    def key(self, sign: Sign) -> str:
        return (
            f"{self._places[id(sign)]} {sign.track} {sign.best_time} {zlib.crc32(sign.picture):08x}"
        )

    def anchor(self, sign: Sign) -> Anchor:
        seen = self.of(sign)
        if len(seen) > MOST_BOXES:
            seen = seen[np.arange(MOST_BOXES) * (len(seen) - 1) // (MOST_BOXES - 1)]
        anchor = Anchor(
            key=self.key(sign), family=sign.family, name=sign.name, picture=sign.picture
        )
        anchor.boxes = list(map(tuple, seen.round(4).tolist()))
        if sign.image:
            image = PurePath(sign.image).relative_to(self.survey.source)
            anchor.image = quote(os.fsencode(image.as_posix()))
            anchor.scene = self.scene(seen[0, 0]) if len(seen) else b""
        else:
            anchor.times = sign.first_time or 0.0, sign.best_time or 0.0, sign.last_time or 0.0
        return anchor

    def scene(self, image_number: float) -> bytes:
        place = bisect_left(self._frames["time"], image_number)
        return self._frames["sketch"][place : place + 1].tobytes()

    def covers(self, anchor: Anchor) -> bool:
        """Whether this run read the footage that the anchor is in."""
        if anchor.times:
            start, end = self.survey.start - SAME_MOMENT, self.survey.end + SAME_MOMENT
            return anchor.times[0] <= end and anchor.times[2] >= start
        return not anchor.scene or bool(len(self._images_like(anchor.scene)))

    def showing(self, anchor: Anchor) -> Iterator[Sign]:
        if (same := self._by_key.get(anchor.key)) is not None:
            yield same
        elif anchor.boxes:
            boxes = np.array(anchor.boxes)
            for time in self._images_like(anchor.scene) if anchor.scene else [None]:
                if time is not None:
                    boxes[:, 0] = time
                starts, ends = self._spans.T
                meanwhile = (starts <= boxes[-1, 0] + SAME_MOMENT) & (
                    ends >= boxes[0, 0] - SAME_MOMENT
                )
                for place in np.flatnonzero(meanwhile):
                    sign = self.survey.signs[place]
                    if _overlap(boxes, self.of(sign)) >= SAME_BOX:
                        yield sign

    def _images_like(self, scene: bytes) -> np.ndarray:
        """Photos are known by what they show, since their numbers shift as others are added."""
        sketches = self._frames["sketch"].reshape(-1, len(scene)).astype(np.int16)
        apart = np.abs(sketches - np.frombuffer(scene, np.uint8)).mean(axis=1)
        return self._frames["time"][apart <= apart.min(initial=SAME_SCENE)]

    @cached_property
    def _frames(self) -> np.ndarray:
        return np.frombuffer(self.survey.footage.frames, FRAME)

    @cached_property
    def _tracks(self) -> dict[int | None, np.ndarray]:
        seen = np.frombuffer(self.survey.footage.sightings, SIGHTING)
        seen = seen[np.lexsort((seen["time"], seen["sign"]))]
        numbers, starts = np.unique(seen["sign"], return_index=True)
        tracks = np.split(np.column_stack([seen["time"], seen["box"]]), starts[1:])
        return dict(zip(numbers.tolist(), tracks, strict=False))

    @cached_property
    def _spans(self) -> np.ndarray:
        tracks = map(self.of, self.survey.signs)
        spans = [seen[[0, -1], 0] if len(seen) else (math.inf, -math.inf) for seen in tracks]
        return np.array(spans).reshape(-1, 2)

    @cached_property
    def _by_key(self) -> dict[str, Sign]:
        return {self.key(sign): sign for sign in self.survey.signs}


def pictured(row: Row) -> Sign:
    """The sign of `row.survey` whose picture the row has."""
    signs = (part.sign for part in row.parts if part.sign.picture is row.sign.picture)
    return next(signs, row.sign)


def _overlap(one: np.ndarray, other: np.ndarray) -> float:
    """The median overlap of two tracks, at those times of the first that the second spans."""
    for first, second in ((one, other), (other, one)):
        start, end = second[0, 0] - SAME_MOMENT, second[-1, 0] + SAME_MOMENT
        if len(shared := first[(first[:, 0] >= start) & (first[:, 0] <= end)]):
            edges = [np.interp(shared[:, 0], second[:, 0], edge) for edge in second[:, 1:].T]
            # In thousandths, as `overlaps` is made for pixels.
            pairs = overlaps(1e3 * shared[:, 1:], 1e3 * np.column_stack(edges))
            return float(np.median(pairs.diagonal()))
    return 0.0


class Finder:
    """The rows of one list, by what the footage shows and by where they stand."""

    def __init__(self, rows: Sequence[Row], surveys: Mapping[Path, Survey]) -> None:
        self.sightings = {folder: Sightings(survey) for folder, survey in surveys.items()}
        self._rows = rows
        self._row_of = {id(part.sign): row for row in rows for part in row.parts}

    def in_footage(self, anchors: Mapping[Path, Sequence[Anchor]]) -> list[Row]:
        signs = (
            sign
            for folder, own in anchors.items()
            for anchor in own
            for sign in self.sightings[folder].showing(anchor)
        )
        return list(dict.fromkeys(self._row_of[id(s)] for s in signs if id(s) in self._row_of))

    def at_position(self, facts: Facts, anchors: Mapping[Path, Sequence[Anchor]]) -> list[Row]:
        """Rows that are called what the sign was, stand and face as it did; the nearest first."""
        if facts.latitude is None or facts.longitude is None:
            return []
        kinds = {(one.family, one.name) for own in anchors.values() for one in own}
        near = []
        for kind in kinds | {(facts.family, facts.name)}:
            rows, places = self._placed.get(kind, ([], np.empty((0, 2))))
            north, east = (places - (facts.latitude, facts.longitude)).T
            east = ((east + 180) % 360 - 180) * math.cos(math.radians(facts.latitude))
            metres = np.hypot(north, east) * METRES_A_DEGREE
            near += [(metres[place], rows[place]) for place in np.flatnonzero(metres <= FARTHEST)]
        return [
            row
            for metres, row in sorted(near, key=lambda pair: pair[0])
            if _stands_alike(row.sign, facts, metres) and not _is_seen_beside(row, anchors)
        ]

    @cached_property
    def _placed(self) -> dict[tuple[str, str | None], tuple[list[Row], np.ndarray]]:
        kinds = defaultdict(list)
        for row in self._rows:
            if row.sign.latitude is not None:
                kinds[row.sign.family, row.sign.name].append(row)
        return {
            kind: (rows, np.array([(row.sign.latitude, row.sign.longitude) for row in rows]))
            for kind, rows in kinds.items()
        }


def _stands_alike(sign: Sign, facts: Facts, metres: float) -> bool:
    if metres > max(math.hypot(sign.accuracy_m or 0.0, facts.accuracy_m or 0.0), NEAREST):
        return False
    if sign.side and facts.side and sign.side != facts.side:
        return False
    if sign.facing is None or facts.facing is None:
        return True
    return abs((sign.facing - facts.facing + 180) % 360 - 180) <= SAME_FACING


def _is_seen_beside(row: Row, anchors: Mapping[Path, Sequence[Anchor]]) -> bool:
    """In view at the same time as the anchored sign, but elsewhere: so it is another."""
    return any(
        anchor.boxes
        and anchor.times
        and anchor.times[0] <= (part.sign.last_time or 0.0)
        and anchor.times[2] >= (part.sign.first_time or 0.0)
        for part in row.parts
        for anchor in anchors.get(part.folder, ())
    )
