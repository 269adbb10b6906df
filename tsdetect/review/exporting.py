"""Write the exports again whenever the user pauses. The decisions themselves are saved at once."""

import threading
from collections.abc import Callable, Collection
from pathlib import Path

from tsdetect.errors import TsdetectError
from tsdetect.runs.folders import read_record
from tsdetect.runs.results import Results, is_stale, rewrite_exports

# Seconds without a decision. Writing a long list takes long, and would slow the page meanwhile.
PAUSE, PAUSE_A_SIGN = 1.0, 0.0005


class Exporter:
    """A context manager that leaves no export behind the decisions. `trouble` is why one is."""

    def __init__(self, folder: Path, results: Results, warn: Callable[[str], None]) -> None:
        self._folder, self._warn = folder, warn
        self._pause = PAUSE + PAUSE_A_SIGN * len(results.rows)
        self.trouble: str | None = None
        self._due: set[Path] = set()
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._timer: threading.Timer | None = None
        # A crash may have come between a decision and its exports.
        stale = [one for one, record in results.records.items() if is_stale(one, record, [one])]
        if (record := read_record(folder)) and is_stale(folder, record, results.surveys):
            stale.append(folder)
        if stale:
            self.schedule(stale)

    def __enter__(self) -> Exporter:
        return self

    def __exit__(self, *error: object) -> None:
        if self._timer:
            self._timer.cancel()
        self._write()

    def schedule(self, touched: Collection[Path]) -> None:
        with self._lock:
            self._due.update(touched)
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(self._pause, self._write)
            self._timer.start()

    def _write(self) -> None:
        with self._writing:
            with self._lock:
                due, self._due = self._due, set()
            if not due:
                return
            try:
                notes, self.trouble = rewrite_exports(self._folder, sorted(due)), None
            except (OSError, TsdetectError) as error:  # Such as a CSV that Excel holds open.
                self.trouble = f"Decisions are saved, but the exports are out of date: {error}"
                notes = [self.trouble]
                with self._lock:
                    self._due |= due
            for note in notes:
                self._warn(note)
