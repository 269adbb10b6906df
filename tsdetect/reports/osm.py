"""What a sign is in OpenStreetMap: its tags, its national code, and a link to its place."""

import csv
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from msgspec.structs import replace

from tsdetect.geo.places import country, speed_unit
from tsdetect.tracking.signs import Sign

FAMILY_NAMES = {family: f"regulatory--{family}" for family in ("stop", "yield", "no-entry")}
# What these plates make of a speed limit's tag. Any other plate leaves the limit unsaid.
CONDITIONS = {
    "complementary--when-wet": ("maxspeed:conditional", "{} @ wet"),
    "complementary--trucks": ("maxspeed:hgv", "{}"),
}
HARMLESS_PLATES = {"regulatory--all-way", "complementary--priority-route-at-intersection"}
DESCRIPTIONS = ("hazard", "city_limit")  # Keys that give no rule, so no plate makes them wrong.


class Meaning(NamedTuple):
    """A line of `osm_signs.csv`. N is the sign's number, and a `tag` with no value takes it.

    `word` is the value of `traffic_sign` that any country understands.
    """

    name: str
    family: str
    word: str
    tag: str
    codes: dict[str, str]


@cache
def meanings() -> dict[str, Meaning]:
    lines = (files("tsdetect.reports") / "osm_signs.csv").read_text("utf-8").splitlines()
    header, *rows = csv.reader(lines)
    return {
        name: Meaning(name, family, word, tag, dict(zip(header[4:], codes, strict=True)))
        for name, family, word, tag, *codes in rows
    }


@cache
def without_number(name: str) -> tuple[str, float | None]:
    """`regulatory--maximum-speed-limit-N` and 50, for the name of that limit."""
    found = re.fullmatch(r"(.*speed.*-)(\d+)", name)
    return (f"{found[1]}N", float(found[2])) if found else (name, None)


def with_unit(sign: Sign) -> Sign:
    """A speed's unit is that of its country: most signs do not show one."""
    if not sign.name or "speed" not in sign.name or (sign.review == "corrected" and sign.unit):
        return sign
    value = sign.value or without_number(sign.name)[1]
    unit = sign.unit
    if value and sign.latitude is not None and sign.longitude is not None:
        unit = {"mph": "mph", "km/h": "km/h", None: unit}[speed_unit(sign.latitude, sign.longitude)]
    return replace(sign, value=value, unit=unit)


def osm_tags(sign: Sign, plates: Sequence[Sign] = ()) -> dict[str, str]:
    """The tags that the sign's name, or a family with a single meaning, fixes."""
    if not (meaning := _meaning(sign)):
        return {}
    key, _, value = meaning.tag.partition("=")
    value = value or _measure(with_unit(sign))
    conditions = [plate.name for plate in plates if plate.name not in HARMLESS_PLATES]
    if conditions and key not in DESCRIPTIONS:
        if key == "maxspeed" and value and len(conditions) == 1 and conditions[0] in CONDITIONS:
            key, form = CONDITIONS[conditions[0]]
            value = form.format(value)
        else:
            value = ""
    tags = {key: value, "traffic_sign": meaning.word}
    return {key: value for key, value in tags.items() if key and value}


def node_tags(sign: Sign, plates: Sequence[Sign] = ()) -> dict[str, str]:
    """The tags of a node where the sign stands; none if it is not in force, or is a plate."""
    if not sign.in_force or sign.family == "plate":
        return {}
    tags = osm_tags(sign, plates)
    tags.pop("highway", None)  # That belongs on a node of the road.
    if code := _national_code(with_unit(sign)):
        tags["traffic_sign"] = code
    elif "traffic_sign" not in tags:
        tags |= {"traffic_sign": "hazard" if "hazard" in tags else "yes", "description": sign.label}
    if sign.facing is not None:
        tags["direction"] = str(round(sign.facing) % 360)
    if plates:
        read = ", ".join(plate.label if plate.name else "not read" for plate in plates)
        tags["fixme"] = f"Check the plates under this sign: {read}"
    return tags


def _meaning(sign: Sign) -> Meaning | None:
    name = sign.name or FAMILY_NAMES.get(sign.family, "")
    return meanings().get(without_number(name)[0]) if sign.in_force else None


def country_of(sign: Sign) -> str | None:
    if sign.latitude is None or sign.longitude is None:
        return None
    return country(sign.latitude, sign.longitude)


def _measure(sign: Sign) -> str:
    """A bare number means km/h, metres or tonnes, so none can be given without a unit."""
    if sign.value is None or sign.unit is None:
        return ""
    if sign.unit == "ft":
        return "{}'{}\"".format(*divmod(round(12 * sign.value), 12))
    is_short_ton = sign.unit == "t" and country_of(sign) == "US"
    return f"{sign.value:g}" + (" mph" if sign.unit == "mph" else " st" if is_short_ton else "")


def _national_code(sign: Sign) -> str | None:
    meaning, where = _meaning(sign), country_of(sign)
    if not (meaning and where and (code := meaning.codes.get(where))):
        return None
    if number := _measure(sign).partition(" ")[0]:
        return f"{where}:{code.replace('N', number)}"
    return f"{where}:{bare(code)}"


def bare(code: str) -> str:
    return code.removesuffix("[N]").removesuffix("-N")
