"""What became of each input, for the report: nothing that is missing goes unsaid."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tsdetect.reports.gallery import SourceState
from tsdetect.runs.folders import Record
from tsdetect.survey.sharing import shareable


def source_states(listing: Record, records: Mapping[Path, Record]) -> list[SourceState]:
    """`records` are those of the sources in the list whose own record is `listing`."""
    states = []
    for folder, record in records.items():
        notes = [shareable(note) for note in _lacks(record)]
        state = SourceState(shareable(record.source), folder, "complete", notes)
        if notes:
            state = SourceState(state.path, folder, "partial", notes)
        states.append(state)
    states += [SourceState(path, None, "failed", why) for path, why in listing.failed.items()]
    states += [
        SourceState(copy, None, "copy", [f"The same as {original}."])
        for copy, original in listing.copies.items()
    ]
    return states


def _lacks(record: Record) -> Iterator[str]:
    yield from (*record.errors, *record.warnings, *record.position_notes)
    if not record.finished and not record.errors:
        yield "The run was stopped before the end. Run the same command again to finish."
    if work := record.work:
        if work.start:
            yield f"The first {work.start:g} s were not read (--start)."
        if work.end is not None:
            yield f"Nothing after {work.end:g} s was read (--end)."
        if work.every > 1:
            yield f"Only one frame in {work.every} was read (--every)."
        if work.only:
            yield f"Only these families were looked for: {', '.join(sorted(work.only))} (--only)."
