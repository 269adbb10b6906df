"""The GPS sources of a video. Each reader yields `Fix`es, and each source becomes a `Log`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from tsdetect.errors import TsdetectError
from tsdetect.geo.exiftool import read_embedded
from tsdetect.geo.gpx import read_gpx
from tsdetect.geo.nmea import read_nmea
from tsdetect.geo.route import Fix, Route

SUFFIXES = ".gpx", ".GPX", ".nmea", ".NMEA", ".gps", ".GPS"
LARGEST_LOG = 500 * 10**6  # bytes: a month of fixes, day and night


@dataclass(frozen=True)
class Log:
    """`by_camera` is for the kinds that cameras write while they record one clip."""

    fixes: list[Fix]
    by_camera: bool

    @cached_property
    def route(self) -> Route:
        return Route(self.fixes)


def logs_beside(video: Path) -> list[Path]:
    names = (stem + suffix for suffix in SUFFIXES for stem in (video.stem, video.name))
    return [path for name in names if (path := video.with_name(name)).is_file()]


def read_log(path: Path) -> Log:
    """GPX or NMEA, whatever the file's name."""
    return _read(_parse_log, path)


def read_track(path: Path) -> Route:
    """A log that any clip may lie in, so its fixes need dates."""
    route = read_log(path).route
    if route.first == route.last:
        raise TsdetectError(f"{path} has no track points with times: export a recorded track")
    return route


def read_video_log(video: Path) -> Log:
    return _read(_parse_video, video)


def _read(parse: Callable[[Path, int, int], Log], path: Path) -> Log:
    try:
        status = path.stat()
        return parse(path.absolute(), status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise TsdetectError(f"{path}: {error.strerror}; name a GPX or NMEA file") from error


@lru_cache(maxsize=4)  # One long track serves every clip of a card.
def _parse_log(path: Path, size: int, _modified: int) -> Log:
    if size > LARGEST_LOG:
        raise TsdetectError(
            f"{path.name} is past the limit of {LARGEST_LOG // 10**6} MB for a GPS track: "
            "export just the days of the drive"
        )
    with path.open("rb") as file:
        data = file.read(LARGEST_LOG)
    for read in (read_gpx, read_nmea):
        if fixes := list(read(data)):
            return Log(fixes, by_camera=read is read_nmea)
    raise TsdetectError(
        f"{path.name} has no GPX track points or NMEA fixes: export a recorded track"
    )


@lru_cache(maxsize=16)  # A clip's rate is asked for before its frames, and its positions after.
def _parse_video(video: Path, _size: int, _modified: int) -> Log:
    return Log(list(read_embedded(video)), by_camera=True)
