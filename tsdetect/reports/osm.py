"""OpenStreetMap tags and links."""

import re

from tsdetect.geo.places import speed_unit
from tsdetect.tracking.signs import Sign

FAMILY_TAGS = {
    "stop": {"highway": "stop", "traffic_sign": "stop"},
    "yield": {"highway": "give_way", "traffic_sign": "give_way"},
}
NAME_TAGS = {
    "regulatory--no-overtaking": {"overtaking": "no", "traffic_sign": "overtaking"},
    "regulatory--no-overtaking-by-heavy-goods-vehicles": {"overtaking:hgv": "no"},
    "regulatory--no-heavy-goods-vehicles": {"hgv": "no"},
    "regulatory--road-closed-to-vehicles": {"vehicle": "no"},
    "regulatory--no-bicycles": {"bicycle": "no"},
    "regulatory--no-pedestrians": {"foot": "no"},
    "regulatory--priority-road": {"priority_road": "designated"},
    "warning--children": {"hazard": "children"},
    "warning--wild-animals": {"hazard": "animal_crossing"},
    "warning--slippery-road-surface": {"hazard": "slippery"},
    "warning--curve-left": {"hazard": "curve"},
    "warning--curve-right": {"hazard": "curve"},
}


def osm_tags(sign: Sign) -> dict[str, str]:
    """The tags that the sign's name, or a family with a single meaning, fixes."""
    if limit := re.fullmatch(r"regulatory--maximum-speed-limit-(\d+)", sign.name or ""):
        return _maxspeed(limit[1], sign) | {"traffic_sign": "maxspeed"}
    return NAME_TAGS.get(sign.name or "") or FAMILY_TAGS.get(sign.family, {})


def _maxspeed(number: str, sign: Sign) -> dict[str, str]:
    """A bare number means km/h, so there is no way to give a number without a unit."""
    if sign.latitude is None or sign.longitude is None:
        return {}
    unit = speed_unit(sign.latitude, sign.longitude)
    return {"maxspeed": f"{number} mph" if unit == "mph" else number} if unit else {}


def osm_link(sign: Sign) -> str | None:
    if sign.latitude is None:
        return None
    north, east = f"{sign.latitude:.6f}", f"{sign.longitude:.6f}"
    return f"https://www.openstreetmap.org/?mlat={north}&mlon={east}#map=19/{north}/{east}"
