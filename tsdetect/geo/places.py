"""What holds at a position: its time zone, and the unit of its speed limits. All offline."""

import cmath
import math
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

lazy import tzfpy

from tsdetect.geo.route import wrapped

MPH_COUNTRIES = {
    *("GB", "GG", "IM", "JE", "AI", "FK", "KY", "MS", "SH", "TC", "VG"),
    *("US", "AS", "GU", "MP", "PR", "VI", "FM", "MH", "PW"),
    *("AG", "BS", "BZ", "DM", "GD", "KN", "LC", "LR", "VC", "WS"),
}
BORDER_ERROR = 0.001  # degrees by which tzfpy's simplified borders may be off


def speed_unit(latitude: float, longitude: float) -> str | None:
    """`km/h` or `mph`; None at sea, and so near a border that the sign may be in either."""
    around = (cmath.rect(BORDER_ERROR, turn * math.tau / 8) for turn in range(8))
    zones = {
        zone
        for step in (0j, *around)
        for zone in tzfpy.get_tzs(wrapped(longitude + step.imag), min(latitude + step.real, 90))
    }
    countries = {_countries()[zone] for zone in zones if zone in _countries()}
    units = {"mph" if country in MPH_COUNTRIES else "km/h" for country in countries}
    return units.pop() if len(units) == 1 else None


def utc_offsets(latitude: float, longitude: float, time: float) -> list[float]:
    """Seconds that local time is ahead of UTC: at `time`, and half a year on."""
    try:
        zone = ZoneInfo(tzfpy.get_tz(longitude, latitude))
    except ZoneInfoNotFoundError, ValueError:
        return [0.0, 0.0]
    moments = (datetime.fromtimestamp(time, UTC) + timedelta(days) for days in (0, 182))
    return [
        (moment.astimezone(zone).utcoffset() or timedelta()).total_seconds() for moment in moments
    ]


@cache
def _countries() -> dict[str, str]:
    lines = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {row[2]: row[0] for row in rows}
