"""Where each sign stands, from its boxes along a known path.

A sign has four unknowns: its bearing, the log of its distance and its rise a metre, all from where
it looked largest, and the log of its height. Each box gives a bearing, a rise and a size. Where
those leave the distance open, the usual size of the sign's family settles it.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsdetect.placing.camera import Camera
from tsdetect.placing.fitting import gauss_newton, trust, turned
from tsdetect.placing.path import Path

VIEWS = 24  # of one sign, at most
BEARING, LOG_DISTANCE, RISE, LOG_HEIGHT = range(4)
NEAREST, FURTHEST = 1.0, 200.0  # metres
# A family's usual height in metres, and the standard deviation of its log.
USUAL = 0.68, 0.22
UNUSUAL = {
    "diamond": (1.0, 0.25),
    "regulation": (0.7, 0.4),
    "information": (0.6, 0.4),
    "direction": (0.6, 0.9),
    "plate": (0.3, 0.45),
    "marker": (0.6, 0.5),
    "other": (0.6, 0.7),
}
# Standard deviations: as shares of a box, and then in frame widths.
CENTRE_NOISE, SIZE_NOISE = 0.05, 0.12
AIM_NOISE, EDGE_NOISE = 0.001, 0.002
BLIND_YAW, BLIND_PITCH = 0.008, 0.008
CUT_OFF_NOISE = 8.0  # times the above


class Track(NamedTuple):
    """A sign's boxes in order of time, in lengths of the frame's longer side from its centre."""

    family: str
    times: np.ndarray
    boxes: np.ndarray
    is_cut_off: np.ndarray

    def thinned(self) -> Track:
        """Spread over the box's movement, so that a long wait counts for little."""
        if len(self.times) <= VIEWS:
            return self
        sizes = np.log(self.boxes[:, 3] - self.boxes[:, 1])
        trend = np.maximum.accumulate(sizes * np.sign(sizes[-1] - sizes[0]))
        progress = trend - trend[0] + np.linspace(0, 0.3, len(sizes))
        kept = np.searchsorted(progress, np.linspace(0, progress[-1], VIEWS))
        kept = np.minimum(np.maximum.accumulate(kept - np.arange(VIEWS)), len(sizes) - VIEWS)
        return Track(self.family, *(part[kept + np.arange(VIEWS)] for part in self[1:]))


class Views(NamedTuple):
    """(signs, VIEWS) of the camera's place and height, and of what it saw from there."""

    places: np.ndarray
    heights: np.ndarray
    bearings: np.ndarray
    rises: np.ndarray
    talls: np.ndarray  # the rise across a box
    wides: np.ndarray  # radians
    noises: np.ndarray  # (signs, 3, VIEWS), of bearing, rise and log size


class Fit(NamedTuple):
    state: np.ndarray
    places: np.ndarray
    errors: np.ndarray  # weighted
    covariance: np.ndarray


