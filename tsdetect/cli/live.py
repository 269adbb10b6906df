"""`tsdetect live`."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, TextIO

import typer

from tsdetect.cli import options
from tsdetect.cli.options import console, printable, say
from tsdetect.cli.process import abandon_stdout, prevent_pauses
from tsdetect.errors import UsageError
lazy from tsdetect.live.dashboard import show_dashboard
lazy from tsdetect.live.display import why_no_window
lazy from tsdetect.live.session import Session
lazy from tsdetect.live.window import Window
lazy from tsdetect.machine import is_closed_pipe
lazy from tsdetect.video.camera import Camera
lazy from tsdetect.video.feeds import open_feed


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above 0.")
    return value


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    sides = re.fullmatch(r"([1-9][0-9]{1,4}) *[x\u00d7] *([1-9][0-9]{1,4})", text.lower().strip())
    if sides is None:
        raise UsageError(f"--size {text}: give width and height in pixels, as in 1280x720.")
    return int(sides[1]), int(sides[2])


Size = Annotated[
    str | None,
    typer.Option(metavar="WxH", help="Size to ask a camera for; files and streams shrink to it."),
]
Fps = Annotated[
    float | None,
    typer.Option(
        metavar="N", callback=positive, help="Rate to ask a camera for, or play a file at."
    ),
]


def live(
    camera: Annotated[
        str, typer.Argument(help="Camera number, device path, stream URL or video file.")
    ] = "0",
    size: Size = None,
    fps: Fps = None,
    headless: Annotated[
        bool, typer.Option("--headless", help="Show a terminal dashboard, not a window.")
    ] = False,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", callback=positive, help="Stop after this.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Record as `run` does.")
    ] = None,
    no_video: Annotated[
        bool, typer.Option("--no-video", help="Leave annotated.mp4 out of the recording.")
    ] = False,
    jsonl: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write a line per frame; - is standard output."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Colour the surviving patches by visual word.")
    ] = False,
    reconnect: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="How long to retry a lost camera.")
    ] = 20,
    model: options.Model = "default",
    config: options.Config = None,
    threshold: options.Threshold = None,
    threads: options.Threads = None,
    verifier: options.Verifier = None,
    only: options.Only = None,
    quiet: options.Quiet = False,
) -> None:
    """Detect signs as a camera or stream delivers them. Nothing is recorded unless asked."""

    def tell(message: str) -> None:
        if not quiet:
            say(message)

    warn = partial(say, style="yellow")
    feed = open_feed(camera, parse_size(size), fps)
    detector = options.load_detector(
        model,
        config=config,
        threads=threads,
        threshold=threshold,
        verifier=verifier,
        only=only,
        quiet=quiet,
    )
    obstacle = None if headless else why_no_window()
    source = Camera(feed, duration=duration, reconnect=reconnect, notify=warn)
    with _opened(jsonl) as lines:
        session = Session(
            source, detector, tell, out=out, video=not no_video, explain=explain, lines=lines
        )
        lines_on_screen = lines is not None and lines.isatty()

        def watch() -> None:
            if not headless and obstacle is None:
                Window(session, explain, say).show()
                return
            if obstacle and session.wait_for_picture():
                tell(f"Going on without a window: {obstacle}.")
            if console().is_terminal and not quiet and not lines_on_screen:
                show_dashboard(session, console(), printable(feed.label))
            else:
                session.wait_for_end()

        prevent_pauses()
        try:
            session.run(watch)
        finally:
            for warning in feed.warnings:
                warn(f"{feed.label}: {warning}")
            if feed.slipped_seconds:
                tell(f"Reading could not hold the pace, and lost {feed.slipped_seconds:.1f} s.")
            if session.meter.frames:
                tell(f"{session.meter.summary()}; signs: {session.signs}")
            if session.folder:
                tell(f"Recorded in {session.folder}")


@contextmanager
def _opened(jsonl: str | None) -> Iterator[TextIO | None]:
    if jsonl is None:
        yield None
        return
    path = Path(jsonl)
    if jsonl != "-" and path.is_file() and path.stat().st_size:
        raise UsageError(f"{path} exists already; give --jsonl a new file.")
    lines = sys.stdout if jsonl == "-" else path.open("w", encoding="utf-8")
    try:
        yield lines
    finally:
        try:
            lines.flush() if jsonl == "-" else lines.close()
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            if jsonl == "-":
                abandon_stdout()
