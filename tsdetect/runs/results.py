"""A result folder, of one source or of many: open it, and write its sign list again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tsdetect.errors import TsdetectError
from tsdetect.reports.exports import numbered_rows, title_of, write_sign_list
from tsdetect.reports.gallery import SourceState
from tsdetect.runs import folders
from tsdetect.runs.folders import LIST_FILES, Record, read_record, write_record
from tsdetect.runs.states import source_states
from tsdetect.survey.journal import decisions_key
from tsdetect.survey.rows import Row
from tsdetect.survey.stored import SURVEY_FILE, Survey, load_survey


@dataclass
class Results:
    """`rows` have their ids, but not yet the user's decisions. `records` are the sources'."""

    title: str
    surveys: dict[Path, Survey]
    rows: list[Row]
    sources: list[SourceState]
    records: dict[Path, Record]

    @property
    def private(self) -> bool:
        return any(survey.private for survey in self.surveys.values())


def result_folder(given: Path) -> Path:
    """The `--out` of a single source has no list of its own, and stands for that source's."""
    inner = [] if read_record(given) else list(given.glob(f"*/{SURVEY_FILE}"))
    return inner[0].parent if len(inner) == 1 else given


def load_results(folder: Path) -> Results:
    """It writes nothing."""
    record, records, surveys = _open(folder)
    rows = numbered_rows(folder, surveys)[0]
    return Results(title_of(surveys), surveys, rows, source_states(record, records), records)


def rewrite_exports(folder: Path, touched: Collection[Path] = ()) -> list[str]:
    """Write the lists of `folder` and of `touched` sources again; return notes for the user."""
    notes = []
    for place in dict.fromkeys([folder, *touched]):
        with FileLock(place / folders.LOCK):
            record, records, surveys = _open(place)
            notes += write_list(place, record, records, surveys)[1]
    return notes


def write_list(
    folder: Path, record: Record, records: Mapping[Path, Record], surveys: Mapping[Path, Survey]
) -> tuple[list[Row], list[str]]:
    """The sign list of `folder`, then its `record`. Gives the rows, and notes for the user."""
    sources, key = source_states(record, records), decisions_key(surveys)
    files = folders.Renewal(folder, record.files, LIST_FILES)
    record.decisions_key = "unfinished"
    try:
        rows = write_sign_list(folder, surveys, sources, files.write)
        notes = files.finish()
        record.decisions_key = key
    finally:
        write_record(folder, record)
    return rows, notes


def is_stale(folder: Path, record: Record, sources: Collection[Path]) -> bool:
    """Whether its list lacks a file, or a decision made in the folders of its `sources`."""
    has_lost = folders.has_lost(folder, record, of_list=True)
    return has_lost or record.decisions_key != decisions_key(sources)


def _open(folder: Path) -> tuple[Record, dict[Path, Record], dict[Path, Survey]]:
    if (record := read_record(folder)) is None:
        inner = [one.parent for one in sorted(folder.glob(f"*/{SURVEY_FILE}"))]
        hint = f"Name one, such as {inner[0]}." if inner else "Name one that `tsdetect run` wrote."
        raise TsdetectError(f"{folder} is not a result folder. {hint}")
    if record.source:
        return record, {folder: record}, {folder: load_survey(folder)}
    if record.members is None:
        record.members = _members_of_format_1(folder)
    # `--out` may be a link, so a later list must not climb out of it by its path.
    home = folder.resolve().parent if record.is_beside else folder
    records, surveys = {}, {}
    for name in record.members:
        if member := read_record(home / name):
            records[home / name], surveys[home / name] = member, load_survey(home / name)
        else:
            raise TsdetectError(f"{folder} lists the signs of {home / name}, which is gone.")
    return record, records, surveys


def _members_of_format_1(folder: Path) -> list[str]:
    """Its record did not name them, but its list does."""
    table = folder / "signs.csv"
    text = table.read_text("utf-8", "replace") if table.is_file() else ""
    return [
        path.parent.name
        for path in sorted(folder.glob(f"*/{SURVEY_FILE}"))
        if (record := read_record(path.parent)) and record.work is None
        if not (survey := load_survey(path.parent)).signs or survey.source in text
    ]
