"""Whether a sign stays where it is in the picture."""

import numpy as np

from tsdetect.results import Box
from tsdetect.tracking.motion import box_size

REST_WINDOW = 1.0  # seconds
REST_SPEED = 0.4  # box widths a second


class RestFinder:
    """Keeps `box`, where the sign stays while the car stands or crawls, and None otherwise."""

    def __init__(self) -> None:
        self.box: Box | None = None
        self._sightings: list[tuple[float, ...]] = []

    def add(self, time: float, box: Box) -> None:
        self._sightings.append((time, *box))
        if len(self._sightings) < 4 or time - self._sightings[0][0] < REST_WINDOW:
            return
        half = len(self._sightings) // 2
        before, after = np.median(self._sightings[:half], 0), np.median(self._sightings[half:], 0)
        self._sightings = self._sightings[half:]
        left, top, right, bottom = after[1:].tolist()
        moved = np.abs(after - before)[1:].max() / box_size((left, top, right, bottom))
        resting = moved <= REST_SPEED * min(after[0] - before[0], REST_WINDOW)
        self.box = (left, top, right, bottom) if resting else None
