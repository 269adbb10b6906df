"""The camera calibrates itself: it is the one with which corners, fixes and signs agree best.

For a given camera, the turns, the path and the signs follow from one another in that order. Their
errors together are one least-squares problem in the camera's seven numbers. Corners give the mount,
turns against the track give the lens, and on a straight road the signs' usual size does.
"""

import math
from typing import NamedTuple

import numpy as np

from tsdetect.placing.bearings import Fit, SignFitter
from tsdetect.placing.camera import Camera
from tsdetect.placing.fitting import turned
from tsdetect.placing.path import Path, PathFitter
from tsdetect.placing.turning import PictureTurns, levelled

# How far a camera's first seven numbers are from the usual ones, as standard deviations.
SPREADS = np.array([0.45, 0.13, 0.12, 0.15, 0.7, 0.5, 0.15])
USUAL_BULGE = 0.1  # times the focal length squared
BULGE, DELAY = 1, 5
NUDGE = 0.002  # of a spread, for slopes
ROUNDS, SETTLED = 8, 0.04  # the latter in spreads
# For how many corner errors a corner is doubted, in the first fit and in each round.
FIRST_SCALES, SCALES = (30.0, 15.0, 8.0, 8.0), (6.0, 4.0, 2.5, 1.5)
# Most tracks are on time. One is taken to be late or early only on clear evidence.
LEAST_DELAY, DELAY_SIGMAS, MOST_DELAY = 0.15, 4.0, 1.5
SIGN_WEIGHT = 0.5  # One sign's boxes share their faults.
MIRRORED_FRONT, MIRRORED_REAR = -8.0, -0.5  # log odds
SIDE_ODDS, MOST_SIDE_ODDS = 0.8, 3.0  # that a sign is on the side of the traffic that it faces


class Calibration(NamedTuple):
    """`doubts` are shifts of every sign, whose squares sum to the variance from the camera."""

    camera: Camera
    path: Path
    signs: Fit
    doubts: np.ndarray
    may_be_mirrored: bool


