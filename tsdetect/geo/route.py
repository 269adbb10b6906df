"""Where the camera was at any time, from a receiver's fixes."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
lazy from scipy.ndimage import median_filter

METRES_PER_DEGREE = 111_195.0
LONGEST_GAP = 15.0  # seconds between fixes, beyond which the way between them is unknown
STANDING = 10.0  # metres: loggers pause while the car stands, so its place is still known
FASTEST = 150.0  # metres a second; a step beyond it is a receiver's glitch
HEADING_BASE = 3.0  # metres of travel that give a direction rather than noise
JUMP = 20.0  # metres off course that no noise explains
HARDEST = 10.0  # metres a second squared, braking or turning
LONGEST_COAST = 3.0  # seconds
LONGEST_WILD = 10.0  # seconds of wild fixes in a row that the others outvote


class Fix(NamedTuple):
    """What every reader gives. `time` is seconds into the video. NaN is unknown."""

    utc: float
    latitude: float = math.nan
    longitude: float = math.nan
    segment: int = 0
    time: float = math.nan

    @property
    def is_valid(self) -> bool:
        """Receivers without a lock write zeros."""
        north, east = abs(self.latitude), abs(self.longitude)
        return north <= 90 and east <= 180 and north + east > 0


class Position(NamedTuple):
    latitude: float
    longitude: float
    heading: float | None

    def metres_to(self, other: Position) -> float:
        return float(np.abs(_steps(np.array([(0, *self[:2]), (0, *other[:2])])))[0])

    def moved(self, metres: complex) -> tuple[float, float]:
        """The latitude and longitude at `metres` north + i east of here."""
        east = metres.imag / METRES_PER_DEGREE / math.cos(math.radians(self.latitude))
        return self.latitude + metres.real / METRES_PER_DEGREE, wrapped(self.longitude + east)


class Route:
    """The believable fixes in order of time. The receiver ran from `first` to `last`."""

    def __init__(self, fixes: Iterable[Fix]) -> None:
        rows = np.array([fix for fix in fixes if fix.is_valid and math.isfinite(fix.utc)])
        rows = rows.reshape(-1, len(Fix._fields))
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        # A lone fix far from the others in time says nothing about when the drive was.
        close = np.flatnonzero(np.diff(rows[:, 0]) < 300)
        ends = rows[[close[0], close[-1] + 1], 0] if len(close) else np.zeros(2)
        self.first, self.last = float(ends[0]), float(ends[1])
        if len(rows) > 3:
            rows = _without_wild(rows)
        if len(rows) > 3:
            rows = rows[~_stale(rows)]
        self.times, self._latitudes = rows[:, 0].copy(), rows[:, 1].copy()
        self._longitudes = np.unwrap(rows[:, 2], period=360)
        steps, seconds = _steps(rows), np.diff(self.times)
        self._plane, metres = np.cumulative_sum(steps, include_initial=True), np.abs(steps)
        # A new segment means that reception was lost, so less of a gap is bridged there.
        longest = np.where(np.diff(rows[:, 3]) == 0, LONGEST_GAP, LONGEST_GAP / 3)
        standing = (metres < STANDING) & (seconds < 300)
        self._joined = ((seconds <= longest) | standing) & (metres < FASTEST * seconds + STANDING)
        self._breaks = np.flatnonzero(~self._joined)

    def __len__(self) -> int:
        return len(self.times)

    def at(self, time: float) -> Position | None:
        """The interpolated position; None outside the route and in its gaps."""
        if len(self) < 2 or not self.times[0] - 1e-3 <= time <= self.times[-1] + 1e-3:
            return None
        step = int(np.clip(np.searchsorted(self.times, time) - 1, 0, len(self) - 2))
        if not self._joined[step] and np.abs(self.times[step : step + 2] - time).min() > 1e-3:
            return None
        latitude = float(np.interp(time, self.times, self._latitudes))
        longitude = float(np.interp(time, self.times, self._longitudes))
        return Position(latitude, wrapped(longitude), self._heading(step))

    def near(self, time: float) -> tuple[float, float]:
        """The latitude and longitude of the next fix, or of the last."""
        index = min(int(np.searchsorted(self.times, time)), len(self) - 1)
        return float(self._latitudes[index]), wrapped(float(self._longitudes[index]))

    def metres(self, times: np.ndarray) -> np.ndarray:
        """North + i east from the first fix, so that angles are bearings; NaN where unknown."""
        if not len(self):
            return np.full(len(times), np.nan)
        known = np.concatenate([[False], self._joined, [False]])[np.searchsorted(self.times, times)]
        return np.where(known, np.interp(times, self.times, self._plane), np.nan)

    def unbroken(self, start: float, end: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """The times and `metres` of the fixes on each unbroken line between two times."""
        return [(self.times[line], self._plane[line]) for line in self._lines(start, end)]

    def stretches(self, start: float, end: float) -> list[list[tuple[float, float]]]:
        """The unbroken lines travelled between two times."""
        return [
            [(float(self._latitudes[i]), wrapped(float(self._longitudes[i]))) for i in line]
            for line in self._lines(start, end)
        ]

    def _lines(self, start: float, end: float) -> list[np.ndarray]:
        low = max(int(np.searchsorted(self.times, start, "right")) - 1, 0)
        high = min(int(np.searchsorted(self.times, end)) + 1, len(self))
        points = np.arange(low, high)
        lines = np.split(points, np.flatnonzero(~self._joined[points[:-1]]) + 1)
        return [line for line in lines if len(line) > 1]

    def _heading(self, step: int) -> float | None:
        """The bearing of this step; for a slow or standing car, of the way it came."""
        breaks = self._breaks[self._breaks <= step]
        before = slice(breaks[-1] + 1 if len(breaks) else 0, step + 1)
        latitude, longitude = self._latitudes[step + 1], self._longitudes[step + 1]
        north = latitude - self._latitudes[before]
        east = (longitude - self._longitudes[before]) * math.cos(math.radians(latitude))
        far = np.flatnonzero(np.hypot(east, north) * METRES_PER_DEGREE >= HEADING_BASE)
        return math.degrees(math.atan2(east[far[-1]], north[far[-1]])) % 360 if len(far) else None


def _steps(rows: np.ndarray) -> np.ndarray:
    east = (np.diff(rows[:, 2]) + 180) % 360 - 180
    return (np.diff(rows[:, 1]) + 1j * east * np.cos(np.radians(rows[1:, 1]))) * METRES_PER_DEGREE


def _median(values: np.ndarray, reach: int) -> np.ndarray:
    size = 2 * min(reach, len(values) - 1) + 1
    north, east = (median_filter(part, size, mode="mirror") for part in (values.real, values.imag))
    return north + 1j * east


def _jumps(rows: np.ndarray) -> np.ndarray:
    """How far each step leaves the course, where it does so more suddenly than a car can."""
    seconds = np.diff(rows[:, 0])
    velocity = _steps(rows) / seconds
    excess = velocity - _median(velocity, 7)
    change = np.pad(np.abs(np.diff(velocity)), 1)
    surprise = np.minimum(np.abs(excess), np.maximum(change[1:], change[:-1])) * seconds
    return np.where(surprise > JUMP + HARDEST * seconds**2 / 2, excess * seconds, 0)


def _without_wild(rows: np.ndarray) -> np.ndarray:
    """Drop the fixes that jumps have carried away from most of their neighbours."""
    offset = np.cumulative_sum(_jumps(rows), include_initial=True)
    reach = max(round(LONGEST_WILD / np.median(np.diff(rows[:, 0]))), 5)
    kept = rows[np.abs(offset - _median(offset, reach)) <= JUMP]
    if len(kept) < 2:
        return kept
    before, after = (
        _coasted(kept[1], kept[0], rows[0, 0]),
        _coasted(kept[-2], kept[-1], rows[-1, 0]),
    )
    return np.vstack([*before, kept, *after])


def _coasted(previous: np.ndarray, last: np.ndarray, time: float) -> list[np.ndarray]:
    """Where a dropped fix at an end of the track should have been, if that is soon enough."""
    if not 0 < abs(time - last[0]) <= LONGEST_COAST:
        return []
    step = last - previous
    step[2:] = wrapped(step[2]), 0, 0
    return [last + step * (time - last[0]) / step[0]]


def _stale(rows: np.ndarray) -> np.ndarray:
    """Without a lock some receivers repeat their last position, and then jump to the true one."""
    moved = _steps(rows) != 0
    run = np.cumulative_sum(moved, include_initial=True)
    repeats = np.concatenate([~moved[:1], ~moved])
    return repeats & np.isin(run, run[:-1][moved & (_jumps(rows) != 0)])


def wrapped(longitude: float) -> float:
    return math.remainder(longitude, 360)


def posix_time(text: str) -> float:
    """NaN if `text` is no ISO time. One without a zone is UTC, as GPX and MP4 define it."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        return math.nan
    return (
        moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year > 1970 else math.nan
    )
