"""`tsdetect run`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tsdetect.cli.options import (
    Config,
    Model,
    Only,
    Quiet,
    Threads,
    Threshold,
    Verifier,
    families,
    load_detector,
    say,
)
from tsdetect.cli.process import quick_start
from tsdetect.reports.labels import LabelFormat
lazy from tsdetect.runs.work import RunOptions


def _seconds(text: str) -> float:
    """Seconds, MM:SS or HH:MM:SS, with an optional sign."""
    try:
        parts = [float(part) for part in str(text).removeprefix("-").split(":")]
    except ValueError:
        parts = []
    if not 0 < len(parts) <= 3 or not all(0 <= part < math.inf for part in parts):
        raise typer.BadParameter(f"{text!r} is not a time. Write 90, 1:30 or 0:01:30.5.")
    seconds = sum(part * 60**place for place, part in enumerate(reversed(parts)))
    return -seconds if str(text).startswith("-") else seconds


_time = partial(typer.Option, parser=_seconds, metavar="TIME")


def run(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE", help="Videos, images or folders.", readable=False),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results go.")] = Path("runs"),
    no_video: Annotated[
        bool, typer.Option("--no-video", help="Write no annotated video or images.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Draw the patches behind each detection.")
    ] = False,
    start: Annotated[float | None, _time(help="Begin here: seconds, or MM:SS.")] = None,
    end: Annotated[float | None, _time(help="Stop here.")] = None,
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Take one video frame in N.")] = 1,
    stream: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Video stream of a file, from 0.")
    ] = None,
    time_lapse: Annotated[
        float | None,
        typer.Option(
            metavar="FACTOR", help="Real seconds in a second of video.", show_default="found"
        ),
    ] = None,
    only: Only = None,
    gpx: Annotated[
        Path | None, typer.Option(metavar="FILE", help="GPS track of the drive: GPX or NMEA.")
    ] = None,
    gpx_offset: Annotated[
        float | None, _time(help="Added to the camera's clock to give UTC.")
    ] = None,
    labels: Annotated[
        LabelFormat | None, typer.Option(help="Also write the detections as a data set.")
    ] = None,
    private: Annotated[
        bool, typer.Option("--private", help="Blur all but the signs, and leave out the sound.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Redo finished sources too.")] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread sources over a Dask cluster.")
    ] = None,
    model: Model = "default",
    config: Config = None,
    threshold: Threshold = None,
    threads: Threads = None,
    verifier: Verifier = None,
    quiet: Quiet = False,
) -> None:
    """Detect signs in video files, images, or folders of either."""
    with quick_start():
        from tsdetect.cli.running import run_sources

    options = RunOptions(
        video=not no_video,
        explain=explain,
        start=start or 0.0,
        end=end,
        every=every,
        stream=stream,
        time_lapse=time_lapse,
        gpx=gpx,
        gpx_offset=gpx_offset,
        labels=labels,
        only=frozenset(families(only)),
        force=force,
        private=private,
    )
    if scheduler:  # Each worker thread takes a source, and starts in a folder of its own.
        model, config, threads = _anchored(model), config and _anchored(config), threads or 1
    load = partial(
        load_detector,
        model,
        config=config,
        threads=threads,
        threshold=threshold,
        verifier=verifier,
        only=only,
        quiet=quiet,
    )
    try:
        succeeded = run_sources(sources, out, load, options, scheduler, quiet)
    except KeyboardInterrupt:
        say(f"What was processed is in {out}. Run the same command again to finish.")
        raise
    if not succeeded:
        raise typer.Exit(1)


def _anchored(name_or_path: str) -> str:
    return str(Path(name_or_path).absolute()) if Path(name_or_path).is_file() else name_or_path
