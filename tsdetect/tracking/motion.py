"""How a sign moves in the picture: a Kalman filter in the camera's own space.

A box of size s at (u, v) from the centre of a frame of width f is the point (u, v, f) / s,
measured in sign widths. There a sign beside a straight road moves at constant velocity, although
its box grows and accelerates outward. Times are seconds, so the frame rate does not matter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from tsdetect.results import Box

type FrameSize = tuple[int, int]

# Standard deviations. Lengths are in sign widths (about 0.7 m) and angles in radians.
CENTRE_NOISE = 0.06
THINNEST = 0.4  # The above shrinks across a thin sign, down to this share.
SIZE_NOISE = 0.08
CUT_OFF_NOISE = 3.0  # times the above, for a box that touches the frame's edge
START_DRIFT = (3.0, 2.0)
START_TURN = np.array([0.2, 0.04, 0.0])
ACCELERATION = np.array([1.0, 0.5, 4.0])
STEERING = np.array([0.12, 0.025, 0.0])
SHAKE = np.array([0.008, 0.014, 0.0])
LEVELLED_SHAKE = SHAKE * [1, 0.25, 1]  # what is left once the camera's pitch is known

# Squared Mahalanobis distance beyond which a box is another sign: chi-square, 3 degrees, 99.98%.
GATE = 20.0

REST_WINDOW = 1.0  # seconds
REST_SPEED = 0.4  # box widths a second


POSITION, VELOCITY = np.arange(3), np.arange(3, 6)


class Pace(NamedTuple):
    """How fast a new sign's depth is expected to change, and the standard deviation of that."""

    speed: float
    spread: float


ANY_PACE = Pace(-15.0, 30.0)


class Motion(msgspec.Struct, frozen=True):
    """Position and velocity (6 values) at `time`, and their covariance.

    A stack of motions has leading axes, and then every method works on them all at once.
    """

    time: float
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def start(cls, time: float, box: Box, frame: FrameSize, pace: Pace = ANY_PACE) -> Motion:
        point, noise = measure(box, frame)
        covariance = np.zeros((6, 6))
        covariance[:3, :3] = noise
        covariance[3:, 3:] = np.diag(
            np.square([*START_DRIFT, pace.spread]) + (START_TURN * point[2]) ** 2
        )
        return cls(time, np.concatenate([point, [0, 0, pace.speed]]), covariance)

    @classmethod
    def standing(cls, time: float, box: Box, frame: FrameSize) -> Motion:
        """A sign last seen as `box` from a standing car, which may since have crept forward."""
        fresh = cls.start(time, box, frame)
        depth = fresh.mean[2]
        creep = np.diag([0.015 * depth, 0.008 * depth, 0.2 * depth, 0, 0, 0]) ** 2
        return cls(time, fresh.mean * [1, 1, 0.95, 0, 0, 0], fresh.covariance + creep)

    def __getitem__(self, index: Any) -> Motion:
        return Motion(self.time, self.mean[index], self.covariance[index])

    def at(self, time: float, time_error: float = 0.0) -> Motion:
        """The prediction for `time`, which is itself known to `time_error` seconds."""
        expected = predict([self], time)[0]
        expected.covariance[:3, :3] += np.outer(self.mean[3:], self.mean[3:]) * time_error**2
        return expected

    def surprise(self, point: np.ndarray, noise: np.ndarray) -> tuple[Any, Any]:
        """A measurement's squared Mahalanobis distance, and the log volume it is looked for in."""
        spread = self.covariance[..., :3, :3] + noise
        distance, volume = _eliminate(spread, point - self.mean[..., :3])
        return distance, np.log(volume / np.linalg.det(noise))

    def corrected(self, point: np.ndarray, noise: np.ndarray) -> Motion:
        rows = self.covariance[..., :3, :]
        gain = np.linalg.solve(rows[..., :3] + noise, rows).mT
        covariance = self.covariance - gain @ rows
        mean = self.mean + np.matvec(gain, point - self.mean[..., :3])
        return Motion(self.time, mean, (covariance + covariance.mT) / 2)

    def boxes(self, frame: FrameSize, like: np.ndarray) -> np.ndarray:
        """The boxes, shaped as `like`; NaN where a centre has left the picture."""
        depth, middle = self.mean[..., 2:3], np.divide(frame, 2)
        size = frame[0] / np.maximum(depth, 1)
        offset, half = self.mean[..., :2] * size, _extents(like)[0] * size / 2
        visible = (depth >= 1) & (np.abs(offset) <= middle).all(axis=-1, keepdims=True)
        centre = np.where(visible, middle + offset, np.nan)
        return np.concatenate([centre - half, centre + half], axis=-1)