class SignFitter:
    """Each fit goes on from the last `settle`. `times[:, 0]` is when a sign looked largest."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        rows = []
        for track in map(Track.thinned, tracks):
            sizes = (track.boxes[:, 3] - track.boxes[:, 1]) * np.where(track.is_cut_off, 0.1, 1)
            order = np.argsort(np.abs(track.times - track.times[sizes.argmax()]))
            noise = np.full(VIEWS, np.inf)
            noise[: len(order)] = np.where(track.is_cut_off[order], CUT_OFF_NOISE, 1)
            order = order[np.arange(VIEWS).clip(max=len(order) - 1)]
            rows.append((track.times[order], track.boxes[order], noise))
        self.times, self.boxes, self._noise = map(np.array, zip(*rows, strict=True))
        usual, self.size_spread = np.transpose([UNUSUAL.get(one.family, USUAL) for one in tracks])
        self.log_usual = np.log(usual)
        left, top, right, bottom = np.moveaxis(self.boxes, 2, 0)
        x, y = (left + right) / 2, (top + bottom) / 2
        self._edges = np.array([left, right, x, x]), np.array([y, y, top, bottom])
        self._wides, self._talls = right - left, bottom - top
        self._state: np.ndarray | None = None
        self._sights = lru_cache(1)(lambda camera: camera.sights(*self._edges))
        self._trust = np.ones((len(tracks), 3 * VIEWS + 1))

    @property
    def is_view(self) -> np.ndarray:
        return self._noise == 1

    def views(self, camera: Camera, path: Path) -> Views:
        times, turns = self.times, path.turns
        places, headings = path.at(times)
        bearings, rises = self._sights(camera)
        across = turned(bearings[1] - bearings[0])
        bearing, wides = bearings[0] + across / 2, np.abs(across) + 1e-6
        talls = np.abs(rises[2] - rises[3]) + 1e-6
        # Heights and slopes count from the nearest view, so that a hill changes nothing.
        pitch = turns.total(turns.pitch, times)
        pitch -= pitch[:, :1]
        moves = np.diff(path.travelled(times), axis=1)
        heights = np.cumulative_sum(
            moves * (pitch[:, 1:] + pitch[:, :-1]) / 2, axis=1, include_initial=True
        )
        rise = np.tan(np.arctan((rises[2] + rises[3]) / 2) + pitch * np.cos(bearing))
        seconds = np.abs(times - times[:, :1])
        covered = turns.total(turns.ended - turns.began, times)
        blind = (seconds - np.abs(covered - covered[:, :1])).clip(0, 1)
        unlevelled = blind if turns.pitch.any() else 1
        aim = AIM_NOISE**2 * (1 + seconds)
        # In the picture's units, so that a longer lens does not seem to fit better.
        noises = [
            (CENTRE_NOISE**2 + (aim + BLIND_YAW**2 * blind) / self._wides**2) * wides**2,
            (CENTRE_NOISE**2 + (4 * aim + BLIND_PITCH**2 * unlevelled) / self._talls**2) * talls**2,
            SIZE_NOISE**2 + (EDGE_NOISE / self._talls) ** 2,
        ]
        noises = np.sqrt(np.stack(noises, axis=1)) * self._noise[:, None]
        return Views(places, heights, headings + bearing, rise, talls, wides, noises)

    def by_size(self, camera: Camera, views: Views) -> np.ndarray:
        """The state if each sign is of the usual size."""
        log_height = self.log_usual + camera.log_size
        log_distance = (log_height - np.log(views.talls[:, 0])).clip(*np.log([NEAREST, FURTHEST]))
        return np.column_stack([views.bearings[:, 0], log_distance, views.rises[:, 0], log_height])

    def settle(self, camera: Camera, path: Path, rounds: int) -> Fit:
        views = self.views(camera, path)
        self._state, self._trust = self.by_size(camera, views), np.ones_like(self._trust)
        for index in range(rounds):
            slopes, errors = self._equations(camera, views)
            self._trust = trust(errors / (2.0 + 30 * 0.3**index))
            change = gauss_newton(slopes * self._trust[:, None], errors * self._trust)[0]
            self._state += change / (2 * np.abs(change).max(1, keepdims=True)).clip(1)
            distances = self._state[:, LOG_DISTANCE]
            distances.clip(math.log(NEAREST), math.log(FURTHEST), out=distances)
        return self.fit(camera, path)

    def fit(self, camera: Camera, path: Path) -> Fit:
        assert self._state is not None
        views = self.views(camera, path)
        slopes, errors = self._equations(camera, views)
        change, left, covariance = gauss_newton(slopes * self._trust[:, None], errors * self._trust)
        state = self._state + change.clip(-0.5, 0.5)
        return Fit(state, views.places[:, 0] + offsets(state), left, covariance)

    def _equations(self, camera: Camera, views: Views) -> tuple[np.ndarray, np.ndarray]:
        assert self._state is not None
        state = self._state
        offset = offsets(state)[:, None]
        line = views.places[:, :1] + offset - views.places
        line = np.where(np.abs(line) < NEAREST / 2, NEAREST / 2, line)
        distance, lever = np.abs(line), offset / line
        lift = np.abs(offset) / distance
        rise = state[:, RISE, None] * lift - views.heights / distance
        errors = [
            turned(np.angle(line) - views.bearings),
            rise - views.rises,
            state[:, LOG_HEIGHT, None] - np.log(distance * views.talls),
        ]
        zero = np.zeros_like(distance)
        slopes = [
            [lever.real, lever.imag, zero, zero],
            [rise * lever.imag, state[:, RISE, None] * lift - rise * lever.real, lift, zero],
            [lever.imag, -lever.real, zero, zero + 1],
        ]
        weights = 1 / views.noises
        all_slopes = np.zeros((len(state), 4, 3 * VIEWS + 1))
        all_slopes[..., :-1] = (np.transpose(slopes, (2, 1, 0, 3)) * weights[:, None]).reshape(
            len(state), 4, -1
        )
        all_slopes[:, LOG_HEIGHT, -1] = 1 / self.size_spread
        oversize = (state[:, LOG_HEIGHT] - self.log_usual - camera.log_size) / self.size_spread
        seen = (np.stack(errors, axis=1) * weights).reshape(len(state), -1)
        return all_slopes, np.column_stack([seen, oversize])


def offsets(state: np.ndarray) -> np.ndarray:
    return np.exp(state[:, LOG_DISTANCE] + 1j * state[:, BEARING])
