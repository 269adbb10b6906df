"""Place the signs of one recording on a route, a few minutes at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tsdetect.geo.places import keeps_left
from tsdetect.geo.route import HEADING_BASE, LONGEST_GAP, Position, Route
from tsdetect.placing.bearings import UNUSUAL, USUAL, SignFitter, Track
from tsdetect.placing.calibration import SPREADS, Calibrator
from tsdetect.placing.camera import Camera
from tsdetect.placing.sites import Side, find_sites
from tsdetect.placing.turning import PictureTurns

SECTION = 300.0  # seconds with one calibration, so that memory stays flat
MARGIN = 60.0  # seconds around a section's signs
LONGEST_STEP = 1.0  # seconds, beyond which corners are followed to the wrong places
BEYOND = 20.0  # seconds of fixes that are used before and after the recording


class Spot(NamedTuple):
    """Where a sign stands. Without a direction of travel, that is only near the camera."""

    latitude: float
    longitude: float
    accuracy: float
    facing: float | None = None
    side: Side | None = None
    rides: bool = False


class Drive(NamedTuple):
    """Times are the route's. `steps` are `flow.STEP`s, and `spreads` is how far off `usual` is."""

    route: Route
    tracks: Sequence[Track]
    steps: np.ndarray
    usual: Camera = Camera()
    spreads: np.ndarray = SPREADS
    picture: type[PictureTurns] = PictureTurns


def place_tracks(drive: Drive) -> tuple[list[Spot | None], list[Camera]]:
    """Each track's spot, if it was last seen on the route, and each section's camera."""
    spots: list[Spot | None] = [None] * len(drive.tracks)
    cameras = []
    for indices, times, fixes in _sections(drive):
        tracks = [_between(drive.tracks[index], times[0], times[-1]) for index in indices]
        anchors = [drive.route.at(track.times[-1]) for track in tracks]
        assert all(anchors)
        if np.abs(fixes - fixes[0]).max() < 2 * HEADING_BASE:
            for index, track, anchor in zip(indices, tracks, anchors, strict=True):
                spots[index] = anchor and beside(anchor._replace(heading=None), track, drive.usual)
            continue
        began, ended = drive.steps["began"], drive.steps["ended"]
        steps = drive.steps[(began >= times[0]) & (ended <= times[-1])]
        picture = drive.picture(steps[steps["ended"] - steps["began"] <= LONGEST_STEP])
        calibrator = Calibrator(times, fixes, picture, SignFitter(tracks), *drive[3:5])
        found = calibrator.run(keeps_left(*drive.route.near(times[0])))
        cameras.append(found.camera)
        sites = find_sites(calibrator, found)
        for index, track, anchor, site in zip(indices, tracks, anchors, sites, strict=True):
            offset = site.place - np.interp(track.times[-1], times, fixes)
            if anchor:
                latitude, longitude = anchor.moved(complex(offset))
                spots[index] = Spot(latitude, longitude, *site[1:])
    return spots, cameras


def beside(position: Position, track: Track, camera: Camera) -> Spot:
    """From the last box alone, by the sign's usual size. `position.heading` is the camera's."""
    left, top, right, bottom = track.boxes[-1]
    x = (left + right) / 2
    bearings, rises = camera.sights(np.array([x, x]), np.array([top, bottom]))
    height, spread = UNUSUAL.get(track.family, USUAL)
    distance = height / max(rises[0] - rises[1], 1e-3)
    doubt = math.expm1(1.3 * math.hypot(spread, 0.3))
    if position.heading is None:
        return Spot(*position[:2], 5 + distance * (1 + doubt))
    offset = distance * np.exp(1j * (math.radians(position.heading) + bearings[0]))
    side: Side = "right" if x > 0 else "left"
    facing = (position.heading + 180) % 360
    return Spot(*position.moved(complex(offset)), 5 + distance * doubt, facing, side)


def _sections(drive: Drive) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
    """The tracks that end in each section, and the times and metres of its fixes."""
    if not drive.tracks:
        return
    lasts = np.array([track.times[-1] for track in drive.tracks])
    first = min([*(track.times[0] for track in drive.tracks), *drive.steps["began"][:1]])
    last = max([lasts.max(), *drive.steps["ended"][-1:]])
    for times, fixes in drive.route.unbroken(first - BEYOND, last + BEYOND):
        # A logger may pause while the car stands.
        pauses = np.flatnonzero(np.diff(times) > LONGEST_GAP)
        filled = np.sort(
            np.concatenate([times, *(np.arange(*times[i : i + 2])[1:] for i in pauses)])
        )
        times, fixes = filled, np.interp(filled, times, fixes)
        inside = np.flatnonzero((lasts >= times[0]) & (lasts <= times[-1]))
        if not len(inside):
            continue
        span = np.ptp(lasts[inside]) + 1
        parts = (lasts[inside] - lasts[inside].min()) // (span / math.ceil(span / SECTION))
        for part in np.unique(parts):
            ours = inside[parts == part]
            low, high = np.searchsorted(
                times, [lasts[ours].min() - MARGIN, lasts[ours].max() + MARGIN]
            )
            near = slice(max(low - 1, 0), high + 1)
            yield ours.tolist(), times[near], fixes[near] - fixes[near][0]


def _between(track: Track, start: float, end: float) -> Track:
    kept = (track.times >= start) & (track.times <= end)
    return Track(track.family, *(part[kept] for part in track[1:]))
