"""Put the signs of photos on the map. In a sequence, the boxes of one sign share a `track`."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.geo.exif import Photo, read_exif
from tsdetect.geo.places import utc_offsets
from tsdetect.geo.route import Fix, Position, Route
from tsdetect.geo.sources import read_track
from tsdetect.geo.timing import SAME_ROAD
from tsdetect.placing.bearings import Track
from tsdetect.placing.calibration import SPREADS
from tsdetect.placing.camera import Camera
from tsdetect.placing.drives import Drive, beside, place_tracks
from tsdetect.placing.sequences import Shot, link
from tsdetect.survey.footage import SIGHTING
from tsdetect.survey.stored import Survey
from tsdetect.survey.tracks import as_track, put
from tsdetect.tracking.flow import STEP
from tsdetect.tracking.signs import Sign

LONGEST_STEP, LONGEST_PAUSE = 60.0, 300.0  # metres and seconds between photos of one sequence
# A walker's photos lie along a road as a driver's do, so all are placed as if taken at one pace.
PACE, LEAST_STEP = 10.0, 0.01  # metres a second, and seconds
EXIF_LENS_SPREAD = 0.1  # of the focal length's log


@dataclass
class _Still:
    """A photo, and each of its signs with its box. `time` is UTC, or NaN."""

    path: Path
    exif: Photo
    position: Position | None
    time: float
    signs: list[tuple[Sign, Track]]

    @property
    def camera(self) -> Camera:
        focal = self.exif.focal
        return Camera() if math.isnan(focal) else Camera(math.log(focal), bulge=0.0)


def locate_photos(survey: Survey, base: Path, gpx: Path | None, offset: float | None) -> list[str]:
    """As `positions.locate`, for stills, whose paths start at `base`."""
    stills, notes = _stills(survey, base, offset), []
    if gpx:
        try:
            notes = _take_from_track(stills, read_track(gpx), offset)
        except TsdetectError as error:
            notes = [str(error)]
    for still in stills:
        for sign, track in still.signs:
            put(
                sign, still.position, still.position and beside(still.position, track, still.camera)
            )
            sign.track, sign.seen = None, None if math.isnan(still.time) else still.time
    survey.route, numbers = [], itertools.count(1)
    for sequence in _sequences(stills):
        survey.looks_back = _place_sequence(sequence, numbers)
        survey.route.append([still.position[:2] for still in sequence if still.position])
    return notes


def _stills(survey: Survey, base: Path, offset: float | None) -> list[_Still]:
    shown = defaultdict(list)
    for seen in np.frombuffer(survey.footage.sightings, SIGHTING):
        sign = survey.signs[seen["sign"]]
        shown[Path(sign.image or "")].append((sign, seen["box"][None]))
    stills = []
    for name in survey.footage.photos:
        exif = read_exif(base / (path := Path(survey.source, json.loads(name))))
        time = exif.clock + (offset or 0)
        if not exif.has_zone and offset is None:
            # A clock without a zone is local.
            time = exif.utc
            if math.isnan(time) and exif.position and math.isfinite(exif.clock):
                time = exif.clock - utc_offsets(*exif.position[:2], exif.clock)[0]
        signs = [(s, as_track(s.family, np.zeros(1), box, exif.aspect)) for s, box in shown[path]]
        stills.append(_Still(path, exif, exif.position, time, signs))
    return stills


def _take_from_track(stills: list[_Still], track: Route, offset: float | None) -> list[str]:
    """A photo's own position stands if the track is elsewhere."""
    untimed = [s for s in stills if math.isnan(s.time) and math.isfinite(s.exif.clock)]
    local = -utc_offsets(*track.near(track.first), track.first)[0]
    counts = {
        shift: sum(track.at(still.exif.clock + shift) is not None for still in untimed)
        for shift in (local, 0.0)
    }
    fitting = [shift for shift, count in counts.items() if count > 0.5 * max(counts.values())]
    for still in untimed if len(fitting) == 1 else ():
        still.time = still.exif.clock + fitting[0]
    for still in stills:
        own, found = still.position, track.at(still.time)
        if found and not (own and own.metres_to(found) > SAME_ROAD):
            still.position = found._replace(heading=own.heading) if own else found
    if not (missing := [still for still in stills if not still.position]):
        return []
    if len(fitting) > 1:
        cause = f"give --gpx-offset {local:.0f} if the camera's clock is local, or 0 if it is UTC"
    elif all(math.isnan(still.exif.clock) for still in missing):
        cause = "their EXIF tags hold no time"
    else:
        cause = "they lie outside the track; give --gpx-offset the seconds to add to their clock"
    return [f"{len(missing)} of {len(stills)} photos have no position: {cause}"]


def _sequences(stills: list[_Still]) -> Iterator[list[_Still]]:
    """The runs of photos that one camera took near one another."""
    cameras = defaultdict(list)
    for still in stills:
        if still.position:
            cameras[still.path.parent, still.exif.camera, still.exif.aspect].append(still)
    for taken in cameras.values():
        taken.sort(key=lambda still: np.nan_to_num(still.exif.clock))
        pauses = np.diff([still.exif.clock for still in taken])
        cuts = np.flatnonzero((_steps(taken) > LONGEST_STEP) | (pauses > LONGEST_PAUSE)) + 1
        for low, high in itertools.pairwise([0, *cuts, len(taken)]):
            if high - low > 1:
                yield taken[low:high]


def _steps(stills: list[_Still]) -> np.ndarray:
    positions = [still.position for still in stills if still.position]
    return np.array([a.metres_to(b) for a, b in itertools.pairwise(positions)])


def _place_sequence(stills: list[_Still], numbers: Iterator[int]) -> bool:
    """Returns whether the camera looks back."""
    metres = np.cumulative_sum(_steps(stills), include_initial=True)
    times = metres / PACE + LEAST_STEP * np.arange(len(stills))
    seen = [(photo, *pair) for photo, still in enumerate(stills) for pair in still.signs]
    shots = [Shot(n, metres[n], sign.family, sign.name, track.boxes[0]) for n, sign, track in seen]
    camera, spreads = stills[0].camera, SPREADS.copy()
    chains = link(shots, camera.focal) if shots else []
    if len(chains) == len(shots):
        return False  # Nothing shows that the camera looks along the way.
    if math.isfinite(stills[0].exif.focal):
        spreads[0] = EXIF_LENS_SPREAD
    tracks = [
        Track(
            max((shots[i] for i in chain), key=lambda shot: shot.box[3] - shot.box[1]).family,
            times[[shots[i].photo for i in chain]],
            np.array([shots[i].box for i in chain]),
            np.concatenate([seen[i][2].is_cut_off for i in chain]),
        )
        for chain in chains
    ]
    route = Route(Fix(t, *s.position[:2]) for t, s in zip(times, stills, strict=True) if s.position)
    spots, cameras = place_tracks(Drive(route, tracks, np.zeros(0, STEP), camera, spreads))
    for chain, spot, number in zip(chains, spots, numbers, strict=False):
        for photo, sign, _ in (seen[index] for index in chain):
            sign.track = number
            if spot and spot.facing is not None:
                put(sign, route.at(times[photo]) or stills[photo].position, spot)
    return any(camera.looks_back for camera in cameras)
