"""How a sign moves in the picture: a Kalman filter in the camera's own space.

A box of size s at (u, v) from the centre of a frame of width f is the point (u, v, f) / s,
measured in sign widths. There a sign beside a straight road moves at constant velocity, although
its box grows and accelerates outward. Times are seconds, so the frame rate does not matter.
"""

import math

import msgspec
import numpy as np

from tsdetect.results import Box

FrameSize = tuple[int, int]

# Standard deviations. Lengths are in sign widths (about 0.7 m) and angles in radians.
CENTRE_NOISE = 0.06
SIZE_NOISE = 0.08
CUT_OFF_NOISE = 3.0  # times the above, for a box that touches the frame's edge
START_VELOCITY = np.array([0.0, 0.0, -15.0])
START_SPREAD = np.array([3.0, 2.0, 20.0])
START_TURN = np.array([0.2, 0.04, 0.0])
ACCELERATION = np.array([1.0, 0.5, 4.0])
STEERING = np.array([0.12, 0.025, 0.0])
SHAKE = np.array([0.008, 0.014, 0.0])

# Squared Mahalanobis distance beyond which a box is another sign: chi-square, 3 degrees, 99.98%.
GATE = 20.0

REST_WINDOW = 1.0  # seconds
REST_SPEED = 0.4  # box widths a second


class Motion(msgspec.Struct, frozen=True):
    """Position and velocity (6 values) at `time`, and their covariance."""

    time: float
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def start(cls, time: float, box: Box, frame: FrameSize) -> "Motion":
        point, noise = measure(box, frame)
        covariance = np.zeros((6, 6))
        covariance[:3, :3] = noise
        covariance[3:, 3:] = np.diag(START_SPREAD**2 + (START_TURN * point[2]) ** 2)
        return cls(time, np.concatenate([point, START_VELOCITY]), covariance)

    def at(self, time: float, time_doubt: float = 0.0) -> "Motion":
        """The prediction for `time`, which is itself known to `time_doubt` seconds."""
        step = time - self.time
        span, depth = abs(step), max(self.mean[2], 1.0)
        advance = np.eye(6) + step * np.eye(6, k=3)
        push = ACCELERATION**2 + (STEERING * depth) ** 2
        variances = [push * span**3 / 3 + (SHAKE * depth) ** 2 * span, push * span]
        coupling = np.diag(push * step * span / 2, k=3)
        covariance = advance @ self.covariance @ advance.T
        covariance += np.diag(np.concatenate(variances)) + coupling + coupling.T
        if time_doubt:
            covariance[:3, :3] += np.outer(self.mean[3:], self.mean[3:]) * time_doubt**2
        return Motion(time, advance @ self.mean, covariance)

    @classmethod
    def standing(cls, time: float, box: Box, frame: FrameSize) -> "Motion":
        """A sign last seen as `box` from a standing car, which may since have crept forward."""
        fresh = cls.start(time, box, frame)
        depth = fresh.mean[2]
        creep = np.diag([0.015 * depth, 0.008 * depth, 0.2 * depth, 0, 0, 0]) ** 2
        return cls(time, fresh.mean * [1, 1, 0.95, 0, 0, 0], fresh.covariance + creep)

    def surprise(self, point: np.ndarray, noise: np.ndarray) -> tuple[float, float]:
        """A measurement's squared Mahalanobis distance, and the log volume it is judged in."""
        spread = self.covariance[:3, :3] + noise
        error = point - self.mean[:3]
        volume = np.linalg.det(spread) / np.linalg.det(noise)
        return float(error @ np.linalg.solve(spread, error)), math.log(volume)

    def corrected(self, point: np.ndarray, noise: np.ndarray) -> "Motion":
        gain = np.linalg.solve(self.covariance[:3, :3] + noise, self.covariance[:3]).T
        covariance = self.covariance - gain @ self.covariance[:3]
        mean = self.mean + gain @ (point - self.mean[:3])
        return Motion(self.time, mean, (covariance + covariance.T) / 2)

    def box(self, frame: FrameSize, like: Box) -> Box | None:
        """The box, shaped as `like`; None once its centre has left the picture."""
        x, y, depth = self.mean[:3].tolist()
        if depth < 1:
            return None
        size = frame[0] / depth
        u, v = frame[0] / 2 + x * size, frame[1] / 2 + y * size
        if not (0 <= u <= frame[0] and 0 <= v <= frame[1]):
            return None
        scale = size / box_size(like) / 2
        across, down = (like[2] - like[0]) * scale, (like[3] - like[1]) * scale
        return u - across, v - down, u + across, v + down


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


def measure(box: Box, frame: FrameSize) -> tuple[np.ndarray, np.ndarray]:
    """A box as a point and its covariance. An error of size moves the point along its ray."""
    doubled = [box[0] + box[2] - frame[0], box[1] + box[3] - frame[1], 2 * frame[0]]
    point = np.array(doubled) / (2 * box_size(box))
    noise = np.outer(point, point) * SIZE_NOISE**2 + np.diag([1, 1, 0]) * CENTRE_NOISE**2
    return point, noise * CUT_OFF_NOISE**2 if is_cut_off(box, frame) else noise


def box_size(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1], 1.0)


def is_cut_off(box: Box, frame: FrameSize) -> bool:
    return min(box[0], box[1], frame[0] - box[2], frame[1] - box[3]) < 1


def best_pairs(costs: np.ndarray) -> list[tuple[int, int]]:
    """The rows and columns matched one to one at least cost. Infinity forbids a pair."""
    allowed = np.isfinite(costs)
    rows, columns = allowed.nonzero()
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

        rows, columns = linear_sum_assignment(np.where(allowed, costs, 3 * GATE))
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if allowed[r, c]]
