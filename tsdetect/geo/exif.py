"""A photo's position, from its EXIF tags."""

import math
from pathlib import Path

lazy from PIL import ExifTags, Image

from tsdetect.geo.route import Fix, Position


def read_exif(photo: Path) -> Position | None:
    tag = ExifTags.GPS
    try:
        with Image.open(photo) as image:
            gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        latitude = _degrees(gps[tag.GPSLatitude]) * {"N": 1, "S": -1}[gps[tag.GPSLatitudeRef]]
        longitude = _degrees(gps[tag.GPSLongitude]) * {"E": 1, "W": -1}[gps[tag.GPSLongitudeRef]]
        heading = float(gps.get(tag.GPSImgDirection, gps.get(tag.GPSTrack, math.nan)))
    except OSError, KeyError, TypeError, ValueError, Image.DecompressionBombError:
        return None
    if gps.get(tag.GPSStatus) == "V" or not Fix(math.nan, latitude, longitude).is_valid:
        return None
    return Position(latitude, longitude, heading % 360 if math.isfinite(heading) else None)


def _degrees(parts: tuple[float, ...]) -> float:
    return sum(float(part) / 60**index for index, part in enumerate(parts))
