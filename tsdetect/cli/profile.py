"""`tsdetect profile`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
lazy import msgspec
lazy from rich.console import Console

from tsdetect.cli import options
from tsdetect.cli.live import Fps, Size, parse_size, positive
from tsdetect.cli.process import prevent_pauses
from tsdetect.errors import TsdetectError, UsageError
lazy from tsdetect.machine import peak_memory_mb
lazy from tsdetect.profiling import latency
lazy from tsdetect.profiling.latency_page import latency_page
lazy from tsdetect.profiling.latency_text import latency_text
lazy from tsdetect.profiling.measuring import SWEEP_THREADS, Profiler, find_log, report_from_log
lazy from tsdetect.results import timed

USUAL_BUDGET_MS = 33.0
# How each kind of report begins, so that one is replaced only by another.
JSON_START = b'{\n  "written_by": "tsdetect profile"'
HTML_START = b"<!doctype html>\n<!-- tsdetect profile -->"


def profile(
    source: Annotated[
        str, typer.Argument(help="Video, images, camera, stream, or the folder or log of a run.")
    ],
    json: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write JSON; - is standard output."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write a page with charts.")
    ] = None,
    budget_ms: Annotated[
        float | None,
        typer.Option(
            metavar="MS",
            callback=positive,
            show_default=f"{USUAL_BUDGET_MS:g}",
            help="Deadline for p99 capture to result. If given, a miss or drops give exit 1.",
        ),
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Find sizes and thread counts that meet the budget.")
    ] = False,
    compare: Annotated[
        Path | None, typer.Option(metavar="OLD.json", help="Show changes from an earlier report.")
    ] = None,
    frames: Annotated[int, typer.Option(metavar="N", min=1, help="Most frames to time.")] = 900,
    duration: Annotated[
        float,
        typer.Option(metavar="SECONDS", callback=positive, help="Longest pass at a camera's pace."),
    ] = 5,
    full_scan: Annotated[
        bool, typer.Option("--full-scan", help="Scan every scale in every frame, as for stills.")
    ] = False,
    no_video: Annotated[
        bool, typer.Option("--no-video", help="Leave out drawing and encoding.")
    ] = False,
    size: Size = None,
    fps: Fps = None,
    model: options.Model = "default",
    config: options.Config = None,
    threshold: options.Threshold = None,
    threads: options.Threads = None,
    verifier: options.Verifier = None,
    quiet: options.Quiet = False,
) -> None:
    """Report where each frame's time goes, and whether results come within a budget."""
    _check_replaceable(json, JSON_START)
    _check_replaceable(html, HTML_START)
    if json and json == html:
        raise UsageError("--json and --html need two different files.")
    baseline = latency.read_report(compare) if compare else None
    budget = budget_ms or USUAL_BUDGET_MS
    if log := find_log(source):
        if sweep:
            raise UsageError("--sweep needs a video or a camera, not a log.")
        report = report_from_log(log, budget)
    else:
        profiler = Profiler(
            source, budget, frames, duration, parse_size(size), fps, full_scan, not no_video
        )
        if not quiet:  # A redrawn bar would take its time from the frames being measured.
            profiler.announce = lambda title: options.say(f"Measuring {title}", "dim")
        if sweep and not profiler.has_pace:
            raise UsageError("--sweep needs a video or a camera, not images.")
        load = partial(
            options.load_detector, model, config=config, threshold=threshold, verifier=verifier
        )
        startup_ms: dict[str, float] = {}
        with timed(startup_ms, "load_model"):
            detector = load(threads=threads, warm=False)
        with timed(startup_ms, "load_kernels" if detector.is_compiled() else "compile_kernels"):
            options.warm_up(detector, quiet)
        prevent_pauses()
        report = profiler.measure(detector)
        report.startup_ms = startup_ms | report.startup_ms
        report.peak_memory_mb = peak_memory_mb()
        chosen = {"config": config, "threshold": threshold, "verifier": verifier}
        report.settings |= {name: str(value) for name, value in chosen.items() if value is not None}
        if sweep:
            counts = (count for count in SWEEP_THREADS if count <= detector.threads)
            report.sweep = profiler.sweep(load(threads=count) for count in counts)
            report.recommended = latency.recommend(report.sweep)
    report.hide_home()
    if baseline:
        report.comparison = latency.compare(str(compare), baseline, report)
    _publish(report, json, html, quiet)
    if budget_ms and not report.budget.met:
        raise TsdetectError(f"{report.verdict}.")


def _check_replaceable(path: Path | None, start: bytes) -> None:
    """Before measuring, so that a mistake costs no time."""
    if path is not None and path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) not in (start, b""):
                raise UsageError(f"{path} exists and is not a latency report; name a new file.")


def _publish(
    report: latency.LatencyReport, json: Path | None, html: Path | None, quiet: bool
) -> None:
    report.source = options.printable(report.source)
    text = msgspec.json.format(msgspec.json.encode(report)).decode() + "\n"
    if not quiet and Path("-") not in (json, html):
        Console().print(latency_text(report))
    for path, content in ((json, text), (html, html and latency_page(report))):
        if path == Path("-"):
            print(content, end="")
        elif path and content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode())
