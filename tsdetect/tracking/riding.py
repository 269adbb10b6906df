"""What keeps its size while the road goes by travels with the traffic, and is no sign.

A sign of height H that fills s of the frame is f H / s away, so no further than with the longest
lens and the largest sign of its family. One that stands has doubled in size, or halved, by the
time that the car has covered half of that. While the car waits, nothing is judged.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tsdetect.results import BROAD_FAMILIES, Detection
from tsdetect.tracking.flow import FlowMeter

SCENERY = 15.0  # metres away, or more, beside a road
LONGEST_LENS = 0.9  # frame widths
LARGEST_SIGN, LARGEST_BOARD = 1.3, 4.0  # metres
SAME_SIZE = 0.2  # as a log
SAME_PLACE = 0.15  # frame widths; signs cross the picture of a side camera without growing
SHORTEST = 2.0  # real seconds
SMOOTHING = 0.3  # real seconds
FORGET = 130.0  # real seconds: longer than the tracker waits


@dataclass(slots=True)
class _Watch:
    """A track's smoothed log size, and how things stood when it last changed."""

    time: float
    size: float
    since: float
    size_then: float
    place_then: float
    metres_then: float


class Riders:
    """`riding` holds the numbers of the tracks that have been found to ride."""

    def __init__(self, time_lapse: float = 1.0) -> None:
        self.riding: set[int] = set()
        self._time_lapse, self._meter = time_lapse, FlowMeter(time_lapse)
        self._metres = 0.0
        self._watches: dict[int, _Watch] = {}

    def add(
        self, image: np.ndarray, time: float, detections: Iterable[Detection]
    ) -> np.ndarray | None:
        """Enter a frame. Returns the `flow.STEP` that was measured on it, if any."""
        step, width = self._meter.add(image, time), max(image.shape[:2])
        if step is not None and math.isfinite(step["advance"]):
            self._metres += SCENERY * float(step["advance"])
        for found in detections:
            left, top, right, bottom = found.box
            place, size = (left + right) / 2 / width, max(right - left, bottom - top, 1) / width
            self.see(found.track or 0, found.family, time, self._metres, place, size)
        return step

    def see(
        self, track: int, family: str, time: float, metres: float, place: float, size: float
    ) -> None:
        """Enter a box at `place` across the frame, after the car has gone at least `metres`."""
        time, log_size = time * self._time_lapse, math.log(size)
        if (watch := self._watches.get(track)) is None:
            self._watches = {n: w for n, w in self._watches.items() if time - w.time < FORGET}
            self._watches[track] = _Watch(time, log_size, time, log_size, place, metres)
            return
        watch.size += (log_size - watch.size) * min(abs(time - watch.time) / SMOOTHING, 1)
        watch.time = time
        largest = LARGEST_BOARD if family in BROAD_FAMILIES else LARGEST_SIGN
        if abs(watch.size - watch.size_then) > SAME_SIZE or (
            abs(place - watch.place_then) > SAME_PLACE
        ):
            self._watches[track] = _Watch(time, watch.size, time, watch.size, place, metres)
        elif (
            time - watch.since >= SHORTEST
            and abs(metres - watch.metres_then) > LONGEST_LENS * largest / math.exp(watch.size) / 2
        ):
            self.riding.add(track)
