"""`tsdetect live`."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tsdetect.cli import options
from tsdetect.cli.options import console, printable, say
from tsdetect.cli.process import abandon_stdout, prevent_pauses
from tsdetect.errors import UsageError
lazy from tsdetect.live.dashboard import show_dashboard
lazy from tsdetect.live.display import why_no_window
lazy from tsdetect.live.links import find_link
lazy from tsdetect.live.receiver import Receiver
lazy from tsdetect.live.recording import Recording
lazy from tsdetect.live.session import Session, Sink
lazy from tsdetect.live.sinks import Lines, Messages
lazy from tsdetect.live.window import Window
lazy from tsdetect.machine import is_closed_pipe
lazy from tsdetect.video.camera import Camera
lazy from tsdetect.video.feeds import Feed, open_feed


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
    events: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write a line when a sign is seen, named or passed; - is standard output.",
        ),
    ] = None,
    gps: Annotated[
        str | None,
        typer.Option(
            metavar="RECEIVER", help="Positions from gpsd, gpsd://HOST:PORT or a serial PORT@BAUD."
        ),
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
    receiver = Receiver(find_link(gps), keep=out is not None, notify=warn) if gps else None
    _check_new({"--jsonl": jsonl, "--events": events})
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
    recording = Recording(out, feed, video=not no_video, explain=explain) if out else None
    lines_on_screen = "-" in (jsonl, events) and sys.stdout.isatty()
    with ExitStack() as stack:
        sinks: list[Sink] = []
        if events:
            sinks.append(stack.enter_context(_lines(events, source)).events)
        if jsonl:
            sinks.append(stack.enter_context(_lines(jsonl, source)).frame)
        sinks.append(Messages(feed, tell))
        session = Session(source, detector, sinks, receiver=receiver, recording=recording)
        stack.callback(_conclude, session, feed, tell, warn)
        prevent_pauses()
        with session.running():
            if not headless and obstacle is None:
                Window(session, explain, say).show()
                return
            if obstacle and session.wait_for_picture():
                tell(f"Going on without a window: {obstacle}.")
            if console().is_terminal and not quiet and not lines_on_screen:
                show_dashboard(session, console(), printable(feed.label))
            else:
                session.wait_for_end()


def _conclude(
    session: Session, feed: Feed, tell: Callable[[str], None], warn: Callable[[str], None]
) -> None:
    for warning in feed.warnings:
        warn(f"{feed.label}: {warning}")
    if feed.slipped_seconds:
        tell(f"Reading could not hold the pace, and lost {feed.slipped_seconds:.1f} s.")
    if session.meter.frames:
        tell(f"{session.meter.summary()}; signs: {session.signs}")
    if session.recording and session.recording.folder:
        for note in session.recording.record.position_notes:
            warn(note)
        tell(f"Recorded in {session.recording.folder}")


def _check_new(targets: dict[str, str | None]) -> None:
    paths = {option: Path(target) for option, target in targets.items() if target}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UsageError(f"{' and '.join(paths)} need two different files.")
    for option, path in paths.items():
        if targets[option] != "-" and path.is_file() and path.stat().st_size:
            raise UsageError(f"{path} exists already; give {option} a new file.")


@contextmanager
def _lines(target: str, camera: Camera) -> Iterator[Lines]:
    file = sys.stdout if target == "-" else Path(target).open("w", encoding="utf-8")  # noqa: SIM115
    try:
        with closing(Lines(file, camera)) as lines:
            yield lines
        if lines.left_out:
            say(f"{lines.left_out} lines were left out for a slow reader.", style="yellow")
    finally:
        try:
            file.flush() if target == "-" else file.close()
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            if target == "-":
                abandon_stdout()
