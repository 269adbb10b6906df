"""When the car passes a sign, and whether the sign stood at its road.

In the space of `tracking.motion`, measured in its own size, a sign moves along a line. A line
fitted to its last sightings tells when it reaches the picture's edge, also if it is hidden by
then, and how far to the side it stands, whatever the lens.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from tsdetect.results import Box, Detection
from tsdetect.tracking.motion import FrameSize, box_size, measure

FIT_SECONDS, FEWEST_FITTED = 1.0, 4
FIRST_SECONDS = 0.15  # over which a sign's first size is averaged
LONGEST_COAST = 4.0  # seconds for which a hidden sign is taken to come on as it did
LEAST_GROWTH = 1.2  # What keeps its size travels with the traffic.
LEAST_APPROACH = 0.55  # of its way to the edge; the rest is the car turning away from it
FARTHEST_ASIDE = 15.0  # of its widths: three lanes and a verge
NARROWEST = 0.7  # of its usual shape: a sign turned by 45 degrees faces another road
USUAL_SHAPES = {"regulation": 0.8}


class Passing(NamedTuple):
    """When a sign leaves the picture, and how many of its widths it is then from the middle."""

    time: float
    right: float
    above: float


NEVER = Passing(math.inf, math.inf, 0.0)


class Approach:
    """One track's sightings. Times are real seconds."""

    def __init__(self, time: float, sign: Detection) -> None:
        self.sign = sign
        self.time = self._first_time = time
        self._frame: FrameSize = (0, 0)
        self._recent: deque[tuple[float, *Box]] = deque()
        self._sightings, self._shapes = 0, 0.0
        self._first_sizes: list[float] = []  # in frame widths
        self._passing: Passing | None = NEVER

    def see(self, time: float, sign: Detection, frame: FrameSize) -> None:
        self.sign, self.time = sign, time
        left, top, right, bottom = sign.box
        if min(left, top, frame[0] - right, frame[1] - bottom) < 1:
            return  # Cut off, so its size is unknown.
        if frame != self._frame:
            self._recent.clear()
        self._frame, self._passing = frame, None
        self._recent.append((time, *sign.box))
        while len(self._recent) > FEWEST_FITTED and time - self._recent[0][0] > FIT_SECONDS:
            self._recent.popleft()
        self._sightings += 1
        self._shapes += (right - left) / (bottom - top)
        if not self._first_sizes or time - self._first_time < FIRST_SECONDS:
            self._first_sizes.append(box_size(sign.box) / frame[0])

    @property
    def passing(self) -> Passing:
        if self._passing is None:
            self._passing = self._extrapolated()
        return self._passing

    @property
    def is_at_our_road(self) -> bool:
        shape = self._shapes / max(self._sightings, 1) / USUAL_SHAPES.get(self.sign.family, 1.0)
        return abs(self.passing.right) <= FARTHEST_ASIDE and shape >= NARROWEST

    def _extrapolated(self) -> Passing:
        rows = np.array(self._recent)
        last, points = rows[-1, 0], measure(rows[:, 1:], self._frame)[0]
        if rows[0, 0] == last:
            return NEVER
        # The error of a point grows with its depth.
        velocity, point = np.polyfit(rows[:, 0] - last, points, 1, w=1 / points[:, 2])
        if velocity[2] >= 0 or point[2] * LEAST_GROWTH * np.mean(self._first_sizes) > 1:
            return NEVER
        # Each row times a point is how far that is inside the right, left or top edge.
        half_height = self._frame[1] / self._frame[0] / 2
        edges = np.array([(-1, 0, 0.5), (1, 0, 0.5), (0, 1, half_height)])
        closing = -edges @ velocity
        waits = np.where(closing > 0, (edges @ point - 0.5) / np.maximum(closing, 1e-9), np.inf)
        edge = int(waits.argmin())
        wait = max(float(waits[edge]), 0.0)
        if wait > LONGEST_COAST or -edges[edge, 2] * velocity[2] < LEAST_APPROACH * closing[edge]:
            return NEVER
        right, down, _ = (point + wait * velocity).tolist()
        return Passing(float(last) + wait, right, -down)
