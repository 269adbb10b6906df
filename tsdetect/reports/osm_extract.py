"""The traffic signs in a file of OpenStreetMap XML, as JOSM, Overpass and osmium write it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

lazy from lxml import etree

from tsdetect.errors import TsdetectError
from tsdetect.geo.route import wrapped
from tsdetect.reports.osm import Meaning, bare, meanings
from tsdetect.results import Unit
from tsdetect.survey.changes import Known
from tsdetect.tracking.signs import Sign

# Metres that hold the sign nine times in ten. A node of a road stands for a sign at its kerb.
BESIDE_THE_ROAD, ON_THE_ROAD = 8.0, 16.0
POINTS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW"
COMPASS = {point: 22.5 * index for index, point in enumerate(POINTS.split())}
COMPASS |= {"NORTH": 0.0, "EAST": 90.0, "SOUTH": 180.0, "WEST": 270.0}
DIRECTION_KEYS = ("direction", "traffic_sign:direction", "stop:direction", "give_way:direction")
SIGN_KEYS = {"traffic_sign": "", "traffic_sign:forward": "forward"}
SIGN_KEYS |= {"traffic_sign:backward": "backward"}
PLATE = re.compile(r"DE:(10|11|12|13)\d\d\b|FR:M\d|US:.*P$")
US_FAMILIES = {"danger": "diamond", "prohibitory": "regulation", "mandatory": "regulation"}
# Until 2017, DE:274-53 was the limit of 30, and so on. 274-60 now means 60.
OLD_LIMITS = {50.0 + tens: 10.0 * tens for tens in range(1, 14) if tens != 10}

type Tags = Mapping[str, str]
type Place = tuple[float, float]


def read_extract(path: Path) -> list[Known]:
    """It reads the file three times, and so keeps only the signs in memory."""
    nodes = {
        number: (_place(node), tags)
        for number, node in _elements(path, "node")
        if len(node) and any(_tokens(tags := _tags(node)))
    }
    legs: dict[int, tuple[int, int, bool]] = {}
    for _, way in _elements(path, "way") if nodes else ():
        line = [int(point.get("ref", 0)) for point in way.iterfind("nd")]
        if not nodes.keys().isdisjoint(line) and "highway" in (tags := _tags(way)):
            for index, number in enumerate(line):
                if number in nodes:
                    ends = line[max(index - 1, 0)], line[min(index + 1, len(line) - 1)]
                    # Where roads meet, no one of them gives the direction.
                    is_junction = number in legs and 0 < index < len(line) - 1
                    is_one_way = tags.get("oneway") == "yes"
                    legs[number] = (0, 0, False) if is_junction else (*ends, is_one_way)
    wanted = {end for leg in legs.values() for end in leg[:2]}
    places = {n: _place(node) for n, node in _elements(path, "node") if n in wanted} if legs else {}
    signs = []
    for number, (place, tags) in nodes.items():
        behind, ahead, is_one_way = legs.get(number, (0, 0, False))
        road = _bearing(places.get(behind), places.get(ahead))
        is_on_road = number in legs or "highway" in tags
        for token, direction in _tokens(tags):
            known = _known(token, tags)
            sign, known.node, known.road = known.sign, number, road
            sign.latitude, sign.longitude = place
            sign.accuracy_m = ON_THE_ROAD if is_on_road else BESIDE_THE_ROAD
            sign.facing = _facing(direction or "forward" * is_one_way, road)
            signs.append(known)
    return signs


def _elements(path: Path, kind: str) -> Iterator[tuple[int, etree._Element]]:
    try:
        with path.open("rb") as file:
            events = etree.iterparse(file, ("start", "end"), resolve_entities=False)
            _, root = next(events)
            if root.tag != "osm":
                raise TsdetectError(f"{path} is XML, but not OpenStreetMap's.")
            for event, element in events:
                if event == "end" and element.getparent() is root:
                    is_gone = element.get("action") == "delete" or element.get("visible") == "false"
                    if element.tag == kind and not is_gone:
                        yield int(element.get("id", 0)), element
                    element.clear()
                    while element.getprevious() is not None:
                        del root[0]
    except (etree.XMLSyntaxError, ValueError) as error:
        raise TsdetectError(
            f"{path} is not whole OpenStreetMap XML ({error}). "
            "For .pbf or packed files, run `osmium cat FILE -o extract.osm` first."
        ) from None


def _tags(element: etree._Element) -> dict[str, str]:
    return {tag.get("k", ""): tag.get("v", "") for tag in element.iterfind("tag")}


def _place(node: etree._Element) -> Place:
    latitude, longitude = (_number(node.get(key, ""), signed=True) for key in ("lat", "lon"))
    if latitude is None or longitude is None or abs(latitude) > 90 or abs(longitude) > 180:
        raise TsdetectError(f"node {node.get('id')} of the extract has no valid lat and lon.")
    return latitude, longitude


def _tokens(tags: Tags) -> Iterator[tuple[str, str]]:
    """Each sign on a node, as `DE:206` or `stop`, with its direction. A country holds for those
    after it, and a comma within a number parts nothing."""
    told = next((tags[key] for key in DIRECTION_KEYS if key in tags), "")
    values = [(tags[key], way or told) for key, way in SIGN_KEYS.items() if key in tags]
    if tags.get("highway") in ("stop", "give_way") and tags.get("traffic_sign", "yes") == "yes":
        values = [(tags["highway"], told)]
    for value, direction in values:
        country = ""
        for token in map(str.strip, re.split(r"[;,](?![^\[]*\])(?!\d\d?\b)", value)):
            if found := re.match(r"([A-Za-z]{2}):\s*(.*)", token):
                country = f"{found[1].upper().replace('UK', 'GB')}:"
                token = found[2]
            token = token if token.islower() and token[0].isalpha() else country + token
            if token not in ("", "no", "none", country) and not PLATE.match(token):
                yield token, direction


def _known(token: str, tags: Tags) -> Known:
    code, _, written = token.removesuffix("]").partition("[")
    stem, _, suffix = code.rpartition("-")
    fitting = _by_token().get(code) or _by_token().get(stem if code[:3] == "DE:" else code[:-1])
    if code in ("yes", "hazard"):
        fitting = _by_token().get(f"hazard={tags.get('hazard')}")
    sign = Sign(family="danger" * (code == "hazard"), name=None, score=1.0, picture=b"")
    if not fitting:
        return Known(sign)
    first = next((one for one in fitting if one.tag.partition("=")[0] in tags), fitting[0])
    sign.family = US_FAMILIES.get(first.family, first.family) if code[:3] == "US:" else first.family
    if any("N" in one for one in first.codes.values()) or first.name.endswith("N"):
        in_code = suffix if code[:3] == "DE:" and stem else ""
        sign.value, sign.unit = _measure(tags.get(first.tag) or written or in_code)
        if not (tags.get(first.tag) or written) and stem == "DE:274" and sign.value in OLD_LIMITS:
            sign.value = OLD_LIMITS[sign.value]
    number = f"{sign.value:g}" if sign.value else "N"
    names = frozenset(re.sub("N$", number, one.name) for one in fitting)
    if any(name.endswith("N") for name in names):  # Any limit fits one whose number is not told.
        names = frozenset(re.sub("N$", str(n), name) for name in names for n in range(5, 150, 5))
    else:
        sign.name = re.sub("N$", number, first.name)
    return Known(sign, names=names)


@cache
def _by_token() -> dict[str, list[Meaning]]:
    table = defaultdict(list)
    for meaning in meanings().values():
        codes = (f"{country}:{bare(code)}" for country, code in meaning.codes.items() if code)
        for token in filter(None, (meaning.word, meaning.tag * ("=" in meaning.tag), *codes)):
            table[token].append(meaning)
    return dict(table)


def _measure(text: str) -> tuple[float | None, Unit | None]:
    if feet := re.fullmatch(r"(\d+)'\s*(?:(\d+)\")?", text):
        return int(feet[1]) + int(feet[2] or 0) / 12, "ft"
    return _number(text), "mph" if "mph" in text else None


def _number(text: str, signed: bool = False) -> float | None:
    found = re.match(r"\s*(-?\d+(?:[.,]\d+)?(?:[eE]-\d+)?)", text)
    number = float(found[1].replace(",", ".")) if found else None
    return number if signed or number is None or number > 0 else None


def _facing(direction: str, road: float | None) -> float | None:
    """A sign for the traffic that goes `forward` along a way looks back down it."""
    if direction in ("forward", "backward"):
        return None if road is None else (road + 180 * (direction == "forward")) % 360
    if re.fullmatch(r"-?\d+(\.\d+)?", direction):
        return float(direction) % 360
    return COMPASS.get(direction.upper())


def _bearing(start: Place | None, end: Place | None) -> float | None:
    if start is None or end is None or start == end:
        return None
    east = wrapped(end[1] - start[1]) * math.cos(math.radians(start[0]))
    return math.degrees(math.atan2(east, end[0] - start[0]))
