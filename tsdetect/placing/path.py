"""The camera's path: the picture's turns give its shape, and the fixes its place and pace.

Places are metres north + i east, so that angles are bearings. Each tick has six unknowns: north,
east, speed, `drift` (the heading, less the picture's turns so far) and the receiver's wandering
error, north and east. Every equation ties two neighbouring ticks, so the normal matrix is a band.
How noisy the receiver and the picture are is not told: each guess is weighed by its evidence.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import cho_solve_banded, cholesky_banded, solve_banded
lazy from scipy.ndimage import gaussian_filter1d

from tsdetect.placing.camera import Camera
from tsdetect.placing.turning import Turns

TICK = 0.25  # seconds
NORTH, EAST, SPEED, DRIFT, WANDER_NORTH, WANDER_EAST = range(UNKNOWNS := 6)
# Standard deviations. Those of changes are over one second, and grow with its root.
SKID = 0.03  # metres
ACCELERATION, SURGE = 0.4, 1.2  # metres a second; a factor on the acceleration found so far
BLIND_DRIFT = 0.15  # radians, where the picture could not be followed
CREEP = 0.05  # metres a second, while the picture stands
WANDER_TIME = 30.0  # seconds in which a receiver forgets its error
CRAWL = 2.0  # metres a second, below which fixes show neither a heading nor that the car moves
ROWS, COLUMNS = np.triu_indices(2 * UNKNOWNS)


class Noise(NamedTuple):
    """A fix's own error and the wandering one, in metres an axis; a factor on the picture's."""

    scatter: float = 1.0
    wander: float = 1.0
    drift: float = 3.0


FIRST_NOISES = Noise(0.1, 0.3), Noise(0.3, 3.0), Noise(3.0, 1.0), Noise(0.3, 1.0, 12.0)
UNDERRATED = Noise(1.1, 1.3, 1.0)  # A receiver's slow errors partly pass for driving.
DRIFTS = 1, 2.5, 6, 16
# A short track cannot tell every mix of scatter and wander apart, and one of them usually rules.
LEVELS = 0.4, 0.8, 1.4, 2.2, 3.0, 4.0, 5.5, 8.0
RECEIVERS = [
    *((0.03, 0.1), (0.15, 0.1), (1.0, 4.0), (0.5, 2.0), (3.0, 10.0)),
    *((level, 0.1) for level in LEVELS),
    *((0.1, level) for level in LEVELS),
]


class Path(NamedTuple):
    times: np.ndarray
    state: np.ndarray
    turns: Turns

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places and headings."""
        places = np.interp(times, self.times, _complex(self.state, NORTH))
        drift = np.interp(times, self.times, self.state[:, DRIFT])
        return places, drift + self.turns.total(self.turns.yaw, times)

    def travelled(self, times: np.ndarray) -> np.ndarray:
        speeds = self.state[:, SPEED]
        return np.interp(times, self.times, (np.cumsum(speeds) - speeds / 2) * TICK)


