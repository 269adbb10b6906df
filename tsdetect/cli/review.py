"""`tsdetect review`"""

import os
from contextlib import suppress
from pathlib import Path
from socket import socket
from typing import Annotated

import typer

from tsdetect.cli.options import say
from tsdetect.errors import TsdetectError
lazy from tsdetect.model.model import Model
lazy from tsdetect.results import FAMILIES
lazy from tsdetect.review.exporting import Exporter
lazy from tsdetect.review.server import LOOPBACK, application, listen, server_for
lazy from tsdetect.review.session import Choice, Session
lazy from tsdetect.runs.results import load_results, result_folder

USUAL_PORT = 8642


def review(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder of `run`.")],
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=65535, help="0 takes any.", show_default=f"{USUAL_PORT} if free"
        ),
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME|PATH", help="The model whose names are offered.")
    ] = "default",
) -> None:
    """Confirm, correct, move and reject signs in the browser."""

    def warn(message: str) -> None:
        say(f"warning: {message}", style="yellow")

    folder = result_folder(folder)
    results, choices = load_results(folder), _choices(Model.load(model))
    with _listening(port) as listener, Exporter(folder, results, warn) as exporter:
        session = Session(folder, results, choices, exporter.schedule)
        if damaged := session.ledger.journal.damaged:
            warn(f"{damaged} of the lines in decisions.jsonl are cut short or damaged, and unused")
        with suppress(KeyboardInterrupt):
            print(f"http://{LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
            say("Open that address. Each decision is saved at once; Ctrl-C ends the review.")
            server_for(application(session, exporter, warn)).run([listener])
    if exporter.trouble:
        raise TsdetectError(f"Mend that, then open and end a review of {folder} again.")


def _choices(model: Model) -> list[Choice]:
    choices = [Choice(family, None) for family in dict.fromkeys((*FAMILIES, *model.families))]
    if namer := model.namer:
        for family, names in namer.names_by_family().items():
            choices += [Choice(family, name, namer.picture(name)) for name in names]
    return choices


def _listening(port: int | None) -> socket:
    """The usual port lets a tab that was left open carry on when the review is started again."""
    try:
        return listen(USUAL_PORT if port is None else port)
    except OSError as error:
        if port is None:
            return listen(0)
        reason = os.strerror(error.errno or 0)
        raise TsdetectError(f"--port {port}: {reason}. Name another, or leave it out.") from None
