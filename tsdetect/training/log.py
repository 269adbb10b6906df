"""Progress as lines in a file, for a training that runs where no one sees its bars."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from tsdetect.training.context import Context

EVERY = 10.0  # Seconds between the lines of one step.


@dataclass(kw_only=True)
class LoggedContext(Context):
    log: TextIO

    def note(self, line: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), line, file=self.log, flush=True)

    def track[T](self, items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
        noted = -EVERY
        for done, item in enumerate(super().track(items, title, total)):
            if title and time.monotonic() - noted >= EVERY:
                noted = time.monotonic()
                self.note(f"{title}: {done}" + (f" of {total}" if total else ""))
            yield item


@contextmanager
def logged(context: Context, path: Path) -> Iterator[LoggedContext]:
    """It adds to the file, so a resumed run follows the interrupted one."""
    with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        context = LoggedContext(**vars(context), log=file)
        context.note("Started")
        try:
            yield context
        except BaseException as error:
            context.note(f"Stopped: {str(error) or type(error).__name__}")
            raise
