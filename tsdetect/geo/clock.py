"""What the camera's clock read when a clip began: from its header, its name and its chapters."""

import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

lazy import av  # after OpenCV, whose window hangs otherwise

from tsdetect.errors import TsdetectError
from tsdetect.geo.route import posix_time
from tsdetect.tracking.scene import CONTINUES, likeness, thumbnail
from tsdetect.video.demuxer import UNDECODED
from tsdetect.video.reader import VideoReader

NAME_TIME = re.compile(r"(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_T ]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)")
GOPRO_CHAPTER = re.compile(r"(G[HXSP])(\d\d)(\d{4})", re.IGNORECASE)
LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")
ZONE_STEP = 900  # seconds; every time zone is a multiple of it
SAME_MOMENT = 8.0  # seconds between a camera's naming a file and its stamping the header


class Header(NamedTuple):
    """`stamp` is NaN if there is none."""

    stamp: float = math.nan
    duration: float = 0.0
    has_zone: bool = False
    is_android: bool = False


@dataclass(frozen=True)
class Clock:
    """The camera read `stamp` at `stamp_time` seconds into the file, which may be before it."""

    stamp: float
    witness: str
    stamp_time: float = 0.0
    is_utc: bool = False  # shown to be, not merely claimed
    is_sure: bool = True  # of `stamp_time`
    is_local: bool = False  # as names are
    may_be_end: bool = False
    in_name: float | None = None  # a time in the name that the header contradicts

    def start(self, rate: float) -> float:
        return self.stamp - self.stamp_time * rate


def read_header(video: Path) -> Header:
    try:
        return _read_header(video.absolute(), video.stat().st_mtime_ns)
    except OSError:
        return Header()


@cache  # Each chapter asks about all those before it.
def _read_header(video: Path, _modified: int) -> Header:
    try:
        with av.open(str(video), options=UNDECODED) as container:
            tags, duration = container.metadata, (container.duration or 0) / av.time_base
    except av.FFmpegError, OSError, ValueError:
        return Header()
    zoned = tags.get("com.apple.quicktime.creationdate", "")
    # FFmpeg joins the values of a tag that a file holds twice.
    stamp = posix_time(zoned or tags.get("creation_time", "").partition(";")[0])
    return Header(stamp, duration, bool(zoned), "com.android.version" in tags)


def read_clock(video: Path, header: Header, rate: float) -> Clock | None:
    stamp, named = _stamp(video), _time_in_name(video)
    if math.isnan(stamp):
        return None
    chapters, complete = earlier_chapters(video)
    witness = "name" if math.isnan(header.stamp) else "header"
    if chapters or not complete or witness == "name":
        before = sum(read_header(chapter).duration for chapter in chapters)
        return Clock(
            stamp,
            "chapters" if chapters else witness,
            -before,
            header.has_zone,
            complete,
            is_local=witness == "name",
        )
    # A name is given as recording begins, in local time. A header that differs from it by a
    # zone comes from a camera that knows its zone; by the clip's length, from the clip's end.
    misfits = {
        late: abs(math.remainder(header.stamp - late - named, 1800))
        for late in (0.0, header.duration * rate)
    }
    late = min(misfits, key=lambda late: misfits[late])
    zone = abs(header.stamp - late - named)
    if misfits[late] <= SAME_MOMENT and zone < 15 * 3600:
        witness = "name" if late else "header"
        return Clock(header.stamp, witness, late / rate, header.has_zone or zone > 900)
    return Clock(
        header.stamp,
        "header",
        header.duration if header.is_android else 0.0,  # Android stamps the end, in UTC.
        is_utc=header.has_zone or header.is_android,
        may_be_end=not (header.has_zone or header.is_android),
        in_name=None if math.isnan(named) else named,
    )


def takes_off(correction: float, length: float) -> bool:
    """Whether a clock's correction is a time zone less a clip's length."""
    misfit, as_zone = (abs(math.remainder(correction + late, ZONE_STEP)) for late in (length, 0))
    return misfit < min(1.5, as_zone)


def earlier_chapters(video: Path) -> tuple[list[Path], bool]:
    """The files before this one that share its time, and whether those are surely all."""
    chapters: list[Path] = []
    while previous := _previous_name(video):
        is_gopro = bool(GOPRO_CHAPTER.fullmatch(video.stem))
        if not previous.is_file():
            return chapters, not is_gopro
        # Numbered files with one time may also be two cameras that started together.
        follows = _stamp(previous) == _stamp(video) and (
            is_gopro or _follows(previous, video, video.stat().st_mtime_ns)
        )
        if not follows:
            return chapters, follows is not None
        chapters.append(video := previous)
    return chapters, True


def _stamp(video: Path) -> float:
    stamp = read_header(video).stamp
    return _time_in_name(video) if math.isnan(stamp) else stamp


def _time_in_name(video: Path) -> float:
    found = NAME_TIME.search(video.stem)
    return posix_time("{}-{}-{}T{}:{}:{}".format(*found.groups())) if found else math.nan


def _previous_name(video: Path) -> Path | None:
    if gopro := GOPRO_CHAPTER.fullmatch(video.stem):
        prefix, chapter, recording = gopro[1], int(gopro[2]), gopro[3]
        if chapter > 1:
            return video.with_stem(f"{prefix}{chapter - 1:02d}{recording}")
        first = {"GP": "GOPR", "gp": "gopr"}.get(prefix)
        return video.with_stem(first + recording) if first else None
    if (found := LAST_NUMBER.fullmatch(video.stem)) and (number := int(found[2])):
        widths = len(found[2]), 1
        names = [video.with_stem(f"{found[1]}{number - 1:0{n}d}{found[3]}") for n in widths]
        return next((name for name in names if name.is_file()), None)
    return None


@cache
def _follows(previous: Path, video: Path, _modified: int) -> bool | None:
    """Whether the picture goes on from one file to the next; None if it does not show."""
    try:
        with VideoReader(previous, start=max(read_header(previous).duration - 1.5, 0)) as frames:
            closing = [thumbnail(frame.image) for frame in frames][-1]
        with VideoReader(video) as frames:
            opening = thumbnail(next(iter(frames)).image)
    except TsdetectError, IndexError, StopIteration:
        return None
    alike = likeness(closing, opening)
    return None if alike is None else alike > CONTINUES
