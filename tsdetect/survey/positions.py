"""Give each sign the camera's position and heading at its last sighting."""

import re
from datetime import datetime, timedelta
from pathlib import Path

from tsdetect.errors import TsdetectError
from tsdetect.geo.gps import (
    Fix,
    Route,
    has_exiftool,
    posix_time,
    read_embedded,
    read_exif,
    read_gpx,
)
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

SAME_LENGTH = 3.0  # seconds by which a track made for a video may differ from it
NAME_TIME = re.compile(r"(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_T ]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)")


def find_gpx(video: Path) -> Path | None:
    names = (stem + suffix for stem in (video.stem, video.name) for suffix in (".gpx", ".GPX"))
    return next((path for name in names if (path := video.with_name(name)).is_file()), None)


def locate(survey: Survey, gpx: Path | None = None, offset: float | None = None) -> list[str]:
    """Fill in positions, route and recording time, and return what the user should be told.

    `offset` is the seconds to add to the video's clock to get the GPX track's.
    """
    if survey.stills:
        for sign in survey.signs:
            _place(sign, read_exif(Path(sign.image)) if sign.image else None)
        return ["Photos take their positions from EXIF, not from --gpx"] if gpx else []
    video = Path(survey.source)
    survey.route = []
    for sign in survey.signs:
        _place(sign, None)
    stamped, duration = _header_times(video)
    survey.recorded = stamped or _time_in_name(video)
    route, satellite_start = read_embedded(video, stamped) if has_exiftool() else (Route([]), None)
    start = 0.0
    notes: list[str] = []
    if gpx := gpx or find_gpx(video):
        try:
            track = read_gpx(gpx)
            # A name's time is local, so it is of use only once the user has given the offset.
            clock = satellite_start or (stamped if offset is None else survey.recorded)
            start, notes = _align(survey, duration or survey.end, clock, track, offset)
            route = track
        except TsdetectError as error:
            notes = [f"{video.name}: {error}"]
    if len(route) < 2:
        return notes
    survey.route = route.stretches(start + survey.start, start + survey.end)
    for sign in survey.signs:
        _place(sign, route.at(start + (sign.last_time or 0.0)))
    if unplaced := sum(sign.latitude is None for sign in survey.signs):
        notes.append(
            f"{video.name}: {unplaced} of {len(survey.signs)} signs have no position, "
            "being outside the GPS track or in a gap of it"
        )
    return notes


def _place(sign: Sign, fix: Fix | None) -> None:
    sign.latitude, sign.longitude, sign.heading = fix or (None, None, None)


def _align(
    survey: Survey, duration: float, clock: float | None, track: Route, offset: float | None
) -> tuple[float, list[str]]:
    """The track's time at the video's first frame."""
    first, last = float(track.times[0]), float(track.times[-1])
    notes = []
    if clock is None:
        if offset is None:
            if abs(last - first - duration) > SAME_LENGTH:
                raise TsdetectError(_no_clock(survey, duration, last - first))
            name = Path(survey.source).name
            notes = [f"{name} has no recording time; its GPX track is as long, so they start level"]
        clock = first
    start = clock + (offset or 0.0)
    early, late = first - (start + duration), start - last
    if max(early, late) < 0:
        return start, notes
    zone = round((first - clock) / 1800) * 1800
    # The whole hours (or half hours) nearest to starting together, if the video then fits.
    zones = [z for z in (zone, zone + 1800) if first - SAME_LENGTH <= clock + z <= last]
    zones = [z for z in zones if 0 < abs(z) <= 14 * 3600]
    advice = (
        f"if the camera's clock is on local time, try --gpx-offset {zones[0]}"
        if zones
        else f"if they began together, use --gpx-offset {first - clock:.0f}"
    )
    relation = (
        "ends {} before the GPX track starts"
        if early >= 0
        else "starts {} after the GPX track ends"
    )
    apart = timedelta(seconds=round(max(early, late)))
    raise TsdetectError(f"the video {relation.format(apart)}; {advice}")


def _no_clock(survey: Survey, duration: float, track_length: float) -> str:
    meaning = (
        "the seconds from the time in its name to UTC (-3600 for UTC+1)"
        if survey.recorded
        else "the seconds into the track at which it starts (0 if together)"
    )
    return (
        f"the video has no recording time, and lasts {duration:.0f} s against the GPX track's "
        f"{track_length:.0f} s; for positions, give --gpx-offset {meaning}"
    )


def _header_times(video: Path) -> tuple[float | None, float | None]:
    """When the recording began, and its length."""
    import av  # after OpenCV, whose window hangs otherwise

    try:
        with av.open(str(video.absolute())) as container:
            tags, length = container.metadata, container.duration
    except (av.FFmpegError, OSError):
        return None, None
    duration = length / av.time_base if length else None
    stamp = tags.get("com.apple.quicktime.creationdate") or tags.get("creation_time", "")
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None, duration
    return (posix_time(moment) if moment.year > 1970 else None), duration


def _time_in_name(video: Path) -> float | None:
    if not (found := NAME_TIME.search(video.stem)):
        return None
    try:
        return posix_time(datetime.strptime("".join(found.groups()), "%Y%m%d%H%M%S"))
    except ValueError:
        return None
