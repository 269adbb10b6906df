"""What holds at a position: its country, its time zone and its rules of the road. All offline."""

import cmath
import math
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

lazy import tzfpy

from tsdetect.geo.route import wrapped

type SpeedUnit = Literal["km/h", "mph"]

MPH_COUNTRIES = {
    *("GB", "GG", "IM", "JE", "AI", "FK", "KY", "MS", "SH", "TC", "VG"),
    *("US", "AS", "GU", "MP", "PR", "VI", "FM", "MH", "PW"),
    *("AG", "BS", "BZ", "DM", "GD", "KN", "LC", "LR", "VC", "WS"),
}
LEFT_HAND_COUNTRIES = {
    *("GB", "GG", "IM", "JE", "IE", "MT", "CY", "AU", "NZ", "PG", "FJ", "WS", "TO", "SB"),
    *("JP", "HK", "MO", "IN", "PK", "BD", "LK", "NP", "BT", "MV", "TH", "MY", "SG", "BN", "ID"),
    *("ZA", "NA", "BW", "ZW", "ZM", "MZ", "MW", "LS", "SZ", "TZ", "KE", "UG", "MU", "SC", "TL"),
    *("JM", "TT", "BB", "BS", "BM", "GY", "SR", "AG", "DM", "GD", "KN", "LC", "VC", "KY", "VI"),
}
BORDER_ERROR = 0.001  # degrees by which tzfpy's simplified borders may be off
CELL = 0.001  # degrees within which positions share one look-up


def country(latitude: float, longitude: float) -> str | None:
    """Its ISO code; None at sea, and so near a border that the sign may be in either."""
    near = _countries_near(latitude, longitude)
    return min(near) if len(near) == 1 else None


def speed_unit(latitude: float, longitude: float) -> SpeedUnit | None:
    """`km/h` or `mph`; None at sea, and near a border between the two."""
    near = _countries_near(latitude, longitude)
    units: set[SpeedUnit] = {"mph" if code in MPH_COUNTRIES else "km/h" for code in near}
    return units.pop() if len(units) == 1 else None


def keeps_left(latitude: float, longitude: float) -> bool:
    return country(latitude, longitude) in LEFT_HAND_COUNTRIES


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


def _countries_near(latitude: float, longitude: float) -> frozenset[str]:
    return _countries_around(round(latitude / CELL), round(longitude / CELL))


@lru_cache(maxsize=2**16)
def _countries_around(row: int, column: int) -> frozenset[str]:
    around = (cmath.rect(BORDER_ERROR + CELL / 2, turn * math.tau / 8) for turn in range(8))
    points = (complex(row, column) * CELL + step for step in (0j, *around))
    zones = {zone for at in points for zone in tzfpy.get_tzs(wrapped(at.imag), min(at.real, 90))}
    return frozenset(_countries()[zone] for zone in zones if zone in _countries())


@cache
def _countries() -> dict[str, str]:
    lines = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {row[2]: row[0] for row in rows}
