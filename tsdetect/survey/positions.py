"""Put the signs of a video or a camera on the map."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.geo.clip import Placement
from tsdetect.geo.clock import earlier_chapters, read_header
from tsdetect.geo.exiftool import find_exiftool
from tsdetect.geo.sources import logs_beside, read_video_log
from tsdetect.geo.spanning import LEAST_RATE, rate_of_fixes
from tsdetect.geo.timing import Timing, decide
from tsdetect.placing.drives import Drive, Spot, place_tracks
from tsdetect.survey.stored import Survey
from tsdetect.survey.tracks import find_riders, put, tracks_of
from tsdetect.tracking.flow import STEP
from tsdetect.video.lapse import MOST_FACTOR, TimeLapse, find_time_lapse


def time_lapse_of(video: Path, stream: int | None = None) -> TimeLapse:
    """A rate to track signs by, before the frames are read."""
    status = video.stat()
    return _time_lapse(video, stream, (video.absolute(), status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4)  # A run asks its first clip while the kernels load.
def _time_lapse(video: Path, stream: int | None, _identity: object) -> TimeLapse:
    lapse = find_time_lapse(video, stream)
    with suppress(TsdetectError):  # `locate` tells of it.
        rate = rate_of_fixes(read_video_log(video).fixes, read_header(video).duration)
        if lapse.witness != "tags" and rate and LEAST_RATE <= rate <= MOST_FACTOR:
            return TimeLapse(round(rate, 2), "gps")
    return lapse


def position_inputs(video: Path, gpx: Path | None) -> tuple[list[Path], str]:
    """The other files that `locate` reads, and a text that changes when ExifTool does."""
    files = [*logs_beside(video), *([gpx] if gpx else []), *earlier_chapters(video)[0]]
    program = find_exiftool()
    return files, f"{program} {Path(program).stat().st_mtime_ns}" if program else ""


def locate(
    survey: Survey,
    video: Path,
    gpx: Path | None = None,
    offset: float | None = None,
    others: Mapping[Path, Timing] = frozendict(),
) -> list[str]:
    """Fill in positions, route and timing, and return what the user should be told.

    `offset` is the seconds to add to the camera's clock. `others` are the verdicts on other clips.
    """
    survey.timing, placed, notes = decide(
        video,
        seen_until=survey.end,
        lapse=survey.lapse,
        steps=survey.egomotion,
        gpx=gpx,
        offset=offset,
        others=others,
    )
    survey.recorded = survey.timing.clock
    return notes + [f"{video.name}: {note}" for note in place_signs(survey, placed)]


def place_signs(survey: Survey, placed: Placement | None) -> list[str]:
    """Fill in the positions and route of a video or a camera, and return notes for the user.

    What travels with the traffic goes from `signs` to `riders`, with or without a route.
    """
    signs = sorted(survey.signs + survey.riders, key=lambda sign: sign.track or 0)
    tracks = tracks_of(survey.footage, signs)
    riding = find_riders(survey, tracks, placed)
    standing = [i for i, track in enumerate(tracks) if len(track.times) and i not in riding]
    spots: dict[int, Spot | None] = {}
    survey.route = []
    if placed:
        start, rate = placed.start, placed.lapse.factor
        steps = np.frombuffer(survey.footage.flow, STEP).copy()
        steps["began"], steps["ended"] = (start + rate * steps[end] for end in ("began", "ended"))
        timed = [tracks[i]._replace(times=start + rate * tracks[i].times) for i in standing]
        found, cameras = place_tracks(Drive(placed.route, timed, steps))
        spots = dict(zip(standing, found, strict=True))
        survey.looks_back = any(camera.looks_back for camera in cameras)
        survey.route = placed.route.stretches(*map(placed.time_of, (survey.start, survey.end)))
    survey.signs, survey.riders = [], []
    for index, sign in enumerate(signs):
        time, spot = placed.time_of(sign.last_time or 0.0) if placed else 0.0, spots.get(index)
        put(sign, placed.route.at(time) if placed else None, spot)
        sign.seen = time if placed and placed.is_dated else None
        rides = index in riding or (spot and spot.rides)
        (survey.riders if rides else survey.signs).append(sign)
    if placed and (unplaced := sum(sign.latitude is None for sign in survey.signs)):
        return [
            f"{unplaced} of {len(survey.signs)} signs have no position, "
            "being outside the GPS track or in a gap of it"
        ]
    return []
