"""Timed positions, from a GPX file or from inside a video or photo."""

import functools
import json
import math
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tsdetect.errors import TsdetectError

METRES_PER_DEGREE = 111_195.0
LONGEST_GAP = 15.0  # seconds between fixes, beyond which the way between them is unknown
STANDING = 10.0  # metres: loggers pause while the car stands, which leaves no doubt where it is
FASTEST = 150.0  # metres a second; a step beyond it is a receiver's glitch
HEADING_BASE = 3.0  # metres of travel that give a direction rather than noise


class Fix(NamedTuple):
    latitude: float
    longitude: float
    heading: float | None


class Route:
    """Rows of time, latitude, longitude and segment number."""

    def __init__(self, points: Iterable[tuple[float, float, float, int]]) -> None:
        rows = np.array([p for p in points if _is_on_earth(p[1], p[2])], float).reshape(-1, 4)
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        self.times, self._latitudes = rows[:, 0].copy(), rows[:, 1].copy()
        self._longitudes = np.unwrap(rows[:, 2], period=360)
        east = np.diff(self._longitudes) * np.cos(np.radians(self._latitudes[1:]))
        metres = np.hypot(east, np.diff(self._latitudes)) * METRES_PER_DEGREE
        seconds = np.diff(self.times)
        # A new segment means that reception was lost, so less of a gap is bridged there.
        longest = np.where(np.diff(rows[:, 3]) == 0, LONGEST_GAP, LONGEST_GAP / 3)
        standing = (metres < STANDING) & (seconds < 300)
        self._joined = ((seconds <= longest) | standing) & (metres < FASTEST * seconds + STANDING)
        self._breaks = np.flatnonzero(~self._joined)

    def __len__(self) -> int:
        return len(self.times)

    def at(self, time: float) -> Fix | None:
        """The interpolated position; None outside the route and in its gaps."""
        if len(self) < 2 or not self.times[0] - 1e-3 <= time <= self.times[-1] + 1e-3:
            return None
        step = int(np.clip(np.searchsorted(self.times, time) - 1, 0, len(self) - 2))
        if not self._joined[step] and np.abs(self.times[step : step + 2] - time).min() > 1e-3:
            return None
        latitude = float(np.interp(time, self.times, self._latitudes))
        longitude = float(np.interp(time, self.times, self._longitudes))
        return Fix(latitude, _wrapped(longitude), self._heading(step))

    def stretches(self, start: float, end: float) -> list[list[tuple[float, float]]]:
        """The unbroken lines travelled between two times."""
        low = max(int(np.searchsorted(self.times, start, "right")) - 1, 0)
        high = min(int(np.searchsorted(self.times, end)) + 1, len(self))
        points = np.arange(low, high)
        return [
            [(float(self._latitudes[i]), _wrapped(float(self._longitudes[i]))) for i in line]
            for line in np.split(points, np.flatnonzero(~self._joined[points[:-1]]) + 1)
            if len(line) > 1
        ]

    def _heading(self, step: int) -> float | None:
        """The bearing of this step; for a slow or standing car, of the way it came."""
        breaks = self._breaks[self._breaks <= step]
        before = slice(breaks[-1] + 1 if len(breaks) else 0, step + 1)
        latitude, longitude = self._latitudes[step + 1], self._longitudes[step + 1]
        north = latitude - self._latitudes[before]
        east = (longitude - self._longitudes[before]) * math.cos(math.radians(latitude))
        far = np.flatnonzero(np.hypot(east, north) * METRES_PER_DEGREE >= HEADING_BASE)
        return math.degrees(math.atan2(east[far[-1]], north[far[-1]])) % 360 if len(far) else None


def _wrapped(longitude: float) -> float:
    return math.remainder(longitude, 360)


def _is_on_earth(latitude: object, longitude: object) -> bool:
    """Receivers without a fix write zeros."""
    if not (isinstance(latitude, int | float) and isinstance(longitude, int | float)):
        return False
    return abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude, longitude) != (0, 0)


