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
from tsdetect.stages.kernel import kernel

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


class Pace(NamedTuple):
    """How fast a new sign's depth is expected to change, and the standard deviation of that."""

    speed: float
    spread: float


ANY_PACE = Pace(-15.0, 30.0)


class Motion(msgspec.Struct, frozen=True):
    """Position and velocity (6 values) at `time`, and their covariance.

    A stack of motions has a leading axis, and then every method works on them all at once.
    """

    time: float
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def start(cls, time: float, box: Box, frame: FrameSize, pace: Pace = ANY_PACE) -> Motion:
        (point,), (noise,) = measure(box, frame)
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

    def surprise(self, points: np.ndarray, noises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each motion and measurement, the squared Mahalanobis distance, and the log volume
        that it is looked for in."""
        stack = self.mean.reshape(-1, 6), self.covariance.reshape(-1, 6, 6)
        return _surprise(*stack, points, noises)

    def corrected(self, point: np.ndarray, noise: np.ndarray) -> Motion:
        rows = self.covariance[..., :3, :]
        gain = np.linalg.solve(rows[..., :3] + noise, rows).mT
        covariance = self.covariance - gain @ rows
        mean = self.mean + np.matvec(gain, point - self.mean[..., :3])
        return Motion(self.time, mean, (covariance + covariance.mT) / 2)

    def boxes(self, frame: FrameSize, like: np.ndarray) -> np.ndarray:
        """The boxes, shaped as `like`; NaN where a centre has left the picture."""
        return _boxes(self.mean, like, *frame)


def predict(motions: Sequence[Motion], time: float, shake: np.ndarray = SHAKE) -> Motion:
    """The stack of `motions`, each carried on to `time`."""
    means = np.array([motion.mean for motion in motions], float)
    covariances = np.array([motion.covariance for motion in motions], float)
    _advance(means, covariances, np.array([time - motion.time for motion in motions], float), shake)
    return Motion(time, means, covariances)


def levelled(motions: Sequence[Motion], time: float, pitch: float) -> Motion:
    """`predict`, for a camera known to have tipped by `pitch` frame widths."""
    expected = predict(motions, time, LEVELLED_SHAKE)
    expected.mean[:, 1] += pitch * expected.mean[:, 2]
    return expected


def measure(boxes: Box | np.ndarray, frame: FrameSize) -> tuple[np.ndarray, np.ndarray]:
    """Boxes as points and their covariances. An error of size moves a point along its ray."""
    rows = np.array(boxes, float, ndmin=2)
    return _measure(rows, is_cut_off(rows, frame), *frame)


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


def warm_up() -> None:
    """Compile or load the kernels, so that the first sign does not wait for them."""
    box, frame = (1.0, 1.0, 2.0, 2.0), (4, 4)
    expected = predict([Motion.start(0.0, box, frame)], 1.0)
    expected.surprise(*measure(box, frame))
    expected.boxes(frame, np.array([box]))


@kernel
def _advance(means: np.ndarray, spreads: np.ndarray, steps: np.ndarray, shake: np.ndarray) -> None:
    for n, step in enumerate(steps):
        mean, spread, span, depth = means[n], spreads[n], abs(step), max(means[n, 2], 1.0)
        for i, k in np.ndindex(3, 6):
            spread[i, k] += step * spread[i + 3, k]
        for i, k in np.ndindex(3, 6):
            spread[k, i] += step * spread[k, i + 3]
        for i in range(3):
            push = ACCELERATION[i] ** 2 + (STEERING[i] * depth) ** 2
            mean[i] += step * mean[i + 3]
            spread[i, i] += push * span**3 / 3 + (shake[i] * depth) ** 2 * span
            spread[i + 3, i + 3] += push * span
            spread[i, i + 3] += push * step * span / 2
            spread[i + 3, i] += push * step * span / 2


@kernel
def _measure(
    boxes: np.ndarray, cut_off: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    points, noises = np.empty((len(boxes), 3)), np.empty((len(boxes), 3, 3))
    for n, box in enumerate(boxes):
        shape, size = _extents(box)
        point = (box[0] + box[2] - width) / 2, (box[1] + box[3] - height) / 2, float(width)
        for i, k in np.ndindex(3, 3):
            points[n, i] = point[i] / size
            noise = point[i] * point[k] * (SIZE_NOISE / size) ** 2
            if i == k < 2:
                noise += (CENTRE_NOISE * max(shape[i], THINNEST)) ** 2
            noises[n, i, k] = noise * (CUT_OFF_NOISE**2 if cut_off[n] else 1)
    return points, noises


@kernel
def _boxes(means: np.ndarray, like: np.ndarray, width: int, height: int) -> np.ndarray:
    boxes = np.empty((len(means), 4))
    for n, mean in enumerate(means):
        size, shape = width / max(mean[2], 1), _extents(like[n])[0]
        visible = mean[2] >= 1 and 2 * size * max(abs(mean[0]) / width, abs(mean[1]) / height) <= 1
        for i, side in enumerate((width, height)):
            centre = side / 2 + mean[i] * size if visible else np.nan
            half = shape[i] * size / 2
            boxes[n, i], boxes[n, i + 2] = centre - half, centre + half
    return boxes


@kernel
def _extents(box: np.ndarray) -> tuple[tuple[float, float], float]:
    """Width and height as shares of the longer one, and that one."""
    width, height = max(box[2] - box[0], 1.0), max(box[3] - box[1], 1.0)
    size = max(width, height)
    return (width / size, height / size), size


@kernel
def _surprise(
    means: np.ndarray, spreads: np.ndarray, points: np.ndarray, noises: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    distances, volumes = np.empty((len(means), len(points))), np.empty((len(means), len(points)))
    spread, error = np.empty((3, 3)), np.empty(3)
    for n, m in np.ndindex(distances.shape):
        for i, k in np.ndindex(3, 3):
            spread[i, k], error[i] = spreads[n, i, k] + noises[m, i, k], points[m, i] - means[n, i]
        distances[n, m], volume = _eliminate(spread, error)
        volumes[n, m] = np.log(volume / _eliminate(noises[m], error)[1])
    return distances, volumes


@kernel
def _eliminate(matrix: np.ndarray, vector: np.ndarray) -> tuple[float, float]:
    """v' inv(M) v and det(M) of a symmetric 3x3 matrix."""
    a, b, c = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    d, e, f = matrix[1, 1], matrix[1, 2], matrix[2, 2]
    x, y, z = vector[0], vector[1], vector[2]
    d, e, f, y, z = d - b * b / a, e - b * c / a, f - c * c / a, y - x * b / a, z - x * c / a
    f, z = f - e * e / d, z - y * e / d
    return x * x / a + y * y / d + z * z / f, a * d * f
