"""The sign list as CSV, GeoJSON and GPX, with its pictures and its page."""

import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy import gpxpy.gpx

from tsdetect.reports.gallery import gallery_page
from tsdetect.reports.osm import osm_tags
from tsdetect.survey.merging import sign_rows
from tsdetect.survey.rows import Row
from tsdetect.survey.sharing import shareable
from tsdetect.survey.stored import Survey

COLUMNS = (
    *("id", "family", "name", "score", "source", "first_time", "best_time", "last_time"),
    *("latitude", "longitude", "heading", "crop", "track", "also_in", "osm_tags"),
)
DECIMALS = {"score": 3, "first_time": 3, "best_time": 3, "last_time": 3}
DECIMALS |= {"latitude": 7, "longitude": 7, "heading": 1}
POSITION_MEANING = "Positions and headings are the camera's at each sign's last sighting."
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # XML allows few of these


def write_sign_list(out: Path, surveys: Mapping[Path, Survey]) -> list[Row]:
    """Write the list of one or many sources, each given under its own output folder."""
    rows = sign_rows(surveys)
    records = [_record(row) for row in rows]
    (out / "crops").mkdir(parents=True, exist_ok=True)
    for row, record in zip(rows, records, strict=True):
        (out / record["crop"]).write_bytes(row.sign.picture)
    _write_csv(out / "signs.csv", records)
    placed = [pair for pair in zip(rows, records, strict=True) if pair[0].sign.latitude is not None]
    (out / "signs.geojson").write_text(_geojson(placed), encoding="utf-8")
    (out / "signs.gpx").write_text(_gpx(placed), encoding="utf-8")
    sources = list(surveys.values())
    title = Path(_shown(sources[0].source)).name if len(sources) == 1 else f"{len(sources)} sources"
    page = gallery_page(out, title, rows, records, surveys)
    (out / "report.html").write_text(page, encoding="utf-8", errors="replace")
    return rows


def _record(row: Row) -> dict[str, Any]:
    own: dict[str, Any] = {
        "id": row.id,
        "source": _shown(row.source),
        "crop": f"crops/sign-{row.id:05d}.jpg",
        "also_in": " | ".join(map(_shown, row.also_in)) or None,
        "osm_tags": " ".join(map("=".join, osm_tags(row.sign).items())) or None,
    }
    record = {key: own[key] if key in own else getattr(row.sign, key) for key in COLUMNS}
    for key, decimals in DECIMALS.items():
        record[key] = record[key] and round(record[key], decimals)
    record["heading"] = record["heading"] and record["heading"] % 360
    return record


def _shown(path: str) -> str:
    return UNPRINTABLE.sub("?", shareable(path))


def _write_csv(path: Path, records: list[dict[str, Any]]) -> None:
    cells = [[as_text(value) for value in record.values()] for record in records]
    # Excel needs a byte-order mark to read accents; scripts are spared it when there are none.
    plain = all(str(cell).isascii() for line in cells for cell in line)
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
        csv.writer(file).writerows([COLUMNS, *cells])


def as_text(value: object) -> object:
    """Keep a spreadsheet from running text as a formula, even one that splits at semicolons."""
    if isinstance(value, str):
        return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", value)
    return value


def _geojson(placed: list[tuple[Row, dict[str, Any]]]) -> str:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [record["longitude"], record["latitude"]]},
            "properties": record | osm_tags(row.sign),
        }
        for row, record in placed
    ]
    collection = {"type": "FeatureCollection", "description": POSITION_MEANING}
    return json.dumps(collection | {"features": features}, ensure_ascii=False, indent=1) + "\n"


def _gpx(placed: list[tuple[Row, dict[str, Any]]]) -> str:
    gpx = gpxpy.gpx.GPX()
    gpx.creator, gpx.description = "tsdetect", POSITION_MEANING
    for row, record in placed:
        point = gpxpy.gpx.GPXWaypoint(record["latitude"], record["longitude"])
        point.name, point.type = row.sign.label, row.sign.family
        point.comment, point.source = record["osm_tags"], record["source"]
        shown = ("id", "name", "score", "best_time", "heading", "crop")
        point.description = ", ".join(f"{k} {record[k]}" for k in shown if record[k] is not None)
        gpx.waypoints.append(point)
    return gpx.to_xml(version="1.1") + "\n"
