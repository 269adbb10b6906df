"""Rows as text: CSV for spreadsheets, GeoJSON and GPX for maps, and OSM XML for JOSM."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
lazy from lxml import etree

from tsdetect.reports.osm import node_tags, osm_tags
from tsdetect.survey.rows import Row
from tsdetect.survey.sharing import shareable
from tsdetect.tracking.signs import Sign

COLUMNS = (
    *("id", "family", "name", "score", "source", "first_time", "best_time", "last_time"),
    *("latitude", "longitude", "heading", "crop", "track", "also_in", "osm_tags"),
    *("camera_latitude", "camera_longitude", "accuracy_m", "facing", "side", "seen", "passes"),
    *("value", "unit", "in_force", "plates", "review"),
)
DECIMALS = dict.fromkeys(("score", "first_time", "best_time", "last_time", "value"), 3)
DECIMALS |= dict.fromkeys(("latitude", "longitude", "camera_latitude", "camera_longitude"), 7)
DECIMALS |= {"heading": 1, "facing": 1, "accuracy_m": 2}
POSITION_MEANING = "Each point is where a sign stands, to within accuracy_m nine times in ten."
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # XML allows few of these
FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")
GPX, OWN = "http://www.topografix.com/GPX/1/1", "urn:tsdetect:signs"

type Record = dict[str, Any]


def record_of(row: Row) -> Record:
    sign = row.sign
    own: Record = {
        "id": row.id,
        "family": printable(sign.family),
        "name": sign.name and printable(sign.name),
        "source": shown(row.source),
        "crop": f"crops/sign-{row.id:05d}.jpg" if sign.picture else None,
        "track": None if row.survey.stills else sign.track,
        "also_in": " | ".join(map(shown, row.also_in)) or None,
        "osm_tags": " ".join(map("=".join, osm_tags(sign, _plates(row)).items())) or None,
        "seen": None if sign.seen is None else _iso(sign.seen),
        "in_force": "yes" if sign.in_force else "no",
        "plates": " ".join(str(plate.id) for plate in row.plates) or None,
    }
    record = {key: own[key] if key in own else getattr(sign, key) for key in COLUMNS}
    for key, decimals in DECIMALS.items():
        if record[key] is not None:
            record[key] = round(float(record[key]), decimals)
    for key in ("heading", "facing"):
        record[key] = record[key] and record[key] % 360
    if record["value"] is not None and record["value"].is_integer():
        record["value"] = int(record["value"])
    return record


def printable(text: str) -> str:
    return UNPRINTABLE.sub("?", text)


def shown(path: str) -> str:
    return printable(shareable(path))


def as_text(value: object) -> object:
    """Keep a spreadsheet from running text as a formula, even one that splits at semicolons."""
    return FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def as_csv(columns: Collection[str], records: Iterable[Record]) -> bytes:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(columns)
    writer.writerows([as_text(record[key]) for key in columns] for record in records)
    # Excel needs a byte-order mark to read accents; scripts are spared it when there are none.
    text = table.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def as_geojson(rows: Sequence[Row], records: Sequence[Record]) -> bytes:
    features = (
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [record["longitude"], record["latitude"]]},
            "properties": record | osm_tags(row.sign, _plates(row)),
        }
        for row, record in _placed(rows, records)
    )
    opening = f'{{"type": "FeatureCollection", "description": "{POSITION_MEANING}", "features": [\n'
    return opening.encode() + b",\n".join(map(msgspec.json.encode, features)) + b"\n]}\n"


def as_gpx(rows: Sequence[Row], records: Sequence[Record]) -> bytes:
    def points() -> Iterator[etree._Element]:
        metadata = etree.Element("metadata")
        _fill(metadata, {"desc": POSITION_MEANING})
        yield metadata
        for row, record in _placed(rows, records):
            point = etree.Element("wpt", _position(record))
            told = ("id", "name", "score", "best_time", "heading", "crop")
            fields = {
                "time": record["seen"],
                "name": printable(row.sign.label),
                "cmt": record["osm_tags"],
                "desc": ", ".join(f"{k} {record[k]}" for k in told if record[k] is not None),
                "src": record["source"],
                "type": record["family"],
            }
            _fill(point, fields)
            extensions = etree.SubElement(point, "extensions", nsmap={"sign": OWN})
            _fill(extensions, record, f"{{{OWN}}}")
            yield point

    return _document("gpx", {"xmlns": GPX, "version": "1.1", "creator": "tsdetect"}, points())


def as_osm(rows: Sequence[Row], records: Sequence[Record]) -> bytes:
    """A negative id is a new node. With `upload="false"`, JOSM warns before it sends the layer."""

    def nodes() -> Iterator[etree._Element]:
        for row, record in _placed(rows, records):
            if tags := node_tags(row.sign, _plates(row)):
                node = etree.Element("node", {"id": str(-row.id)} | _position(record))
                dated = {"survey:date": record["seen"][:10]} if record["seen"] else {}
                for key, value in (tags | dated).items():
                    etree.SubElement(node, "tag", k=key, v=printable(value)[:255])
                yield node

    return _document("osm", {"version": "0.6", "generator": "tsdetect", "upload": "false"}, nodes())


def _document(root: str, attributes: dict[str, str], children: Iterable[etree._Element]) -> bytes:
    """One child at a time, since a tree takes ten times the memory of its text."""
    text = io.BytesIO()
    with etree.xmlfile(text, encoding="utf-8") as document:
        document.write_declaration()
        with document.element(root, attributes):
            document.write("\n")
            for child in children:
                document.write(child, "\n")
    return text.getvalue()


def _fill(parent: etree._Element, fields: Record, namespace: str = "") -> None:
    for key, value in fields.items():
        if value is not None:
            etree.SubElement(parent, namespace + key).text = str(value)


def _position(record: Record) -> dict[str, str]:
    return {"lat": f"{record['latitude']:.7f}", "lon": f"{record['longitude']:.7f}"}


def _placed(rows: Sequence[Row], records: Sequence[Record]) -> Iterator[tuple[Row, Record]]:
    return (pair for pair in zip(rows, records, strict=True) if pair[0].sign.latitude is not None)


def _plates(row: Row) -> list[Sign]:
    return [plate.sign for plate in row.plates]


def _iso(time: float) -> str:
    return datetime.fromtimestamp(round(time), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
