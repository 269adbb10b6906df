"""Many sources into one output folder, with one list of all their signs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tsdetect.errors import UsageError
from tsdetect.reports.exports import write_sign_list
from tsdetect.runs import folders
from tsdetect.runs.folders import LIST_FILES, Record, read_record, write_record
from tsdetect.runs.job import Outcome
from tsdetect.runs.sources import Source
from tsdetect.survey.merging import Row


@contextmanager
def claimed(sources: Sequence[Source], out: Path, combined: bool) -> Iterator[dict[Source, Path]]:
    """A folder for each source: the one it had before, or a new one, given up if left unused."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    out.mkdir(parents=True, exist_ok=True)
    if combined:
        _claim_list(out)
    records = {folder: read_record(folder) for folder in sorted(out.iterdir(), reverse=True)}
    earlier = {
        record.source: folder
        for folder, record in records.items()
        # A live recording has no key, and cannot be made again.
        if record and (record.detection_key or record.files == {})
    }
    places: dict[Source, Path] = {}
    try:
        for source in sources:
            places[source] = earlier.get(source.identity) or folders.claim_folder(
                out, source.name, source.identity
            )
        yield places
    finally:
        for folder in places.values():
            folders.release_if_unused(folder)


def write_combined(
    out: Path, outcomes: Sequence[Outcome], errors: Sequence[str]
) -> tuple[list[Row], list[str]]:
    """The list and report of every source that finished, and what the user should be told."""
    notes = folders.clear(out, read_record(out) or Record("", files={}), LIST_FILES)
    record = Record("", errors=list(errors), frames=sum(one.record.frames for one in outcomes))
    write_record(out, record)
    rows = write_sign_list(out, {one.folder: one.survey for one in outcomes if one.survey})
    record.files, record.finished = folders.checksums(out, LIST_FILES), True
    write_record(out, record)
    return rows, notes


def _claim_list(out: Path) -> None:
    record = read_record(out)
    if record is None or record.source:
        if foreign := folders.matching(out, (*LIST_FILES, folders.RECORD)):
            raise UsageError(
                f"{out / next(iter(foreign))} would be overwritten by the combined sign list. "
                "Move it, or choose another --out."
            )
        record = Record("", files={})
    record.finished = False
    write_record(out, record)
