"""Where and when a photo was taken, and with what lens, from its EXIF tags."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

lazy from PIL import ExifTags, Image

from tsdetect.geo.route import Fix, Position, posix_time

FULL_FRAME = math.hypot(36, 24)  # millimetres
UNREADABLE = KeyError, TypeError, ValueError, ZeroDivisionError


class Photo(NamedTuple):
    """NaN is unknown. `position.heading` is the camera's, and `focal` in the longer side's length.

    `clock` is the camera's own time, read as UTC unless it `has_zone`; `utc` is the satellites'.
    """

    position: Position | None = None
    clock: float = math.nan
    has_zone: bool = False
    utc: float = math.nan
    focal: float = math.nan
    aspect: float = 3 / 4  # height over width, upright
    camera: str = ""


def read_exif(photo: Path) -> Photo:
    tag = ExifTags.Base
    try:
        with Image.open(photo) as image:
            tags, size = image.getexif(), image.size
            gps, shot = (tags.get_ifd(part) for part in (ExifTags.IFD.GPSInfo, ExifTags.IFD.Exif))
    except (OSError, Image.DecompressionBombError, *UNREADABLE):
        return Photo()
    width, height = size[::-1] if tags.get(tag.Orientation) in (5, 6, 7, 8) else size
    stamp = _text(shot, tag.DateTimeOriginal).replace(":", "-", 2)
    if (fraction := _text(shot, tag.SubsecTimeOriginal)).isdigit():
        stamp += f".{fraction}"
    zoned = posix_time(stamp + zone) if (zone := _text(shot, tag.OffsetTimeOriginal)) else math.nan
    millimetres = shot.get(tag.FocalLengthIn35mmFilm)
    focal = millimetres / FULL_FRAME if isinstance(millimetres, int) and millimetres else math.nan
    return Photo(
        _position(gps),
        posix_time(stamp) if math.isnan(zoned) else zoned,
        not math.isnan(zoned),
        _satellite_time(gps),
        focal * math.hypot(*size) / max(size),
        height / width,
        _text(tags, tag.Model),
    )


def _position(gps: Mapping[int, Any]) -> Position | None:
    tag = ExifTags.GPS
    try:
        latitude = _sexagesimal(gps[tag.GPSLatitude]) * {"N": 1, "S": -1}[gps[tag.GPSLatitudeRef]]
        east = _sexagesimal(gps[tag.GPSLongitude]) * {"E": 1, "W": -1}[gps[tag.GPSLongitudeRef]]
        heading = float(gps.get(tag.GPSImgDirection, gps.get(tag.GPSTrack, math.nan)))
    except UNREADABLE:
        return None
    if gps.get(tag.GPSStatus) == "V" or not Fix(math.nan, latitude, east).is_valid:
        return None
    return Position(latitude, east, heading % 360 if math.isfinite(heading) else None)


def _satellite_time(gps: Mapping[int, Any]) -> float:
    try:
        day = posix_time(_text(gps, ExifTags.GPS.GPSDateStamp).replace(":", "-"))
        return day + 3600 * _sexagesimal(gps[ExifTags.GPS.GPSTimeStamp])
    except UNREADABLE:
        return math.nan


def _sexagesimal(parts: tuple[float, ...]) -> float:
    return sum(float(part) / 60**index for index, part in enumerate(parts))


def _text(tags: Mapping[int, Any], tag: int) -> str:
    return str(tags.get(tag, "")).strip("\0 ")
