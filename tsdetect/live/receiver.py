"""A GPS receiver, read on its own thread, with its fixes put on the camera's clock."""

import math
import time
from array import array
from collections.abc import Callable
from threading import Condition, Event, Thread
from typing import Self

import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.geo.clip import Placement
from tsdetect.geo.places import speed_unit
from tsdetect.geo.route import Fix, Route
from tsdetect.live.links import Link
from tsdetect.results import Unit
from tsdetect.video.lapse import TimeLapse

RETRY_SECONDS = 1.0
SILENCE_SECONDS = 5.0
LAST_FIX_SECONDS = 1.5  # Receivers give a fix a second at least.
CLOCK_SECONDS = 10.0


class Receiver:
    """A context manager. A link that breaks is opened again for as long as it runs.

    `unit` is that of the speed limits where the car was last. With `keep`, the fixes are kept for
    `placement`. `notify` gets the messages for the user.
    """

    def __init__(
        self, link: Link, *, keep: bool = False, notify: Callable[[str], None] = lambda text: None
    ) -> None:
        self.label = link.label
        self.unit: Unit | None = None
        self._link, self._keep, self._notify = link, keep, notify
        self._fix, self._arrived = Fix(math.nan), -math.inf
        self._kept = array("d")  # arrival, UTC, latitude, longitude
        self._fresh, self._stopped = Condition(), Event()
        self._thread = Thread(target=self._listen, name="tsdetect-gps", daemon=True)

    def __enter__(self) -> Self:
        try:
            self._link.open()
        except OSError as error:
            raise TsdetectError(f"{self.label}: {self._link.explain(error)}") from None
        speed_unit(0, 0)  # Loading the borders would otherwise hold up several frames.
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join()

    @property
    def fix(self) -> Fix | None:
        """The latest, unless it is stale."""
        return self._fix if time.perf_counter() - self._arrived < SILENCE_SECONDS else None

    def placement(self, origin: float) -> Placement | None:
        """The route, for frames whose time zero is `origin` on the clock of `perf_counter`.

        It waits for one more fix, so that the route reaches the last frame.
        """
        with self._fresh:
            if self.fix:
                self._fresh.wait(LAST_FIX_SECONDS)
            rows = np.array(self._kept).reshape(-1, 4)
        if len(rows) < 2:
            return None
        arrived, utc = rows.T[:2]
        ahead = clock_offsets(arrived, utc)
        usual = float(np.median(ahead))
        fixes = (Fix(*row) for row in np.column_stack([utc - ahead + usual, rows[:, 2:]]).tolist())
        return Placement(Route(fixes), origin + usual, "fixes", TimeLapse())

    def _listen(self) -> None:
        began, is_open, was_silent = time.perf_counter(), True, False
        while not self._stopped.is_set():
            try:
                if not is_open:
                    self._link.open()
                    is_open = True
                for fix in self._link.read():
                    self._add(fix)
            except OSError:
                self._link.close()
                is_open = False
                self._stopped.wait(RETRY_SECONDS)
            is_silent = time.perf_counter() - max(self._arrived, began) > SILENCE_SECONDS
            if is_silent != was_silent:
                cause = self._link.why_silent if is_open else "the connection broke"
                news = f"no position: {cause}" if is_silent else "has a position"
                self._notify(f"{self.label}: {news}.")
                was_silent = is_silent
        self._link.close()

    def _add(self, fix: Fix) -> None:
        if not (fix.is_valid and math.isfinite(fix.utc)) or fix.utc == self._fix.utc:
            return  # gpsd reports a fix again for each sentence that adds to it.
        with self._fresh:
            self._fix, self._arrived = fix, time.perf_counter()
            if self._keep:
                self._kept.extend((self._arrived, fix.utc, fix.latitude, fix.longitude))
            self._fresh.notify_all()
        self.unit = speed_unit(fix.latitude, fix.longitude)


def clock_offsets(arrived: np.ndarray, utc: np.ndarray) -> np.ndarray:
    """How far the satellites' clock is ahead of ours at each fix, by the promptest of the next few.

    A machine in a car seldom knows the time, its clock drifts, and fixes arrive in fits and starts.
    """
    ahead, ends = utc - arrived, np.searchsorted(arrived, arrived + CLOCK_SECONDS)
    return np.array([ahead[start:end].max() for start, end in enumerate(ends)])
