"""From a calibrated drive to each sign's place, with its accuracy, side and facing."""

import math
from typing import Literal, NamedTuple

import numpy as np

from tsdetect.placing.bearings import (
    LOG_DISTANCE,
    LOG_HEIGHT,
    RISE,
    USUAL,
    SignFitter,
    Views,
    offsets,
)
from tsdetect.placing.calibration import Calibration, Calibrator
from tsdetect.placing.fitting import turned
from tsdetect.placing.path import SPEED, TICK

type Side = Literal["left", "right", "overhead"]

DRAWS, NUDGE = 40, 0.01
# Standard deviations of what no fit can see: metres, and a share of the distance.
LEAST_ERROR, DISTANCE_ERROR = 0.1, 0.02
CAMERA_HEIGHT = 1.4  # metres
CLEARANCE, CARRIAGEWAY = 4.3, 12.0  # metres: the lowest edge over a road, and how far to its side
# Metres of height that no round, three- or eight-sided sign has, unless it is on a vehicle.
TOO_SMALL, LARGE, TOO_LARGE = 0.24, 1.5, 3.0
SURE_DISTANCE = 0.15  # the standard deviation of its log
MOST_BEND = math.radians(25)  # of the road, between a sign's nearest view and its foot
# Most signs face along the road; the others face anywhere.
SKEWS = np.radians(np.arange(-80, 81, 2.0))
SKEW_ODDS = np.exp(-((SKEWS / 0.15) ** 2) / 2) + 0.02 * np.exp(-((SKEWS / 0.9) ** 2) / 2)
SHAPE_NOISE, SHAPE_VIEWS = 0.1, 10  # of a box's log aspect, and the views that err independently


class Site(NamedTuple):
    """`place` is in the path's metres, and `facing` in degrees."""

    place: complex
    accuracy: float
    facing: float
    side: Side
    rides: bool


def find_sites(calibrator: Calibrator, found: Calibration) -> list[Site]:
    signs, camera, path, fit = calibrator.signs, found.camera, found.path, found.signs
    views = signs.views(camera, path)
    state, covariance = fit.state.copy(), fit.covariance[:, :2, :2].copy()
    # Boxes that fit worse than they should are less sure than they seem.
    misfit = (fit.errors**2).sum(1) / (3 * signs.is_view.sum(1)).clip(4)
    covariance *= misfit.clip(1)[:, None, None]
    draws = calibrator.paths.doubts(camera, path.turns, DRAWS)
    shifts = [signs.fit(camera, path._replace(state=path.state + NUDGE * one)) for one in draws]
    doubts = (np.array([one.places for one in shifts]) - fit.places) / NUDGE / math.sqrt(DRAWS)
    doubts = np.vstack([doubts, found.doubts]) / offsets(state)
    parts = np.stack([doubts.imag.T, doubts.real.T], axis=1)
    covariance += parts @ parts.mT
    is_odd, rides = _odd_ones(signs, state, covariance)
    by_size = signs.by_size(camera._replace(log_size=0.0), views)
    state[is_odd] = by_size[is_odd]
    covariance[is_odd] = np.diag([0.1, 0.5]) ** 2
    distances = np.exp(state[:, LOG_DISTANCE])
    spreads = np.linalg.eigvalsh(covariance * distances[:, None, None] ** 2).clip(0)
    spreads += (LEAST_ERROR**2 + (DISTANCE_ERROR * distances) ** 2)[:, None]
    places = views.places[:, 0] + offsets(state)
    heights = CAMERA_HEIGHT + state[:, RISE] * distances - np.exp(state[:, LOG_HEIGHT]) / 2
    sites = []
    for index, place in enumerate(places.tolist()):
        road, right = _road_at(found, place, signs.times[index, 0], distances[index])
        accuracy = radius(*spreads[index])
        if found.may_be_mirrored:
            accuracy = math.hypot(accuracy, 2 * right)
        side: Side = "right" if right > 0 else "left"
        if heights[index] > CLEARANCE and abs(right) < CARRIAGEWAY:
            side = "overhead"
        look = road + math.pi * (math.cos(views.bearings[index, 0] - road) < 0)
        look += _skew(signs, views, index, look)
        sites.append(Site(place, accuracy, math.degrees(look + math.pi) % 360, side, rides[index]))
    return sites


def radius(narrow: float, wide: float) -> float:
    """The circle that holds nine tenths of a Gaussian with these variances, to 1%."""
    return math.sqrt(2.706 * wide + narrow + 0.9 * narrow * narrow / wide)


def _odd_ones(
    signs: SignFitter, state: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, list[bool]]:
    """Which signs cannot be where their bearings meet, and which of those are on vehicles.

    A sticker that is slowly overtaken seems huge, far and sunk in the road. One that is parked or
    comes the other way is tiny. But if most signs are odd, the fault lies with the track.
    """
    has_shape = signs.size_spread <= USUAL[1]
    size = np.exp(state[:, LOG_HEIGHT])
    rise = state[:, RISE] * np.exp(state[:, LOG_DISTANCE])
    is_huge = (size > TOO_LARGE) | ((size > LARGE) & (rise < -CAMERA_HEIGHT - 0.5))
    is_tiny = (size < TOO_SMALL) & (rise < 0.3)
    is_odd = has_shape & (is_huge | is_tiny)
    is_sure = covariance[:, LOG_DISTANCE, LOG_DISTANCE] < (SURE_DISTANCE * (1 + is_huge)) ** 2
    is_sound = (has_shape & is_sure & (size > 0.4) & (size < LARGE)).sum() >= max(
        is_odd.sum() / 2, 2
    )
    oversize = np.abs(state[:, LOG_HEIGHT] - signs.log_usual) / signs.size_spread
    return is_odd | (oversize > 5), (is_odd & is_sure & is_sound).tolist()


def _road_at(found: Calibration, place: complex, time: float, reach: float) -> tuple[float, float]:
    """The heading where the car passes a sign, and the sign's metres to the right there."""
    path = found.path
    along = np.cumsum(np.abs(path.state[:, SPEED])) * TICK
    times = path.times[np.abs(along - np.interp(time, path.times, along)) <= reach + 2]
    places, headings = path.at(np.append(time, times))
    foot = np.abs(places - place).argmin()
    right = ((place - places[foot]) * np.exp(-1j * headings[foot])).imag
    return headings[0] + np.clip(headings[foot] - headings[0], -MOST_BEND, MOST_BEND), right


def _skew(signs: SignFitter, views: Views, index: int, look: float) -> float:
    """How far the sign is turned from `look`. Seen at an angle, it narrows by the cosine."""
    seen = signs.is_view[index]
    if not seen.any():
        return 0.0
    slant = np.cos(turned(views.bearings[index, seen] - look - SKEWS[:, None])).clip(0.05)
    aspects = np.log(views.wides[index, seen] / views.talls[index, seen] / slant)
    usual = 0.12 if signs.size_spread[index] <= USUAL[1] else 1.0
    misfit = aspects.var(1) * min(seen.sum(), SHAPE_VIEWS) / SHAPE_NOISE**2
    misfit += (aspects.mean(1) / usual) ** 2
    odds = SKEW_ODDS * np.exp((misfit.min() - misfit) / 2)
    return float(SKEWS[np.searchsorted(np.cumsum(odds), odds.sum() / 2)])
