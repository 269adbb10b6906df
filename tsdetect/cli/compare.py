"""`tsdetect compare`."""

from pathlib import Path
from typing import Annotated

import typer

from tsdetect.cli.options import Quiet, say
lazy from tsdetect.runs.comparing import PAGE, compare_surveys
lazy from tsdetect.survey.changes import KINDS


def compare(
    old: Annotated[
        Path,
        typer.Argument(metavar="OLD", help="A result folder, or an .osm extract.", exists=True),
    ],
    new: Annotated[
        Path,
        typer.Argument(metavar="NEW", help="A later result folder.", exists=True, file_okay=False),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results go.")] = Path("changes"),
    quiet: Quiet = False,
) -> None:
    """List the signs that are new, changed or missing since an earlier survey, or against a map."""
    counts, notes = compare_surveys(old, new, out)
    for note in notes:
        say(f"warning: {note}", style="yellow")
    if not quiet:
        say(", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS) + ".", style="bold")
        say(f"Results are in {out}. Open {out / PAGE}")
