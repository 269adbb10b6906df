"""The car's turns, from corners followed through the picture.

A corner's rays a and b, before and after a step, lie in one plane with the direction of travel t
once the step's rotation is taken out:  t . (a x b) = 0,  however far away the corner is, and even
if it is on a vehicle that goes the same way. The mount gives t, which leaves three unknowns a
step. Errors are measured in the picture (Sampson's distance), so that no lens is favoured.
"""

import math
from typing import NamedTuple

import numpy as np

from tsdetect.placing.camera import Camera
from tsdetect.placing.fitting import gauss_newton, trust
from tsdetect.tracking.flow import POINTS, UNIT

CORNER_NOISE = 0.0004  # frame widths
DRIFT = 0.0007  # frame widths in a second, besides what that noise explains
# Corners share their faults (a rolling shutter, a bent windscreen), so more than these add nothing.
INDEPENDENT_CORNERS = 1000
USUAL_TURN = 0.2  # radians a step, for steps whose corners leave a rotation open
ROLL_EVIDENCE = 0.01  # squared radians of turning at which the roll is half believed


class Turns(NamedTuple):
    """For each step: radians to the right and up, and the variance of the former."""

    began: np.ndarray
    ended: np.ndarray
    yaw: np.ndarray
    pitch: np.ndarray
    variance: np.ndarray

    def total(self, amounts: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The sum up to each of `times` of `amounts`, each spread over its step."""
        if not len(amounts):
            return np.zeros_like(times)
        sums = amounts.cumsum().repeat(2)
        sums[::2] -= amounts
        return np.interp(times, np.array([self.began, self.ended]).T.ravel(), sums)


class PictureTurns:
    """`steps` are `flow.STEP`s. Each fit goes on from the last `settle`."""

    def __init__(self, steps: np.ndarray) -> None:
        self.steps = steps
        self._points = np.moveaxis(steps["points"], 2, 0) * UNIT
        self._is_point = np.arange(POINTS) < steps["count"][:, None]
        self._moves = steps["advance"] != 0
        self._weights = self._is_point * 1.0
        self._rotations = np.zeros((len(steps), 3))
        self._temper = min(math.sqrt(INDEPENDENT_CORNERS / max(int(self._is_point.sum()), 1)), 1)

    def direction(self, camera: Camera) -> np.ndarray | None:
        """Roughly where the car goes, in the camera's axes: the point that the flow leaves."""
        advance = np.nan_to_num(self.steps["advance"])
        if np.abs(advance).sum() < 0.2:
            return None
        a, b = camera.rays(*self._points[:2]), camera.rays(*self._points[2:])
        a, b = a / np.linalg.norm(a, axis=0), b / np.linalg.norm(b, axis=0)
        flow = np.linalg.norm(b - a, axis=0) + CORNER_NOISE
        planes = np.moveaxis(_cross(a, b) / flow * self._is_point, 0, 1)
        ahead = np.linalg.eigh(planes @ planes.mT).eigenvectors[..., 0]
        ahead *= np.sign(np.vecdot(ahead, ((a - b) / flow).sum(2).T))[:, None]
        # Where the picture grows most for its flow, the car turns least.
        straightness = np.abs(advance) / flow.mean(1)
        return np.median(ahead[straightness >= np.median(straightness[advance != 0])], axis=0)

    def mirror(self) -> None:
        """Go on with the mirror image of the camera so far."""
        self._rotations[:, 1:] *= -1

    def settle(self, camera: Camera, travel: np.ndarray, scales: tuple[float, ...]) -> Turns:
        """Fit the rotations, doubting corners that are off by each of `scales` in turn."""
        for scale in scales:
            self._rotations, errors, *_ = self._step(camera, travel)
            self._weights = self._is_point * trust(errors / scale) ** 1.5
        return self.fit(camera, travel)[0]

    def fit(self, camera: Camera, travel: np.ndarray) -> tuple[Turns, np.ndarray]:
        """The turns with this camera, and their weighted errors. `travel` is metres a step."""
        rotations, _, left, covariance = self._step(camera, travel)
        mount = camera.mount
        pitch, yaw, _ = mount @ rotations.T * self._moves
        began, ended = self.steps["began"], self.steps["ended"]
        variance = np.vecdot(mount[1], covariance @ mount[1])
        variance += (DRIFT / camera.focal) ** 2 * (ended - began)
        turns = Turns(began, ended, yaw, pitch, variance * np.where(self._moves, 1, 0.01))
        return turns, left[self._moves].ravel() * self._temper

    def _step(self, camera: Camera, travel: np.ndarray) -> tuple[np.ndarray, ...]:
        mount = camera.mount
        slip = np.arctan2(camera.lever * (self._rotations @ mount[1]), np.abs(travel) + 0.02)
        slip *= np.where(travel < 0, -1, 1)
        ahead = (mount.T @ [np.sin(slip), 0 * slip, np.cos(slip)])[..., None]
        before, after = camera.rays(*self._points[:2]), camera.rays(*self._points[2:])
        half = self._rotations.T[..., None] / 2
        a, b = _rotated(before, -half), _rotated(after, half)
        across_a, across_b = _cross(b, ahead), _cross(ahead, a)
        bend = 2 * camera.focal * camera.bulge
        spread = sum(
            ((across[:2] - bend * ray[:2] * across[2]) ** 2).sum(0)
            for across, ray in ((across_a, before), (across_b, after))
        )
        scale = 1 / (CORNER_NOISE * np.sqrt(spread + 1e-4))
        errors = (a * across_a).sum(0) * scale
        slopes = np.moveaxis((_cross(b, across_b) - _cross(a, across_a)) * (scale / 2), 0, 1)
        change, left, covariance = gauss_newton(
            slopes * self._weights[:, None], errors * self._weights, USUAL_TURN**-2
        )
        return self._rotations + change, errors + np.vecmat(change, slopes), left, covariance


def levelled(camera: Camera, turns: Turns) -> Camera:
    """A camera that is rolled seems to pitch whenever the car turns."""
    turning, lean = turns.yaw @ turns.yaw, turns.pitch @ turns.yaw * math.cos(camera.yaw)
    return camera._replace(roll=float((camera.roll * turning + lean) / (turning + ROLL_EVIDENCE)))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def _rotated(rays: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Rodrigues' formula, to second order."""
    first = _cross(rotation, rays)
    return rays + first + _cross(rotation, first) / 2
