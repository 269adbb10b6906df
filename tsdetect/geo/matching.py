"""How well the picture's stops and turns fit a route, for each time at which a clip may start.

The clip is cut into windows. A window's cost is the negative log-likelihood of its turn, given the
route's (Student's t, 3 degrees), less that of the same turn on any road. So a cost below zero
speaks for a start and one above zero against it, and what is unknown on either side costs nothing.
"""

from collections.abc import Sequence

import numpy as np

from tsdetect.geo.egomotion import Step
from tsdetect.geo.route import Route

WINDOW = 3.0  # seconds
MOST_WINDOWS = 100
TICK = 0.25  # seconds
# In frame widths: fields of view from 110 to 60 degrees, and a rear camera that mirrors.
FOCAL_LENGTHS, LENS_COSTS = (0.35, 0.55, 0.85, -0.45), (0, 0, 0, 6.0)
TURN_NOISE, GAIN_NOISE = np.radians(4), 0.25
FIX_NOISE = 1.0  # metres between neighbouring fixes
TURNING_SHARE, USUAL_TURN = 0.2, np.radians(35)  # of windows, on any road
STILL, FLOWING = 0.002, 0.01  # frame widths a second
PARKED, DRIVING = 0.7, 3.0  # metres a second
# A picture may look still behind a lorry, but seldom flows in a parked car.
WORST_TURN, FLOWS_WHILE_PARKED, STILL_WHILE_DRIVING, BOTH_STAND = 4.0, 4.0, 0.5, -1.0
LEAST_FLOWING = 0.3  # share of windows, below which stillness may be the dashboard's


class Matcher:
    """`rate` is real seconds to a second of the file."""

    def __init__(self, steps: Sequence[Step], rate: float, route: Route) -> None:
        self._route = route
        began, ended, turn, flow = np.array(steps, float).reshape(-1, 4).T
        window = ((began + ended) / 2 * rate // WINDOW).astype(int)
        seconds, turns, flows = (
            np.bincount(window, values) for values in ((ended - began) * rate, turn, flow)
        )
        seen = np.flatnonzero(seconds > 0.7 * WINDOW)
        if (flowing := flows[seen] > FLOWING * seconds[seen]).sum() < LEAST_FLOWING * len(seen):
            seen = seen[flowing]
        seen = seen[:: len(seen) // MOST_WINDOWS + 1]
        self.windows = len(seen)
        self._times = (seen + 0.5) * WINDOW
        self._turns, self._flows = turns[seen] / seconds[seen] * WINDOW, flows[seen] / seconds[seen]

    def costs(self, starts: np.ndarray) -> np.ndarray:
        """Time and memory grow with the seconds from the first of `starts` to the last."""
        if not (self.windows and len(starts)):
            return np.zeros(len(starts))
        ticks = np.rint((starts - starts.min()) / TICK).astype(int)
        times = starts.min() + np.arange(ticks.max() + self._times[-1] / TICK + 2) * TICK
        turn, noise, speed = self._profile(times)
        total = np.zeros((len(FOCAL_LENGTHS), len(starts)), np.float32)
        for time, shift, flow in zip(self._times, self._turns, self._flows, strict=True):
            at = ticks + round(time / TICK)
            seen = (shift / np.array(FOCAL_LENGTHS, np.float32)[:, None]).astype(np.float32)
            straight, turning = _density(seen, TURN_NOISE), _density(seen, USUAL_TURN)
            anywhere = (1 - TURNING_SHARE) * straight + TURNING_SHARE * turning
            cost = np.minimum(np.log(anywhere / _density(seen - turn[at], noise[at])), WORST_TURN)
            parked, driving = speed[at] < PARKED, speed[at] > DRIVING
            if flow > FLOWING:
                cost[:, parked] = FLOWS_WHILE_PARKED
            elif flow < STILL:
                cost[:] = BOTH_STAND * parked + STILL_WHILE_DRIVING * driving
            total += np.nan_to_num(cost)
        # Errors last longer than a window, so many windows say less than their sum.
        total /= max(self.windows / 10, 1) ** 0.5
        return (total.T + LENS_COSTS).min(1)

    def _profile(self, times: np.ndarray) -> list[np.ndarray]:
        """The route's turn, that turn's noise, and the speed, in the window around each time."""
        half = WINDOW / 2
        a, b, c, d = (
            self._route.metres(times + t) for t in (-half - 1, 1 - half, half - 1, half + 1)
        )
        before, after = b - a, d - c
        base = np.minimum(np.abs(before), np.abs(after))
        # A crawling car's heading is lost in the receiver's noise.
        turn = np.where(base > 2 * DRIVING, np.angle(after * before.conj()), np.nan)
        unsure = FIX_NOISE / np.maximum(base, FIX_NOISE)
        noise = np.sqrt(TURN_NOISE**2 + unsure**2 + (GAIN_NOISE * turn) ** 2)
        speed = np.abs(c + d - a - b) / 2 / WINDOW
        return [values.astype(np.float32) for values in (turn, noise, speed)]


def _density(error: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    return 1 / (1 + (error / scale) ** 2 / 3) ** 2 / scale
