"""A run as the terminal sees it: progress, a line for each problem, and the closing summary."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

from tsdetect.cli.options import console, printable, progress, say, warm_up
from tsdetect.detector import Detector
from tsdetect.geo.gps import read_gpx
from tsdetect.runs.batch import claimed, write_combined
from tsdetect.runs.cluster import run_on_cluster
from tsdetect.runs.job import Outcome, run_source
from tsdetect.runs.sources import Source, find_sources
from tsdetect.runs.summary import signs_table, stages_table
from tsdetect.runs.surveying import Settings
from tsdetect.survey.merging import Row, sign_rows
from tsdetect.video.reader import check_span


def run_sources(
    paths: Sequence[Path],
    out: Path,
    load: Callable[..., Detector],
    settings: Settings,
    scheduler: str | None,
    quiet: bool,
) -> bool:
    """Whether every input could be processed."""
    check_span(settings.start, settings.end, settings.every)
    detector = load(warm=False)
    if settings.gpx:
        read_gpx(settings.gpx)
    sources, errors = find_sources(paths)
    _tell(errors, "error")
    if not sources:
        return False
    combined = len(sources) + len(errors) > 1
    finished: dict[Source, Outcome] = {}
    with claimed(sources, out, combined) as places:
        if not scheduler:
            warm_up(detector, quiet)
        began = time.perf_counter()
        with progress(quiet) as bars:
            overall = bars.add_task("Sources", total=len(sources), visible=len(sources) > 1)
            for outcome in (
                run_on_cluster(scheduler, places, load, detector.fingerprint, settings, say)
                if scheduler
                else _run_here(places, detector, settings, bars)
            ):
                record = outcome.record
                _tell([*record.warnings, *record.position_notes, *outcome.notes], "warning")
                _tell(record.errors, "error")
                finished[outcome.source] = outcome
                bars.advance(overall)
    outcomes = [finished[source] for source in sources]
    errors += [error for outcome in outcomes for error in outcome.record.errors]
    surveys = {outcome.folder: outcome.survey for outcome in outcomes if outcome.survey}
    if not surveys:
        return False
    if combined:
        rows, notes = write_combined(out, outcomes, errors)
        _tell(notes, "warning")
    else:
        rows, out = sign_rows(surveys), outcomes[0].folder
    if not quiet:
        _summarise(rows, outcomes, errors, time.perf_counter() - began)
        say(f"Results are in {out}. Open {out / 'report.html'}")
    return not errors


def _run_here(
    places: Mapping[Source, Path], detector: Detector, settings: Settings, bars: Progress
) -> Iterator[Outcome]:
    def report(done: int, expected: int | None) -> None:
        bars.update(task, completed=done, total=expected and max(expected, done))

    for source, folder in places.items():
        task = bars.add_task(printable(source.name), total=None)
        yield run_source(source, folder, detector, settings, report)
        bars.remove_task(task)


def _tell(lines: Sequence[str], kind: str) -> None:
    for line in lines:
        say(f"{kind}: {line}", style="red" if kind == "error" else "yellow")


def _summarise(
    rows: Sequence[Row], outcomes: Sequence[Outcome], errors: Sequence[str], seconds: float
) -> None:
    if rows:
        one_video = len(outcomes) == 1 and not outcomes[0].source.images
        console().print(signs_table(rows, one_video))
    fresh = [outcome.record for outcome in outcomes if outcome.survey and not outcome.skipped]
    line = f"{_count(len(rows), 'sign')} found."
    if frames := sum(record.frames for record in fresh):
        console().print(stages_table(fresh))
        line += f" {_count(frames, 'frame')} in {seconds:.1f} s, {frames / seconds:.0f} a second."
    say(line, style="bold")
    if skipped := sum(outcome.skipped for outcome in outcomes):
        say(f"Skipped {_count(skipped, 'source')} finished earlier (--force redoes them).")
    if damaged := sum(bool(outcome.record.warnings) for outcome in outcomes):
        say(f"{_count(damaged, 'source')} had damaged or missing frames; see above.", "yellow")
    if errors:
        say(f"{_count(len(errors), 'input')} could not be processed; see above.", "red")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
