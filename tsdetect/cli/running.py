"""A run as the terminal sees it: progress, a line for each problem, and the closing summary."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from rich.progress import Progress

from tsdetect.cli.options import console, printable, progress, say, warm_up
from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError
from tsdetect.geo.sources import read_track
from tsdetect.reports.exports import listed_rows
from tsdetect.runs.batch import claimed
from tsdetect.runs.cluster import run_on_cluster
from tsdetect.runs.job import Outcome, consult_neighbours
from tsdetect.runs.lists import Run, write_combined
from tsdetect.runs.local import run_here
from tsdetect.runs.recordings import Recording, find_recordings
from tsdetect.runs.sources import find_sources
from tsdetect.runs.summary import signs_table, stages_table
from tsdetect.runs.surveying import OnProgress
from tsdetect.runs.work import RunOptions
from tsdetect.survey.rows import Row
from tsdetect.video.lapse import TimeLapse, check_time_lapse
from tsdetect.video.reader import check_span


def run_sources(
    paths: Sequence[Path],
    out: Path,
    load: Callable[..., Detector],
    options: RunOptions,
    scheduler: str | None,
    quiet: bool,
) -> bool:
    """Whether every input could be processed."""
    check_span(options.start, options.end, options.every)
    check_time_lapse(options.time_lapse)
    detector = load(warm=False)
    if options.gpx:
        read_track(options.gpx)
    sources, errors = find_sources(paths)
    combined = len(sources) + len(errors) > 1
    recordings, unread = find_recordings(sources, options, detector.fingerprint)
    errors += unread
    _tell(errors, "error")
    if not recordings:
        return False
    finished: dict[Recording, Outcome] = {}
    began = time.perf_counter()

    def get_ready() -> None:
        nonlocal began
        warm_up(detector, quiet)
        began = time.perf_counter()

    with (
        claimed(recordings, out, combined, options.force, lambda line: _tell([line])) as places,
        progress(quiet) as bars,
    ):
        overall = bars.add_task("Sources", total=len(places), visible=len(places) > 1)
        with closing(
            run_on_cluster(scheduler, places, load, options, say)
            if scheduler
            else run_here(places, detector, options, get_ready, partial(_bar, bars))
        ) as arriving:
            for outcome in arriving:
                record = outcome.record
                if record.lapse and record.lapse.factor > 1 and not quiet:
                    say(f"{outcome.recording.source.path}: {_described(record.lapse)}")
                _tell(record.warnings)
                if outcome.survey is None:
                    path, copies = outcome.recording.source.path, outcome.recording.copies
                    record.errors += [f"{copy}: the same as {path}." for copy in copies]
                _tell(record.errors, "error")
                finished[outcome.recording] = outcome
                bars.advance(overall)
    outcomes = [finished[recording] for recording in recordings]
    told = {error for outcome in outcomes for error in outcome.record.errors}
    consult_neighbours(outcomes, options)
    notes = [note for one in outcomes for note in (*one.record.position_notes, *one.notes)]
    _tell(list(dict.fromkeys(notes)))
    _tell([error for one in outcomes for error in one.record.errors if error not in told], "error")
    run = Run(paths, outcomes, list(errors), options.private, is_single=not combined)
    errors += [error for outcome in outcomes for error in outcome.record.errors]
    surveys = {outcome.folder: outcome.survey for outcome in outcomes if outcome.survey}
    try:
        listing = write_combined(out, run) if surveys or combined else None
    except TsdetectError as error:
        if combined:
            raise
        listing = None  # The one source that was asked for has its results.
        _tell([f"the list of all the signs in {out} was not renewed. {error}"])
    _tell(listing.notes if listing else [])
    if surveys and not quiet:
        whole = listing if combined else None
        place = whole.folder if whole else outcomes[0].folder
        rows = whole.rows if whole else listed_rows(place, surveys)
        _summarise(rows, outcomes, errors, time.perf_counter() - began)
        if listing and listing.sources > len(surveys):
            total = f"{_count(len(listing.rows), 'sign')} of all {listing.sources} sources"
            say(f"With earlier runs, {listing.folder / 'signs.csv'} lists the {total}.")
        say(f"Results are in {place}. Open {place / 'report.html'}")
    return not errors


@contextmanager
def _bar(bars: Progress, recording: Recording) -> Iterator[OnProgress]:
    def show(done: int, expected: int | None) -> None:
        bars.update(task, completed=done, total=expected and max(expected, done))

    task = bars.add_task(printable(recording.source.name), total=None)
    yield show
    bars.remove_task(task)


def _described(lapse: TimeLapse) -> str:
    about = "roughly " if lapse.witness == "picture" else ""
    return f"time-lapse of {about}{lapse.factor:.4g}x (from the {lapse.witness})"


def _tell(lines: Sequence[str], kind: str = "warning") -> None:
    for line in lines:
        say(f"{kind}: {line}", style="red" if kind == "error" else "yellow")


def _summarise(
    rows: Sequence[Row], outcomes: Sequence[Outcome], errors: Sequence[str], seconds: float
) -> None:
    if rows:
        one_video = len(outcomes) == 1 and not outcomes[0].recording.source.images
        console().print(signs_table(rows, one_video))
    fresh = [outcome.record for outcome in outcomes if outcome.survey and not outcome.skipped]
    line = f"{_count(len(rows), 'sign')} found."
    if frames := sum(record.frames for record in fresh):
        console().print(stages_table(fresh))
        line += f" {_count(frames, 'frame')} in {seconds:.1f} s, {frames / seconds:.0f} a second."
    say(line, style="bold")
    if skipped := sum(outcome.skipped for outcome in outcomes):
        say(f"Skipped {_count(skipped, 'source')} finished earlier (--force redoes them).")
    if copies := sum(len(outcome.recording.copies) for outcome in outcomes if outcome.survey):
        say(f"Passed over {_count(copies, 'file')} with the same content as another.")
    if damaged := sum(bool(outcome.record.warnings) for outcome in outcomes):
        say(f"{_count(damaged, 'source')} had damaged or missing frames; see above.", "yellow")
    if errors:
        say(f"{_count(len(errors), 'input')} could not be processed; see above.", "red")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