class Calibrator:
    """`usual` is the camera that is expected, and `spreads` how far off that may be."""

    def __init__(
        self,
        times: np.ndarray,
        fixes: np.ndarray,
        picture: PictureTurns,
        signs: SignFitter,
        usual: Camera,
        spreads: np.ndarray = SPREADS,
    ) -> None:
        self._times, self._fixes, self._picture, self.signs = times, fixes, picture, signs
        self._usual, self._spreads = usual, spreads
        self._travel = np.ones(len(picture.steps))
        self.paths: PathFitter

    def run(self, keeps_left: bool) -> Calibration:
        camera, mirror_odds = self._handed(self._aimed(), keeps_left)
        self._usual = self._usual._replace(yaw=round(camera.yaw / (math.pi / 2)) * math.pi / 2)
        for index in range(ROUNDS):
            scale = SCALES[min(index, len(SCALES) - 1)]
            camera = self._settle(camera, (scale, scale), weigh=index in (1, 3))
            errors, _, fit = self._fit(camera)
            nudged = [self._fit(_moved(camera, step)) for step in np.diag(NUDGE * self._spreads)]
            slopes = np.array([(one[0] - errors) / NUDGE for one in nudged])
            change, covariance = self._step(camera, slopes, errors)
            change /= max(np.abs(change).max(), 1)
            camera = _moved(camera, change * self._spreads)
            if index >= len(SCALES) - 1 and np.abs(change).max() < SETTLED:
                break
        shifts = np.array([(one[2].places - fit.places) / NUDGE for one in nudged])
        camera = self._settle(camera, SCALES[-1:], weigh=False)
        doubts = np.linalg.cholesky(covariance).T @ shifts
        return Calibration(camera, *self._fit(camera)[1:], doubts, abs(mirror_odds) < math.log(9))

    def _aimed(self) -> Camera:
        """A first mount, from the flow or else from whether the signs grow."""
        if (ahead := self._picture.direction(self._usual)) is not None:
            right, down, forward = ahead
            back = math.copysign(1, forward)
            pitch = math.atan2(back * down, math.hypot(right, forward))
            return self._usual._replace(yaw=math.atan2(-right, forward), pitch=pitch)
        times = self.signs.times
        is_approached = np.sign(times[:, 0] - times.mean(1)).sum() >= 0
        return self._usual._replace(yaw=0.0 if is_approached else math.pi)

    def _handed(self, camera: Camera, keeps_left: bool) -> tuple[Camera, float]:
        """The camera or its mirror image, and the log odds of the latter.

        A mirrored picture turns against the track, and has most of its signs on the wrong side.
        """
        turns = self._picture.settle(camera, self._travel, FIRST_SCALES)
        advance = self._picture.steps["advance"] * (-1 if camera.looks_back else 1)
        evidence, fitters = [], []
        for one in (turns, turns._replace(yaw=-turns.yaw)):
            fitters.append(paths := PathFitter(self._times, self._fixes, one, advance))
            paths.settle(camera, one, 3)
            evidence.append(paths.weigh(camera, one))
        on_right = np.sign(self.signs.boxes[:, 0, 0::2].sum(1)).sum() * (-1 if keeps_left else 1)
        odds = evidence[1] - evidence[0] + (MIRRORED_REAR if camera.looks_back else MIRRORED_FRONT)
        odds -= np.clip(SIDE_ODDS * on_right, -MOST_SIDE_ODDS, MOST_SIDE_ODDS)
        self.paths = fitters[int(odds > 0)]
        if odds > 0:
            camera = camera.mirrored()
            self._picture.settle(camera, self._travel, FIRST_SCALES[-2:])
        return camera, odds

    def _settle(self, camera: Camera, scales: tuple[float, ...], weigh: bool) -> Camera:
        turns = self._picture.settle(camera, self._travel, scales)
        path = self.paths.settle(camera, turns, 2)
        if weigh:
            self.paths.find_noise(camera, turns)
            path = self.paths.settle(camera, turns, 1)
        self._travel = path.travelled(turns.ended) - path.travelled(turns.began)
        camera = levelled(camera, turns)
        self.signs.settle(camera, path, 6)
        return camera

    def _fit(self, camera: Camera) -> tuple[np.ndarray, Path, Fit]:
        turns, corner_errors = self._picture.fit(camera, self._travel)
        path, path_errors = self.paths.fit(camera, turns)
        fit = self.signs.fit(camera, path)
        oddness = np.subtract(camera, self._usual)[: len(SPREADS)]
        oddness[BULGE] = camera.bulge * camera.focal**2 - self._usual.bulge * self._usual.focal**2
        oddness[2] = turned(oddness[2])
        seen, sized = SIGN_WEIGHT * fit.errors[:, :-1].ravel(), fit.errors[:, -1]
        errors = np.concatenate([corner_errors, path_errors, seen, sized, oddness / self._spreads])
        return errors, path, fit

    def _step(
        self, camera: Camera, slopes: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The change of the camera and its covariance, in spreads."""
        covariance = np.linalg.inv(slopes @ slopes.T)
        change = -covariance @ (slopes @ errors)
        delay = camera.delay / self._spreads[DELAY] + change[DELAY]
        is_clear = abs(delay) > DELAY_SIGMAS * math.sqrt(covariance[DELAY, DELAY])
        if not (is_clear and LEAST_DELAY < abs(delay) * self._spreads[DELAY] < MOST_DELAY):
            gain = covariance[DELAY] / covariance[DELAY, DELAY]
            change -= gain * delay
            covariance -= np.outer(gain, covariance[DELAY]) * (1 - 1e-6)
        return change, covariance


def _moved(camera: Camera, change: np.ndarray) -> Camera:
    return Camera(*np.add(camera[: len(change)], change).tolist(), *camera[len(change) :])