def predict(motions: Sequence[Motion], time: float, shake: np.ndarray = SHAKE) -> Motion:
    """The stack of `motions`, each carried on to `time`."""
    mean = np.array([motion.mean for motion in motions])
    step = (time - np.array([motion.time for motion in motions]))[:, None]
    span, depth = np.abs(step), np.maximum(mean[:, 2:3], 1.0)
    advance = np.eye(6) + step[..., None] * np.eye(6, k=3)
    push = ACCELERATION**2 + (STEERING * depth) ** 2
    covariance = advance @ np.array([motion.covariance for motion in motions]) @ advance.mT
    covariance[:, POSITION, POSITION] += push * span**3 / 3 + (shake * depth) ** 2 * span
    covariance[:, VELOCITY, VELOCITY] += push * span
    covariance[:, POSITION, VELOCITY] += push * step * span / 2
    covariance[:, VELOCITY, POSITION] += push * step * span / 2
    return Motion(time, np.matvec(advance, mean), covariance)


def _eliminate(matrix: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """v' inv(M) v and det(M) of symmetric 3x3 matrices, of which LAPACK takes one at a time."""
    (a, b, c), (_, d, e), (_, _, f) = np.moveaxis(matrix, (-2, -1), (0, 1))
    x, y, z = np.moveaxis(vector, -1, 0)
    d, e, f, y, z = d - b * b / a, e - b * c / a, f - c * c / a, y - x * b / a, z - x * c / a
    f, z = f - e * e / d, z - y * e / d
    return x * x / a + y * y / d + z * z / f, a * d * f


def levelled(motions: Sequence[Motion], time: float, pitch: float) -> Motion:
    """`predict`, for a camera known to have tipped by `pitch` frame widths."""
    expected = predict(motions, time, LEVELLED_SHAKE)
    expected.mean[:, 1] += pitch * expected.mean[:, 2]
    return expected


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


def measure(boxes: Box | np.ndarray, frame: FrameSize) -> tuple[np.ndarray, np.ndarray]:
    """Boxes as points and their covariances. An error of size moves a point along its ray."""
    boxes = np.asarray(boxes, float)
    shape, size = _extents(boxes)
    offset = (boxes[..., :2] + boxes[..., 2:] - frame) / 2
    point = np.concatenate([offset, np.full_like(size, frame[0])], axis=-1) / size
    noise = point[..., None] * point[..., None, :] * SIZE_NOISE**2
    noise[..., [0, 1], [0, 1]] += (CENTRE_NOISE * np.maximum(shape, THINNEST)) ** 2
    return point, noise * np.where(is_cut_off(boxes, frame), CUT_OFF_NOISE**2, 1)[..., None, None]


def _extents(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Width and height as shares of the longer one, and that one."""
    extents = np.maximum(boxes[..., 2:] - boxes[..., :2], 1.0)
    size = extents.max(axis=-1, keepdims=True)
    return extents / size, size


def box_size(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1], 1.0)


def is_cut_off(boxes: np.ndarray, frame: FrameSize) -> np.ndarray:
    return np.minimum(boxes[..., :2], frame - boxes[..., 2:]).min(axis=-1) < 1


def best_pairs(costs: np.ndarray, unpaired: float = 3 * GATE) -> list[tuple[int, int]]:
    """The rows and columns matched one to one at least cost. Infinity forbids a pair."""
    allowed = np.isfinite(costs)
    rows, columns = allowed.nonzero()
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        rows, columns = linear_sum_assignment(np.where(allowed, costs, unpaired))
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if allowed[r, c]]
