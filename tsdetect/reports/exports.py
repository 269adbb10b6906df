"""The sign list of one or many sources: its rows, and every file that shows them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tsdetect.reports import formats
from tsdetect.reports.gallery import SourceState, gallery_page
from tsdetect.reports.osm import country_of, with_unit
from tsdetect.survey.countries import localised
from tsdetect.survey.decisions import apply_decisions
from tsdetect.survey.identity import Ids, load_ids, number, save_ids
from tsdetect.survey.merging import sign_rows
from tsdetect.survey.rows import Row
from tsdetect.survey.stored import Survey


def write_sign_list(
    out: Path,
    surveys: Mapping[Path, Survey],
    sources: Sequence[SourceState] = (),
    write: Callable[[str, bytes], object] | None = None,
) -> list[Row]:
    """Each survey is given under its own output folder. `write` takes a file's name in `out`."""
    write = write or (lambda name, data: (out / name).write_bytes(data))
    (out / "crops").mkdir(parents=True, exist_ok=True)
    rows, ids = numbered_rows(out, surveys)
    save_ids(ids, out)
    del ids
    rows = decided(rows, surveys)
    records = [formats.record_of(row) for row in rows]
    for row, record in zip(rows, records, strict=True):
        if record["crop"]:
            write(record["crop"], row.sign.picture)
    write("signs.csv", formats.as_csv(formats.COLUMNS, records))
    write("signs.geojson", formats.as_geojson(rows, records))
    write("signs.gpx", formats.as_gpx(rows, records))
    write("signs.osm", formats.as_osm(rows, records))
    page = gallery_page(out, title_of(surveys), rows, records, surveys, sources)
    write("report.html", page.encode(errors="replace"))
    return rows


def numbered_rows(out: Path, surveys: Mapping[Path, Survey]) -> tuple[list[Row], Ids]:
    """What was found, with the ids that the list in `out` gives it."""
    rows, ids = sign_rows(surveys), load_ids(out)
    number(rows, surveys, ids)
    for row in rows:
        row.sign = with_unit(localised(row.sign, country_of(row.sign)))
    return rows, ids


def decided(rows: list[Row], surveys: Mapping[Path, Survey]) -> list[Row]:
    """The rows as they are exported: as the user left them, and with the plates that remain."""
    rows = [replace(row, sign=with_unit(row.sign)) for row in apply_decisions(rows, surveys)]
    # By its sightings, since a plate that the user merged with another has lost its id.
    row_of = {id(part.sign): row for row in rows for part in row.parts}
    for row in rows:
        plates = (row_of.get(id(part.sign)) for plate in row.plates for part in plate.parts)
        row.plates = [plate for plate in dict.fromkeys(plates) if plate and plate is not row]
    return rows


def listed_rows(out: Path, surveys: Mapping[Path, Survey]) -> list[Row]:
    return decided(numbered_rows(out, surveys)[0], surveys)


def title_of(surveys: Mapping[Path, Survey]) -> str:
    if len(surveys) != 1:
        return f"{len(surveys)} sources"
    return Path(formats.shown(next(iter(surveys.values())).source)).name
