"""The camera calibrates itself: it is the one with which corners, fixes and signs agree best.

For a given camera, the turns, the path and the signs follow from one another in that order. Their
errors together are one least-squares problem in the camera's seven numbers. Corners give the mount,
turns against the track give the lens, and on a straight road the signs' usual size does.
"""

import copy
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tsdetect.placing.bearings import Fit, SignFitter
from tsdetect.placing.camera import Camera
from tsdetect.placing.fitting import gauss_newton
from tsdetect.placing.path import Path, PathFitter
from tsdetect.placing.turning import PictureTurns, levelled

# How far a camera's first seven numbers are from the usual ones, as standard deviations.
SPREADS = np.array([0.45, 0.7, 0.12, 0.15, 0.7, 0.5, 0.15])
BULGE, YAW, LEVER, DELAY = 1, 2, 4, 5
NUDGE = 0.002  # of a spread, for slopes
ROUNDS = 8
LONGEST_STEP, SETTLED = 1.5, 0.08  # spreads
# By how many standard deviations a corner must be off to be doubted: step by step, and in the end.
FIRST_SCALES, SCALE = ((30.0, 15.0, 8.0), (5.0, 4.0), (2.5, 2.5)), 1.5
# Most tracks are on time. One is taken to be late or early only on clear evidence.
LEAST_DELAY, DELAY_SIGMAS, DELAYS = 0.25, 4.0, np.arange(0, 1.6, 0.15)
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
        self._corners = lru_cache(1)(lambda camera: self._picture.fit(camera, self._travel))

    def run(self, keeps_left: bool) -> Calibration:
        camera, mirror_odds = self._handed(self._by_corners(self._aimed()), keeps_left)
        for index in range(ROUNDS):
            camera = self._settle(camera, finds_noise=index in (1, 3))
            errors, path, fit = self._fit(camera)
            steps = np.diag(NUDGE * self._spreads)[::-1]  # The last two leave the corners alone.
            nudged = [self._fit(_moved(camera, step)) for step in steps][::-1]
            slopes = np.array([(one[0] - errors) / NUDGE for one in nudged])
            change, covariance, hint = self._step(camera, slopes, errors)
            camera = _moved(camera, _capped(change) * self._spreads)
            if index == 1 and hint:
                camera = camera._replace(delay=self._best_delay(camera, path, hint * DELAYS))
            elif index and np.abs(change).max() < SETTLED:
                break
        shifts = np.array([(one[2].places - fit.places) / NUDGE for one in nudged])
        camera = self._settle(camera, finds_noise=False)
        doubts = np.linalg.cholesky(covariance).T @ shifts
        return Calibration(camera, *self._fit(camera)[1:], doubts, abs(mirror_odds) < math.log(9))

    def _by_corners(self, camera: Camera) -> Camera:
        """The lens and mount from the corners alone, so that the turns owe the track nothing."""

        def errors(camera: Camera) -> np.ndarray:
            return np.append(self._picture.fit(camera, self._travel)[1], self._oddness(camera))

        spreads = self._spreads[:LEVER]
        for scales in FIRST_SCALES:
            self._picture.settle(camera, self._travel, scales)
            now = errors(camera)
            slopes = [
                (errors(_moved(camera, one)) - now) / NUDGE for one in np.diag(NUDGE * spreads)
            ]
            change = gauss_newton(np.array([slopes]), now[None])[0][0]
            camera = _moved(camera, _capped(change) * spreads)
        return camera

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
        turns = self._picture.settle(camera, self._travel, (SCALE,))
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
            self._picture.mirror()
        return camera, odds

    def _settle(self, camera: Camera, finds_noise: bool) -> Camera:
        turns = self._picture.settle(camera, self._travel, (SCALE,))
        path = self.paths.settle(camera, turns, 2)
        if finds_noise:
            self.paths.find_noise(camera, turns)
            path = self.paths.settle(camera, turns, 1)
        self._travel = path.travelled(turns.ended) - path.travelled(turns.began)
        camera = levelled(camera, turns)
        self.signs.settle(camera, path, 6)
        self._corners.cache_clear()
        return camera

    def _fit(self, camera: Camera) -> tuple[np.ndarray, Path, Fit]:
        turns, corner_errors = self._corners(camera._replace(delay=0.0, log_size=0.0))
        path, path_errors = self.paths.fit(camera, turns)
        fit = self.signs.fit(camera, path)
        seen, sized = SIGN_WEIGHT * fit.errors[:, :-1].ravel(), fit.errors[:, -1]
        errors = np.concatenate([corner_errors, path_errors, seen, sized, self._oddness(camera)])
        return errors, path, fit

    def _oddness(self, camera: Camera) -> np.ndarray:
        oddness = np.subtract(camera, self._usual)[: len(SPREADS)]
        oddness[BULGE] = camera.bulge * (camera.focal / self._usual.focal) ** 2 - self._usual.bulge
        oddness[YAW] = math.remainder(camera.yaw, math.pi / 2)  # Ahead, back or to a side.
        return oddness / self._spreads

    def _step(
        self, camera: Camera, slopes: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The camera's change and covariance, in spreads, and the sign of a delay, if one shows."""
        covariance = np.linalg.inv(slopes @ slopes.T)
        change = -covariance @ (slopes @ errors)
        delay = camera.delay / self._spreads[DELAY] + change[DELAY]
        is_clear = abs(delay) > DELAY_SIGMAS * math.sqrt(covariance[DELAY, DELAY])
        if not (is_clear and camera.delay and abs(delay) * self._spreads[DELAY] > LEAST_DELAY):
            gain = covariance[DELAY] / covariance[DELAY, DELAY]
            change -= gain * delay
            change[DELAY] = -camera.delay / self._spreads[DELAY]
            covariance -= np.outer(gain, covariance[DELAY]) * (1 - 1e-6)
        return change, covariance, float(np.sign(delay)) * is_clear

    def _best_delay(self, camera: Camera, path: Path, delays: np.ndarray) -> float:
        """Slopes fall short here, since the places where the car may brake must move too."""
        paths, evidence = copy.deepcopy(self.paths), []
        for delay in delays:
            paths.settle(late := camera._replace(delay=delay), path.turns, 2)
            evidence.append(paths.weigh(late, path.turns, [paths.noise]))
        return float(delays[np.argmax(evidence)])


def _capped(change: np.ndarray) -> np.ndarray:
    return change / max(np.abs(change).max() / LONGEST_STEP, 1)


def _moved(camera: Camera, change: np.ndarray) -> Camera:
    return Camera(*np.add(camera[: len(change)], change).tolist(), *camera[len(change) :])
