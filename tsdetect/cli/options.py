"""What the commands share: options, loading the detector, and standard error."""

from collections.abc import Sequence
from contextlib import nullcontext
from enum import StrEnum
from functools import cache
from typing import Annotated

import typer
lazy from rich import progress as bars
lazy from rich.console import Console

from tsdetect.cli.process import claim_process, quick_start
lazy from tsdetect.detector import Detector


class VerifierName(StrEnum):
    fisher = "fisher"
    histogram = "histogram"
    ngram = "ngram"
    none = "none"


Model = Annotated[str, typer.Option(metavar="NAME|PATH", help="A shipped model or a model file.")]
Config = Annotated[
    str | None, typer.Option(metavar="NAME|PATH", help="A shipped config or a YAML file.")
]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", min=0, max=1, help="Lowest score to report.")
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Cores to use.", show_default="all")
]
Verifier = Annotated[VerifierName | None, typer.Option(help="How spatial layout is checked.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="FAMILY", help="Report only this family. Repeat it, or use commas."),
]


@cache
def console() -> Console:
    """Standard error. Markup is off, since file names may hold square brackets."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str, style: str | None = None) -> None:
    """One unwrapped line on standard error, with control characters made harmless."""
    console().print(printable(message), style=style, soft_wrap=True)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def progress(quiet: bool = False) -> bars.Progress:
    """Progress bars that leave nothing behind, and are drawn only on a terminal."""
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=console(),
        transient=True,
        refresh_per_second=4,
        disable=quiet or not console().is_terminal,
    )


def families(only: Sequence[str] | None) -> list[str]:
    return [family.strip().lower() for item in only or () for family in item.split(",")]


def load_detector(
    model: str = "default",
    *,
    config: str | None = None,
    threads: int | None = None,
    threshold: float | None = None,
    verifier: VerifierName | None = None,
    only: Sequence[str] | None = None,
    quiet: bool = False,
    warm: bool = True,
) -> Detector:
    """The detector that the shared options describe, ready for its first frame if `warm`."""
    claim_process()
    detector = Detector.load(
        model,
        config=config,
        threads=threads,
        threshold=threshold,
        verifier=verifier.value if verifier else None,
        only=families(only),
    )
    if warm:
        warm_up(detector, quiet)
    return detector


def warm_up(detector: Detector, quiet: bool = False) -> None:
    is_compiled = detector.is_compiled()
    if not quiet and not is_compiled:
        say("Compiling the detector for this CPU. Later runs start at once.")
    with quick_start() if is_compiled else nullcontext():  # Compiling makes much garbage.
        detector.warm_up()
