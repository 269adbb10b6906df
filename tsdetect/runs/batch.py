"""Many recordings into one output folder, with one list of all their signs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from tsdetect.errors import TsdetectError, UsageError
from tsdetect.reports.exports import write_sign_list
from tsdetect.runs import folders
from tsdetect.runs.folders import LIST_FILES, Record, read_record, write_record
from tsdetect.runs.job import Outcome
from tsdetect.runs.recordings import Recording, digest
from tsdetect.runs.work import Work
from tsdetect.survey.merging import sign_rows
from tsdetect.survey.rows import Row


@contextmanager
def claimed(
    recordings: Sequence[Recording],
    out: Path,
    combined: bool,
    force: bool,
    warn: Callable[[str], None],
) -> Iterator[dict[Recording, Path]]:
    """A folder for each: one that has its results, one whose results it outdoes, or a new one,
    given up if left unused."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    out.mkdir(parents=True, exist_ok=True)
    if combined:
        _claim_list(out)
    earlier: dict[str, dict[Path, Record]] = defaultdict(dict)
    for folder in sorted(out.iterdir()):
        try:
            if (record := read_record(folder)) and record.work:
                earlier[record.work.recording][folder] = record
        except TsdetectError as newer:
            warn(f"{newer} Its folder is left as it is.")
    places: dict[Recording, Path] = {}
    try:
        for recording in recordings:
            source, work = recording.source, recording.work
            own = earlier[work.recording].items()
            fit = [f for f, record in own if not force and folders.has_results(f, record, work)]
            fit += [f for f, record in own if folders.may_replace(record, work)]
            place = (
                fit[0] if fit else folders.claim_folder(out, source.name, str(source.path), work)
            )
            places[recording] = place
            if own and not fit:
                warn(f"{source.path}: {next(iter(own))[0]} is kept, and this run goes to {place}")
        yield places
    finally:
        for folder in places.values():
            folders.release_if_unused(folder)


def write_combined(
    out: Path, outcomes: Sequence[Outcome], errors: Sequence[str]
) -> tuple[Path, list[Row], list[str]]:
    """Where the list and report of all the recordings are, its rows, and what to tell the user."""
    done = [outcome for outcome in outcomes if outcome.survey]
    surveys = {outcome.folder: outcome.survey for outcome in done if outcome.survey}
    record = Record("", errors=list(errors), frames=sum(one.record.frames for one in outcomes))
    # The list is the same whichever pictures were written beside it.
    record.listed = [
        replace(one.record.work, outputs=frozenset()) for one in done if one.record.work
    ]
    record.position_key = digest(
        [(one.folder.name, one.record.position_key, one.record.timing) for one in done]
    )
    place, earlier = _list_folder(out, record.listed)
    notes = [f"{out} keeps its earlier sign list; this one is in {place}"] * (place != out)
    if (
        earlier.finished
        and all(one.skipped for one in done)
        and (earlier.position_key, earlier.listed) == (record.position_key, record.listed)
        and not folders.has_lost(place, earlier, of_list=True)
    ):
        write_record(place, replace(record, finished=True, files=earlier.files))
        return place, sign_rows(surveys), notes
    write_record(place, replace(earlier, finished=False))
    notes += folders.clear(place, earlier, LIST_FILES)
    try:
        rows = write_sign_list(place, surveys)
        record.finished = True
    finally:
        record.files = folders.checksums(place, LIST_FILES)
        write_record(place, record)
    return place, rows, notes


def _list_folder(out: Path, listed: Sequence[Work]) -> tuple[Path, Record]:
    """The first of `out`, `out/list-2`... whose list holds nothing that the new one lacks."""
    new = {work.recording: work for work in listed}
    for number in count(1):
        place = out if number == 1 else out / f"list-{number}"
        if folders.is_free(place):
            break
        with suppress(TsdetectError):
            earlier = read_record(place)
            if (
                earlier
                and earlier.listed is not None
                and all(
                    work.recording in new and new[work.recording].covers(work)
                    for work in earlier.listed
                )
            ):
                return place, earlier
    return place, Record("", listed=[])


def _claim_list(out: Path) -> None:
    record = read_record(out)
    if record is None or record.source:
        if foreign := folders.matching(out, (*LIST_FILES, folders.RECORD)):
            raise UsageError(
                f"{out / next(iter(foreign))} would be overwritten by the combined sign list. "
                "Move it, or choose another --out."
            )
        write_record(out, Record("", listed=[]))
