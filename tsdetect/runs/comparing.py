"""`tsdetect compare`: an earlier survey or a map against a later survey, as a table and a page."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from tsdetect.errors import TsdetectError, UsageError
from tsdetect.reports.concealing import conceal_crop
from tsdetect.reports.exports import decided
from tsdetect.reports.formats import Record, as_csv, record_of, shown
from tsdetect.reports.gallery import sign_page
from tsdetect.reports.osm import with_unit
from tsdetect.reports.osm_extract import read_extract
from tsdetect.runs.folders import Renewal
from tsdetect.runs.results import Results, load_results, result_folder
from tsdetect.survey.changes import Change, Kind, Known, find_changes
from tsdetect.survey.coverage import Coverage
from tsdetect.survey.rows import Row
from tsdetect.survey.stored import Survey

TABLE, PAGE, CHECKSUMS = "changes.csv", "changes.html", ".changes.json"
WHAT = ("family", "name", "value", "unit", "in_force", "seen")
WHERE = ("latitude", "longitude", "accuracy_m", "facing", "side", "source")
COLUMNS = ("id", "change", "old_id", "new_id", *WHAT, *WHERE, *(f"old_{key}" for key in WHAT))


def compare_surveys(old: Path, new: Path, out: Path) -> tuple[Counter[Kind], list[str]]:
    """Write the table and the page. Gives the count of each change, and notes for the user."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    title = f"from {shown(old.resolve().name)} to {shown(new.resolve().name)}"
    old, new = old if old.is_file() else result_folder(old), result_folder(new)
    later = load_results(new)
    rows = decided(later.rows, later.surveys)
    if not any(one.route for one in later.surveys.values()) and not _placed(rows):
        raise TsdetectError(f"{new} has no positions. Run its footage again with --gpx.")
    earlier = None if old.is_file() else load_results(old)
    if earlier:
        known = [Known(row.sign, row) for row in decided(earlier.rows, earlier.surveys)]
    else:
        known = read_extract(old)
        rows = [row for row in rows if row.sign.family != "plate"]  # A map has no node for one.
    notes = [
        f"{count} signs of {folder} have no position, and are {fate}."
        for folder, fate, signs in ((old, "not-passed", known), (new, "left out", rows))
        if (count := len(signs) - _placed(signs))
    ]
    changes = find_changes(known, rows, _passed_by(later))
    if not earlier:
        changes = [one for one in changes if one.old or (one.new and one.new.sign.in_force)]
    is_private = later.private or bool(earlier and earlier.private)
    shown_rows = [_row(n, one, old, out, is_private) for n, one in enumerate(changes, 1)]
    records = [_record(row, one, old) for row, one in zip(shown_rows, changes, strict=True)]
    page = sign_page(
        out,
        title,
        shown_rows,
        later.surveys,
        heading=f"Changes {title}",
        tags={record["id"]: record["change"] for record in records},
        remarks={n: _remark(one.old) for n, one in enumerate(changes, 1) if one.kind == "changed"},
    )
    notes += _write(out, {TABLE: as_csv(COLUMNS, records), PAGE: page.encode(errors="replace")})
    return Counter(change.kind for change in changes), notes


def _placed(items: list[Row] | list[Known]) -> int:
    return sum(item.sign.latitude is not None for item in items)


def _passed_by(results: Results) -> Callable[[Known], bool]:
    """A run with `--only` did not look for the other families."""
    sought: dict[frozenset[str], list[Survey]] = {}
    for folder, survey in results.surveys.items():
        work = results.records[folder].work
        sought.setdefault(work.only if work else frozenset(), []).append(survey)
    coverages = {only: Coverage(surveys) for only, surveys in sought.items()}
    return lambda known: any(
        (not only or known.sign.family in only) and coverage.shows(known.sign, known.road)
        for only, coverage in coverages.items()
    )


def _old_row(known: Known, old: Path) -> Row:
    sign = with_unit(structs.replace(known.sign, family=known.sign.family or "other"))
    return known.row or Row(known.node or 0, sign, str(old), old, Survey(source="", signs=[]), [])


def _row(number: int, change: Change, old: Path, out: Path, is_private: bool) -> Row:
    """If either survey is private, the page shows no more of the other."""
    row = change.new or (change.old and _old_row(change.old, old))
    assert row
    row = replace(row, id=number, plates=[])
    if is_private and not row.survey.private:
        picture = row.sign.picture and conceal_crop(row.sign.picture, row.sign.family)
        row.sign = structs.replace(row.sign, picture=picture, image=None)
        row.folder, row.parts = out / "private", []
    return row


def _record(row: Row, change: Change, old: Path) -> Record:
    before = record_of(_old_row(change.old, old)) if change.old else {}
    return (
        record_of(row)
        | {"change": change.kind, "new_id": change.new and change.new.id}
        | {f"old_{key}": before.get(key) for key in ("id", *WHAT)}
    )


def _remark(known: Known | None) -> str:
    assert known
    sign = known.sign
    number = f"{sign.value:g}" if sign.value else ""
    measure = "" if sign.label.endswith(number) else f" {number} {sign.unit or ''}".rstrip()
    return f"was {sign.label}{measure}{'' if sign.in_force else ', not in force'}"


def _write(out: Path, contents: dict[str, bytes]) -> list[str]:
    """A table that the user has edited is moved aside, as in a result folder."""
    out.mkdir(parents=True, exist_ok=True)
    checksums: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError, LookupError):
        stored = json.loads((out / CHECKSUMS).read_bytes())
        checksums = {name: stored[name] for name in contents}
    files = Renewal(out, checksums, list(contents))
    for name, data in contents.items():
        files.write(name, data)
    (out / CHECKSUMS).write_text(json.dumps(checksums))
    return files.finish()
