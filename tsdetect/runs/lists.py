"""The one sign list of all the recordings in an output folder, however many runs put them there."""

import math
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from tsdetect.errors import TsdetectError, UsageError
from tsdetect.reports.exports import listed_rows
from tsdetect.runs import folders
from tsdetect.runs.folders import LIST_FILES, Record, read_record, write_record
from tsdetect.runs.job import Outcome
from tsdetect.runs.recordings import digest
from tsdetect.runs.results import is_stale, write_list
from tsdetect.runs.sources import NO_SUCH_FILE
from tsdetect.runs.work import Work
from tsdetect.survey.identity import IDS_FILE
from tsdetect.survey.rows import Row
from tsdetect.survey.sharing import shareable
from tsdetect.survey.stored import SURVEY_FILE, load_survey


@dataclass
class Run:
    """What one command was given, and what came of it. `unread` says why an input is no source."""

    paths: Sequence[Path]
    outcomes: Sequence[Outcome]
    unread: Sequence[str]
    private: bool
    is_single: bool


@dataclass
class Listing:
    folder: Path
    rows: list[Row]
    sources: int
    notes: list[str]


def claim_list(out: Path) -> None:
    if foreign := _in_the_way(out):
        raise UsageError(
            f"{out / foreign} would be overwritten by the combined sign list. "
            "Move it, or choose another --out."
        )
    if read_record(out) is None:
        write_record(out, Record("", listed=[], members=[]))


def write_combined(out: Path, run: Run) -> Listing | None:
    """None if `run` had one source, and that adds nothing to a list in `out`."""
    done = {one.folder: one for one in run.outcomes if one.survey}
    own = {folder: outcome.record for folder, outcome in done.items()}
    records = _fullest(own, _earlier(out, own, run.private))
    if not own.keys() <= records.keys():
        if run.is_single:
            return None
        records = own  # A look at less than was seen before gets a list of its own.
    if run.is_single:
        if _in_the_way(out) or (len(records) < 2 and not (out / IDS_FILE).exists()):
            return None
        claim_list(out)
    with FileLock(out / folders.LOCK):
        record = _record_of(records)
        place, earlier = _list_folder(out, record.listed or [])
        _enter_unlisted(record, earlier, run)
        record.is_beside, record.files = place != out, earlier.files
        notes = [f"{out} keeps its earlier sign list; this one is in {place}"] * (place != out)
        surveys = {
            folder: (folder in done and done[folder].survey) or load_survey(folder)
            for folder in records
        }
        if (
            all(outcome.skipped for outcome in done.values())
            and replace(earlier, decisions_key="") == record
            and not is_stale(place, earlier, surveys)
        ):
            return Listing(place, listed_rows(place, surveys), len(records), notes)
        claim = place / folders.RECORD
        since = claim.stat().st_mtime if claim.exists() else math.inf
        write_record(place, replace(earlier, finished=False))
        _adopt_ids(place, [f for f in records if f not in done or done[f].had_results], since)
        rows, moved = write_list(place, record, records, surveys)
    return Listing(place, rows, len(records), notes + moved)


def _in_the_way(out: Path) -> str | None:
    with suppress(TsdetectError):
        if (record := read_record(out)) and not record.source:
            return None
    return next(iter(folders.matching(out, (*LIST_FILES, IDS_FILE, folders.RECORD))), None)


def _earlier(out: Path, own: Collection[Path], private: bool) -> dict[Path, Record]:
    """The results of other runs, the newest first."""
    records = {}
    for path in sorted(out.glob(f"*/{SURVEY_FILE}"), key=lambda path: -path.stat().st_mtime):
        with suppress(TsdetectError):  # `claimed` has told of it.
            record = None if path.parent in own else read_record(path.parent)
            if record and record.work and record.work.private == private:
                records[path.parent] = record
    return records


def _fullest(own: Mapping[Path, Record], earlier: Mapping[Path, Record]) -> dict[Path, Record]:
    """Without those that another run of their recording outdoes, or equals and precedes here."""
    kept: dict[str, dict[Path, Record]] = {}
    for folder, record in {**own, **earlier}.items():
        rivals = kept.setdefault(_work(record).recording, {})
        if not any(_outdoes(rival, record) for rival in rivals.values()):
            for outdone in [other for other, rival in rivals.items() if _outdoes(record, rival)]:
                del rivals[outdone]
            rivals[folder] = record
    return dict(sorted(item for rivals in kept.values() for item in rivals.items()))


def _outdoes(one: Record, other: Record) -> bool:
    return one.finished >= other.finished and _work(one).covers(_work(other))


def _work(record: Record) -> Work:
    """The list is the same whichever pictures were written beside it."""
    assert record.work
    return replace(record.work, outputs=frozenset())


def _record_of(records: Mapping[Path, Record]) -> Record:
    states = [(one.position_key, one.files.get(SURVEY_FILE)) for one in records.values()]
    return Record(
        "",
        finished=True,
        listed=[_work(record) for record in records.values()],
        members=[folder.name for folder in records],
        position_key=digest(states),
        frames=sum(record.frames for record in records.values()),
    )


def _enter_unlisted(record: Record, earlier: Record, run: Run) -> None:
    """The inputs that failed or were copies: this run's, and those of others not given again."""
    given = [Path(shareable(str(path))) for path in run.paths]

    def is_old(path: str) -> bool:
        return not any(map(Path(path).is_relative_to, given))

    record.failed = {
        path: why
        for path, why in earlier.failed.items()
        if is_old(path) and not why[0].endswith(NO_SUCH_FILE)
    }
    record.copies = {path: same for path, same in earlier.copies.items() if is_old(path)}
    record.errors = [shareable(line) for line in run.unread]
    for line in record.errors:
        record.failed[line.partition(": ")[0]] = [line]
    for outcome in run.outcomes:
        path = shareable(str(outcome.recording.source.path))
        errors = [shareable(line) for line in outcome.record.errors]
        record.errors += errors
        if outcome.survey is None:
            record.failed[path] = errors
        record.copies |= {shareable(str(copy)): path for copy in outcome.recording.copies}


def _list_folder(out: Path, listed: Sequence[Work]) -> tuple[Path, Record]:
    """The first of `out`, `out/list-2`... whose list holds nothing that the new one lacks."""
    new: dict[str, list[Work]] = {}
    for work in listed:
        new.setdefault(work.recording, []).append(work)
    for number in count(1):
        place = out if number == 1 else out / f"list-{number}"
        if folders.is_free(place):
            break
        with suppress(TsdetectError):
            earlier = read_record(place)
            if earlier and earlier.listed is not None:
                rivals = ((work, new.get(work.recording, ())) for work in earlier.listed)
                if all(any(one.covers(work) for one in some) for work, some in rivals):
                    return place, earlier
    return place, Record("", listed=[], members=[])


def _adopt_ids(place: Path, older: Sequence[Path], since: float) -> None:
    """A first list of several goes on from the ids that the user has seen longest. Those given
    `since` the list was claimed are of a run that was cut short, and finished in any order."""
    kept = [folder / IDS_FILE for folder in older if (folder / IDS_FILE).is_file()]
    kept = [path for path in kept if path.stat().st_mtime <= since]
    if kept and not (place / IDS_FILE).exists():
        shutil.copyfile(min(kept, key=lambda path: path.stat().st_mtime), place / IDS_FILE)