class PathFitter:
    """`advance` is the picture's, a step, positive when the car goes forward."""

    def __init__(
        self, times: np.ndarray, fixes: np.ndarray, turns: Turns, advance: np.ndarray
    ) -> None:
        self.noise = Noise()
        self._times = times[0] + TICK * np.arange(math.ceil((times[-1] - times[0]) / TICK) + 2)
        self._every_fix = times, fixes
        seconds = turns.ended - turns.began
        self._blind = (TICK - np.diff(turns.total(seconds, self._times))).clip(0)
        places = np.interp(self._times, times, fixes)
        velocity = np.gradient(places, TICK)
        velocity[-2:] = velocity[max(len(velocity) - 4, 0)]  # These lie beyond the last fix.
        # With the picture's turns taken out, the velocity can be smoothed through a corner.
        velocity = _smooth(velocity * np.exp(-1j * turns.total(turns.yaw, self._times)), 1.2)
        is_slow = np.abs(velocity) < 1.5 * CRAWL
        still = np.diff(turns.total(seconds * (advance == 0), self._times)) > 0.99 * TICK
        self._stands = still & is_slow[1:]
        growth = _smooth(np.gradient(turns.total(np.nan_to_num(advance), self._times), TICK), 1.0)
        gear = np.where(is_slow & (growth < -0.02), -1, 1)
        is_clear = np.abs(velocity) >= min(CRAWL, np.abs(velocity).max())
        is_clear[1:] &= ~self._stands | self._stands[is_clear[1:]].all()
        drift = np.unwrap(np.angle(velocity * gear)[is_clear])
        self._state = np.zeros((len(self._times), UNKNOWNS))
        self._state[:, NORTH], self._state[:, EAST] = places.real, places.imag
        self._state[:, SPEED] = np.abs(velocity) * gear
        self._state[:, DRIFT] = np.interp(self._times, self._times[is_clear], drift)

    def settle(self, camera: Camera, turns: Turns, rounds: int) -> Path:
        times, fixes = self._every_fix
        self._delay, at = camera.delay, (times - camera.delay - times[0]) / TICK
        ticks = np.floor(at).clip(0, len(self._times) - 2).astype(int)
        self._ticks, kept = np.unique(ticks, return_index=True)
        self._shares, self._fixes = at[kept] - self._ticks, fixes[kept]
        for _ in range(rounds):
            surge = _smooth(np.abs(np.diff(self._state[:, SPEED])) / TICK, 1.0)
            self._acceleration = np.hypot(ACCELERATION, SURGE * surge)
            path = self.fit(camera, turns)[0]
            change = path.state - self._state
            self._state += change * min(1 / (np.abs(change[:, DRIFT]).max() + 1e-9), 1)
        return Path(self._times, self._state.copy(), turns)

    def fit(self, camera: Camera, turns: Turns) -> tuple[Path, np.ndarray]:
        """One step on from the last `settle`, and the weighted errors that it leaves."""
        slopes, errors = self._equations(camera, turns)
        change, left, _ = _solve(slopes, errors, self._weights(turns, self.noise))
        return Path(self._times, self._state + change, turns), left.ravel()

    def weigh(self, camera: Camera, turns: Turns, noises: Sequence[Noise] = FIRST_NOISES) -> float:
        """Set `noise` to the likely mean of `noises`, and return the log of their evidence."""
        slopes, errors = self._equations(camera, turns)
        evidence = -2 * np.log([noise.drift for noise in noises])
        for index, noise in enumerate(noises):
            weights = self._weights(turns, noise)
            _, left, factor = _solve(slopes, errors, weights)
            volume = np.log(weights[weights > 0]).sum() - np.log(factor[-1]).sum()
            evidence[index] += volume - (left * left).sum() / 2
        odds = np.exp(evidence - evidence.max())
        self.noise = Noise(*(odds @ np.array(noises) / odds.sum()))
        return float(evidence.max() + np.log(odds.sum()))

    def find_noise(self, camera: Camera, turns: Turns) -> None:
        self.weigh(camera, turns, [self.noise._replace(drift=drift) for drift in DRIFTS])
        self.weigh(camera, turns, [Noise(*one, self.noise.drift) for one in RECEIVERS])

    def doubts(self, camera: Camera, turns: Turns, count: int) -> np.ndarray:
        """Draws of the state's error."""
        weights = self._weights(turns, Noise(*np.multiply(self.noise, UNDERRATED)))
        factor = _solve(*self._equations(camera, turns), weights)[2]
        draws = np.random.default_rng(0).standard_normal((factor.shape[1], count))
        return solve_banded((0, len(factor) - 1), factor, draws).T.reshape(count, -1, UNKNOWNS)

    def _equations(self, camera: Camera, turns: Turns) -> tuple[np.ndarray, np.ndarray]:
        """For each tick but the last, 11 errors and their slopes by its unknowns and the next's."""
        now, then, count = self._state[:-1], self._state[1:], len(self._times) - 1
        slopes: np.ndarray = np.zeros((count, 11, 2, UNKNOWNS))
        headings = self._state[:, DRIFT] + turns.total(turns.yaw, self._times)
        way = np.exp(0.5j * (headings[1:] + headings[:-1]))
        move = way * ((now + then)[:, SPEED] * TICK / 2 + 1j * camera.lever * np.diff(headings))
        skid = _complex(then - now, NORTH) - move
        for end, sign in enumerate((-1, 1)):
            slopes[:, 0, end, NORTH] = slopes[:, 1, end, EAST] = sign
            slopes[:, :2, end, SPEED] = _parts(-way * TICK / 2)
            slopes[:, :2, end, DRIFT] = _parts(-0.5j * move - 1j * sign * camera.lever * way)
        # Speed, drift and wander change little. The wander starts small, and the car may stand.
        kept = np.array([1, 1, *[math.exp(-TICK / WANDER_TIME)] * 2])
        slopes[:, 2:6, 0, SPEED:], slopes[:, 2:6, 1, SPEED:] = -np.diag(kept), np.eye(4)
        slopes[:, 6:8, 0, WANDER_NORTH:] = np.eye(2)
        slopes[:, 8, 0, SPEED] = 1
        ticks, shares = self._ticks, np.column_stack([1 - self._shares, self._shares])
        for axis in range(2):
            slopes[ticks, 9 + axis, :, NORTH + axis] = shares
            slopes[ticks, 9 + axis, :, WANDER_NORTH + axis] = shares
        slopes = slopes.reshape(count, 11, -1)
        errors = np.matvec(slopes, np.hstack([now, then]))
        errors[:, :2] = _parts(skid)
        errors[ticks, 9:] += _parts((self._delay - camera.delay) / TICK * move[ticks] - self._fixes)
        return slopes, errors

    def _weights(self, turns: Turns, noise: Noise) -> np.ndarray:
        seen = np.diff(turns.total(turns.variance, self._times)) + 1e-12
        drift = np.sqrt(noise.drift**2 * seen + BLIND_DRIFT**2 * self._blind)
        weights = np.zeros((len(drift), 11))
        weights[:, :2] = 1 / (SKID * math.sqrt(TICK))
        weights[:, 2] = 1 / (self._acceleration * math.sqrt(TICK))
        weights[:, 3] = 1 / drift
        weights[:, 4:6] = 1 / (noise.wander * math.sqrt(2 * TICK / WANDER_TIME))
        weights[0, 6:8] = 1 / noise.wander
        weights[self._stands, 8] = 1 / CREEP
        weights[self._ticks, 9:] = 1 / noise.scatter
        return weights


