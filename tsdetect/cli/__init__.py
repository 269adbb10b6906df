"""The `tsdetect` command. Each command's file imports heavy modules only when it runs."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

import tsdetect
from tsdetect.cli.classify import classify
from tsdetect.cli.compare import compare
from tsdetect.cli.evaluate import evaluate
from tsdetect.cli.inspect import inspect
from tsdetect.cli.live import live
from tsdetect.cli.options import say
from tsdetect.cli.process import abandon_stdout, prepare_command
from tsdetect.cli.profile import profile
from tsdetect.cli.review import review
from tsdetect.cli.run import run
from tsdetect.cli.teach import teach
from tsdetect.cli.train import train
from tsdetect.errors import TsdetectError, without_secrets
lazy from tsdetect.machine import is_closed_pipe

INTERRUPTED = 130

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.command()(run)
app.command()(review)
app.command()(compare)
app.command()(live)
app.command()(profile)
app.command()(teach)
app.command()(train)
app.command()(evaluate)
app.command()(classify)
app.command()(inspect)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tsdetect {tsdetect.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find traffic signs in dashcam files and live streams on an ordinary CPU."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, and turn whatever a user can mend into one line and an exit status."""
    prepare_command()
    typed = sys.argv[1:] if arguments is None else arguments

    def fail(message: str, status: int) -> NoReturn:
        for url in (word for word in typed if "://" in word):  # It may be quoted as a path.
            for quoted in (url, str(Path(url))):
                message = message.replace(quoted, without_secrets(url))
        say(f"error: {message}", style="red")
        sys.exit(status)

    try:
        # The shells of Windows leave *.mp4 to Typer, which expands it only when given None.
        status = app(
            arguments if typed else ["--help"], prog_name="tsdetect", standalone_mode=False
        )
    except KeyboardInterrupt, typer.Abort:
        status = INTERRUPTED
    except TsdetectError as error:
        fail(str(error), error.exit_status)
    except typer.TyperException as error:
        fail(f"{error.format_message()} (see --help)", error.exit_code)
    except OSError as error:
        if sys.platform == "win32" and is_closed_pipe(error):  # Elsewhere Typer does this.
            abandon_stdout()
            sys.exit(1)
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except ImportError as error:
        if not any(name in str(error) for name in ("libGL", "libglib", "libgthread", "libxcb")):
            raise
        fail(
            f"OpenCV cannot load ({error}). Install the system packages libgl1 and libglib2.0-0, "
            "or replace opencv-python with opencv-python-headless.",
            1,
        )
    if status == INTERRUPTED:
        say("Interrupted.")
    sys.exit(status or 0)
