"""Many recordings into one output folder: which folder each of them gets."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tsdetect.errors import TsdetectError, UsageError
from tsdetect.reports.concealing import conceal_crop
from tsdetect.runs import folders
from tsdetect.runs.folders import Record, read_record
from tsdetect.runs.lists import claim_list
from tsdetect.runs.recordings import Recording
from tsdetect.survey.journal import inherit_decisions
from tsdetect.survey.sharing import shareable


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
        claim_list(out)
    private = any(recording.work.private for recording in recordings)
    earlier: dict[str, dict[Path, Record]] = defaultdict(dict)
    for folder in sorted(out.iterdir()):
        try:
            if (record := read_record(folder)) and record.work:
                earlier[record.work.recording][folder] = record
        except TsdetectError as newer:
            warn(f"{newer} Its folder is left as it is.")
    if any(r.work and r.work.private != private for own in earlier.values() for r in own.values()):
        warn(f"{out} will hold results both with and without --private. Do not publish it whole.")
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
            if not fit:
                _inherit(recording, earlier, place)
        yield places
    finally:
        for folder in places.values():
            folders.release_if_unused(folder)


def _inherit(recording: Recording, earlier: Mapping[str, Mapping[Path, Record]], to: Path) -> None:
    """The decisions on this footage, or on this folder of photos before it gained some."""
    same = list(earlier[recording.work.recording])
    if recording.source.images:
        path = shareable(str(recording.source.path))
        same += [
            f for own in earlier.values() for f, record in own.items() if record.source == path
        ]
    inherit_decisions(same, to, conceal_crop if recording.work.private else None)
