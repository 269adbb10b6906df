"""`tsdetect inspect`"""

from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console

from tsdetect.cli.options import printable, say
lazy from tsdetect.model.model import Model
lazy from tsdetect.reports import model_summary
lazy from tsdetect.runs.folders import claim_folder


def inspect(
    model: Annotated[str, typer.Argument(help="A shipped model or a model file.")] = "default",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where a folder with the picture is made.")
    ] = Path("runs"),
) -> None:
    """Show a model's families, names and training data, and draw what it learnt."""
    learnt, console = Model.load(model), Console(markup=False, highlight=False, emoji=False)
    console.print(model_summary.table(learnt, learnt.families))
    console.print("\nTrained on", style="bold")
    for source in learnt.trained_on:
        console.print(f"  {printable(source)}")
    for family, names in (learnt.namer.names_by_family() if learnt.namer else {}).items():
        console.print(f"\nNames of {printable(family)} ({len(names)})", style="bold")
        console.print("\n".join(f"  {printable(name)}" for name in names))
    picture = claim_folder(out, f"{Path(model).stem}-model", model) / "model.png"
    model_summary.draw(learnt, learnt.families, picture)
    say(f"Averaged signs, words and layouts: {picture}")