def _solve(slopes: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The change of state, the weighted errors left, and the normal matrix's Cholesky factor."""
    slopes, errors = slopes * weights[..., None], errors * weights
    blocks, pulls = slopes.mT @ slopes, np.vecmat(errors, slopes)
    count, size = len(slopes) + 1, 2 * UNKNOWNS
    strips = np.zeros((count - 1, size, size))
    strips[:, COLUMNS, size - 1 + ROWS - COLUMNS] = blocks[:, ROWS, COLUMNS]
    band, pull = np.zeros((count, UNKNOWNS, size)), np.zeros((count, UNKNOWNS))
    band[:-1], pull[:-1] = strips[:, :UNKNOWNS], pulls[:, :UNKNOWNS]
    band[1:] += strips[:, UNKNOWNS:]
    pull[1:] += pulls[:, UNKNOWNS:]
    band[:, :, -1] += 1e-5  # A car that never moves has no heading.
    factor = cholesky_banded(band.reshape(-1, size).T, check_finite=False)
    change = -cho_solve_banded((factor, False), pull.ravel(), check_finite=False).reshape(count, -1)
    return change, errors + np.matvec(slopes, np.hstack([change[:-1], change[1:]])), factor


def _complex(state: np.ndarray, column: int) -> np.ndarray:
    return state[:, column] + 1j * state[:, column + 1]


def _parts(values: np.ndarray) -> np.ndarray:
    return values.view(float).reshape(-1, 2)


def _smooth(values: np.ndarray, seconds: float) -> np.ndarray:
    return gaussian_filter1d(values, seconds / TICK)
