"""Whether a survey's cameras came by a place, looking the way that shows a sign there."""

from collections.abc import Iterable, Sequence

import numpy as np
lazy from scipy.spatial import KDTree

from tsdetect.geo.places import keeps_left
from tsdetect.survey.pairing import in_space
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

STEP = 4.0  # metres between the points of a route
APPROACH = 15.0  # metres of road over which a sign must have been in view
BASE = 3  # steps each way that give a direction rather than GPS noise
SAME_ROAD = 13.0  # metres across: three lanes, or three times the GPS noise between two passes
SAME_WAY = np.cos(np.radians(45))
LAST_SEEN = 10.0  # metres in front of a sign at which it leaves the picture


class Coverage:
    def __init__(self, surveys: Iterable[Survey]) -> None:
        views = [_views(line, one.looks_back) for one in surveys for line in one.route]
        self._at, self._looking = np.concatenate([np.empty((2, 0, 3)), *views], axis=1)
        self._tree = KDTree(self._at)

    def shows(self, sign: Sign, road: float | None = None) -> bool:
        """`road` is the bearing of the road that a sign with no facing is mapped on."""
        if sign.latitude is None or sign.longitude is None:
            return False
        place = sign.latitude, sign.longitude
        north, east, heading = sign.camera_latitude, sign.camera_longitude, sign.heading
        if north is not None and east is not None and heading is not None:
            is_rear = sign.facing is not None and np.cos(np.radians(sign.facing - heading)) > 0.7
            return self._came((north, east), heading + 180 * is_rear, 0.0)
        if sign.facing is not None:
            return self._came(place, sign.facing + 180, LAST_SEEN)
        if road is not None:
            return self._came(place, road, LAST_SEEN) and self._came(place, road + 180, LAST_SEEN)
        # With nothing else to go by, a sign is for the traffic on whose kerb it stands.
        _, rightward = self._abreast(in_space(*place))
        return bool(np.any(rightward * (-1 if keeps_left(*place) else 1) > -1))

    def _came(self, place: tuple[float, float], bearing: float, before: float) -> bool:
        at = in_space(*place)
        east = np.array([-np.sin(np.radians(place[1])), np.cos(np.radians(place[1])), 0])
        north = np.cross(_unit(at), east)
        looking = np.cos(np.radians(bearing)) * north + np.sin(np.radians(bearing)) * east
        directions, _ = self._abreast(at - before * looking)
        return bool(np.any(directions @ looking > SAME_WAY))

    def _abreast(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which way each camera looked as it drew level with `at`, and how far right that lay."""
        near = self._tree.query_ball_point(at, SAME_ROAD)
        offsets, looking = at - self._at[near], self._looking[near]
        is_level = np.abs(np.sum(offsets * looking, axis=1)) <= STEP
        return looking[is_level], (np.cross(offsets, looking) @ _unit(at))[is_level]


def _views(line: Sequence[tuple[float, float]], looks_back: bool) -> np.ndarray:
    """Points along a route and the camera's direction at each, without the first approach."""
    points = in_space(*np.transpose(line[::-1] if looks_back else line))
    # A standing car's fixes wander, which is no travel.
    kept = [points[0]]
    for point in points:
        if np.linalg.norm(point - kept[-1]) >= STEP:
            kept.append(point)
    steps = np.linalg.norm(np.diff(kept, axis=0), axis=1)
    driven = np.cumulative_sum(steps, include_initial=True)
    along = np.arange(APPROACH, driven[-1], STEP)
    at, behind, ahead = (
        np.transpose([np.interp(along + shift, driven, axis) for axis in np.transpose(kept)])
        for shift in (0, -BASE * STEP, BASE * STEP)
    )
    return np.stack([at, _unit(ahead - behind)])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