def posix_time(moment: datetime) -> float:
    """A time without a zone is UTC, as GPX and MP4 define it."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def read_gpx(path: Path) -> Route:
    try:
        return _parse_gpx(path, path.stat().st_mtime_ns)
    except OSError as error:
        raise TsdetectError(f"{path}: {error.strerror}; give the path of a GPX file") from error


@functools.lru_cache(maxsize=1)
def _parse_gpx(path: Path, _modified: int) -> Route:
    """Cached, because one long track serves every clip of a card."""
    from xml.etree import ElementTree

    import gpxpy.gpx

    try:
        # gpxpy assumes UTF-8, whereas the XML parser obeys the file's own declaration.
        root = ElementTree.fromstring(path.read_bytes().strip(b" \t\r\n"))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.text = element.text and element.text.strip()
        gpx = gpxpy.parse(ElementTree.tostring(root, encoding="unicode"))
    except (ElementTree.ParseError, gpxpy.gpx.GPXException, ValueError, LookupError) as error:
        raise TsdetectError(f"{path} is not valid GPX ({error}): export it again") from error
    segments = [segment for track in gpx.tracks for segment in track.segments]
    route = Route(
        (posix_time(point.time), point.latitude, point.longitude, number)
        for number, segment in enumerate(segments)
        for point in segment.points
        if point.time and point.type_of_gpx_fix != "none"
    )
    if len(route) < 2:
        raise TsdetectError(f"{path} has no track points with times: export a recorded track")
    return route


def has_exiftool() -> bool:
    return shutil.which("exiftool") is not None


def _exiftool(video: Path, *options: str) -> list[dict[str, Any]]:
    # An absolute path cannot be taken for an option.
    command = ["exiftool", "-json", "-n", "-api", "LargeFileSupport=1", *options, video.absolute()]
    output = subprocess.run(list(map(str, command)), capture_output=True).stdout
    return json.loads(output.decode(errors="replace") or "[]")


def read_embedded(video: Path, recorded: float | None) -> tuple[Route, float | None]:
    """The video's own track on its timeline, and the satellites' time at its first frame."""
    tags = "Latitude", "Longitude", "DateTime", "MeasureMode", "Status"
    options = "-ee", "-G3", "-SampleTime", *(f"-GPS{tag}" for tag in tags)
    samples: dict[str, dict[str, Any]] = defaultdict(dict)
    for found in _exiftool(video, *options):
        for key, value in found.items():
            group, _, tag = key.partition(":")
            if group.startswith("Doc"):
                samples[group][tag] = value
    fixes = [
        (sample.get("SampleTime"), _satellite_time(sample), sample)
        for sample in samples.values()
        if _is_on_earth(sample.get("GPSLatitude"), sample.get("GPSLongitude"))
        and sample.get("GPSMeasureMode") != 0
        and sample.get("GPSStatus") != "V"
    ]
    starts = [utc - time for time, utc, _ in fixes if time is not None and utc is not None]
    clock = [utc for _, utc, _ in fixes if utc is not None]
    start = float(np.median(starts)) if starts else _start_of(clock, recorded)
    points = []
    for time, utc, sample in fixes:
        if time is None and utc is not None and start is not None:
            time = utc - start
        if time is not None:
            points.append((time, sample["GPSLatitude"], sample["GPSLongitude"], 0))
    return Route(points + _last_period(points)), start


def _last_period(points: list[tuple[float, float, float, int]]) -> list[tuple]:
    """A camera stamps each fix at the start of the second it covers: carry the last one through."""
    if len(points) < 2 or not 0 < points[-1][0] - points[-2][0] <= 1.1:
        return []
    time, latitude, longitude, _ = 2 * np.array(points[-1]) - points[-2]
    return [(time, latitude, _wrapped(longitude), 0)]


def _start_of(clock: list[float], recorded: float | None) -> float | None:
    """For fixes not tied to frames. The first may come late, as the receiver needs time to lock."""
    if not clock:
        return None
    # Time zones are whole quarters of an hour, so the remainder is the delay.
    delay = math.remainder(min(clock) - recorded, 900) if recorded is not None else 0.0
    return min(clock) - (delay if delay > LONGEST_GAP / 3 else 0.0)


def _satellite_time(sample: dict[str, Any]) -> float | None:
    try:
        return posix_time(datetime.fromisoformat(str(sample["GPSDateTime"]).replace(":", "-", 2)))
    except (KeyError, ValueError):
        return None


def read_exif(photo: Path) -> Fix | None:
    from PIL import ExifTags, Image

    tag = ExifTags.GPS
    try:
        with Image.open(photo) as image:
            gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        latitude = _degrees(gps[tag.GPSLatitude]) * {"N": 1, "S": -1}[gps[tag.GPSLatitudeRef]]
        longitude = _degrees(gps[tag.GPSLongitude]) * {"E": 1, "W": -1}[gps[tag.GPSLongitudeRef]]
        heading = float(gps.get(tag.GPSImgDirection, gps.get(tag.GPSTrack, math.nan)))
    except (OSError, KeyError, TypeError, ValueError, Image.DecompressionBombError):
        return None
    if gps.get(tag.GPSStatus) == "V" or not _is_on_earth(latitude, longitude):
        return None
    return Fix(latitude, longitude, heading % 360 if math.isfinite(heading) else None)


def _degrees(parts: tuple[float, ...]) -> float:
    return sum(float(part) / 60**index for index, part in enumerate(parts))
