"""When each frame was taken: the one place where the witnesses are heard, in this order.

1. The clip's own fixes, in the file or in the camera's log beside it (`geo.spanning`).
2. A GPX file of the clip's name and length.
3. `--gpx-offset`, added to the camera's clock.
4. The camera's clock (`geo.clock`), as a neighbouring clip found it or in each zone that it may
   be set to, weighed against the picture's stops and turns (`geo.weighing`).
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.geo.clip import Clip, Placement, Undecided
from tsdetect.geo.clock import read_clock, read_header, takes_off
from tsdetect.geo.egomotion import Step
from tsdetect.geo.exiftool import find_exiftool
from tsdetect.geo.route import Route
from tsdetect.geo.sources import Log, logs_beside, read_log, read_track, read_video_log
from tsdetect.geo.spanning import place_on_own_fixes
from tsdetect.geo.weighing import place_on_track
from tsdetect.video.lapse import TimeLapse

# Witnesses that show how far off the camera's clock is: to the second, or to the hour.
EXACT, COARSE = ("fixes", "log", "picture"), ("zone",)
SAME_SETTING = 12 * 3600  # seconds for which a camera's clock is taken to stay as it was
SAME_ROAD = 100.0  # metres between two receivers in one car


class Timing(msgspec.Struct, frozen=True):
    """The frame at t seconds of the file was taken at the POSIX time `start + rate * t`.

    `clock` is what the camera's own clock read at t = 0.
    """

    start: float | None = None
    witness: str = "none"
    rate: float = 1.0
    rate_witness: str = "none"
    clock: float | None = None


def decide(
    video: Path,
    *,
    seen_until: float,
    lapse: TimeLapse,
    steps: Sequence[Step],
    gpx: Path | None,
    offset: float | None,
    others: Mapping[Path, Timing],
) -> tuple[Timing, Placement | None, list[str]]:
    """The verdict, the clip's place on a route if it has one, and what the user should be told."""
    header = read_header(video)
    clock = read_clock(video, header, lapse.factor)
    error = _neighbours_error(video, clock.start(lapse.factor), others) if clock else None
    clip = Clip(header.duration or seen_until, lapse, clock, steps, offset, error)
    notes: list[str] = []
    try:
        placement = _place(video, clip, gpx, notes)
    except TsdetectError as cause:
        placement = None
        notes.append(f"{video.name} has no positions: {cause}")
    lapse = placement.lapse if placement else lapse
    start = placement.start if placement and placement.is_dated else None
    witness = placement.witness if placement else "none"
    reading = clock.start(lapse.factor) if clock else None
    return Timing(start, witness, lapse.factor, lapse.witness, reading), placement, notes


def can_learn(video: Path, timing: Timing | None, others: Mapping[Path, Timing]) -> bool:
    """Whether the verdicts on other clips say something new about this one's clock."""
    if not timing or timing.clock is None or timing.witness in (*EXACT, "option"):
        return False
    if timing.witness in COARSE:
        others = {path: other for path, other in others.items() if other.witness in EXACT}
    error = _neighbours_error(video, timing.clock, others)
    return error is not None and (
        timing.start is None or abs(timing.clock + error - timing.start) > 0.5
    )


def _place(video: Path, clip: Clip, gpx: Path | None, notes: list[str]) -> Placement | None:
    beside: list[Log] = []
    for path in logs_beside(video):
        try:
            beside.append(read_log(path))
        except TsdetectError as error:
            notes.append(f"{video.name}: {error}")
    try:
        own = place_on_own_fixes(clip, read_video_log(video), "fixes")
    except Undecided:
        if not beside:
            raise
        own = None
    except TsdetectError as error:
        own = None
        if not (gpx or beside):
            notes.append(str(error) if not find_exiftool() else f"{video.name}: {error}")
    for log in beside:
        own = own or (place_on_own_fixes(clip, log, "log") if log.by_camera else None)
    track = read_track(gpx) if gpx else next((log.route for log in beside if log.route.first), None)
    if own and track and _agree(own, track, clip.duration):
        return own._replace(route=track)
    if own and gpx:
        notes.append(f"{video.name} is placed by its own GPS, which {gpx.name} does not follow")
    if not (own or track) and beside:
        raise Undecided("the log beside it has no fixes with times")
    return own or (place_on_track(clip, track, is_own=not gpx) if track else None)


def _agree(own: Placement, track: Route, duration: float) -> bool:
    """Whether `track` follows the clip's own fixes, which some cameras date in local time."""
    times = own.start + np.linspace(0.05, 0.95, 19) * duration * own.lapse.factor
    pairs = [(ours, track.at(time)) for time in times if (ours := own.route.at(time))]
    return all(theirs and ours.metres_to(theirs) < SAME_ROAD for ours, theirs in pairs)


def _neighbours_error(video: Path, clock: float, others: Mapping[Path, Timing]) -> float | None:
    """Seconds to add to the clock, by the same camera's nearest clip that did not rely on it."""
    errors = [
        (other.witness in COARSE, abs(other.clock - clock), other.start - other.clock, path)
        for path, other in others.items()
        if other.witness in EXACT + COARSE and other.start and other.clock
        if abs(other.clock - clock) < SAME_SETTING
        if path != video and _camera(path) == _camera(video)
    ]
    if not errors:
        return None
    *_, error, path = min(errors)
    theirs, ours = (read_header(one).duration * others[path].rate for one in (path, video))
    return error + (theirs - ours) * takes_off(error, theirs)  # The camera stamps each clip's end.


def _camera(video: Path) -> tuple[Path, str, str]:
    """One camera's files share a folder and a pattern of digits; a letter may name the lens."""
    return video.parent, re.sub(r"\d", "0", re.sub(r"[A-Z]+$", "", video.stem)), video.suffix
