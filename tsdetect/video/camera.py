"""A grabbing thread that keeps only the newest frame, and reconnects when its feed is lost."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from threading import Condition, Event, Thread
from typing import Self

from tsdetect.errors import TsdetectError
from tsdetect.video.feeds import Feed, FeedLost
from tsdetect.video.frame import Frame

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 2.0


class Camera:
    """A context manager to iterate over. Each frame is the newest; those passed over are drops.

    It ends with the feed, `duration` seconds after the first frame, or on `stop`. A feed that is
    lost is opened again for `reconnect` seconds. `notify` gets the messages for the user.
    """

    def __init__(
        self,
        feed: Feed,
        *,
        duration: float | None = None,
        reconnect: float = 0.0,
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.feed = feed
        self.outages: list[str] = []
        self._duration = math.inf if duration is None else duration
        self._reconnect, self._notify = reconnect, notify
        self._deadline = math.inf
        self._newest: Frame | None = None
        self._error: Exception | None = None
        self._changed = Condition()
        self._stopped = Event()
        self._thread = Thread(target=self._grab, name="tsdetect-camera", daemon=True)

    def __enter__(self) -> Self:
        self.feed.ask_permission()
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self._thread.join(0.5)  # A read that hangs in a driver is not worth waiting for.

    def stop(self) -> None:
        with self._changed:
            self._stopped.set()
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Frame]:
        while (frame := self._take()) is not None:
            yield frame
        if self._error is not None:
            raise self._error

    def _take(self) -> Frame | None:
        with self._changed:
            while self._newest is None and not self._stopped.is_set():
                left = self._deadline - time.perf_counter()
                if left <= 0:
                    return None
                self._changed.wait(min(left, 60))
            frame, self._newest = self._newest, None
        return frame

    def _grab(self) -> None:
        try:
            for frame in self._unbroken():
                with self._changed:
                    self._deadline = min(self._deadline, frame.captured + self._duration)
                    if self._stopped.is_set() or frame.captured >= self._deadline:
                        break
                    self._newest = frame
                    self._changed.notify_all()
        except Exception as error:
            self._error = None if self._stopped.is_set() else error
        finally:
            self.stop()

    def _unbroken(self) -> Iterator[Frame]:
        """The feed's frames across its outages. One that never worked is not tried twice."""
        label, has_worked, lost_at, pause = self.feed.label, False, None, FIRST_RETRY_SECONDS
        while not self._stopped.is_set():
            try:
                with closing(self.feed.frames(self._stopped)) as frames:
                    for frame in frames:
                        if lost_at is not None:
                            self._notify(f"{label}: back after {frame.captured - lost_at:.1f} s.")
                        has_worked, lost_at, pause = True, None, FIRST_RETRY_SECONDS
                        yield frame
                return
            except FeedLost as cause:
                if not has_worked:
                    raise TsdetectError(f"{label}: {cause}. {cause.remedy}") from None
                if lost_at is None and not self._stopped.is_set():
                    lost_at = time.perf_counter()
                    self.outages.append(str(cause))
                    self._notify(f"{label}: {cause}; trying again for {self._reconnect:g} s.")
                if time.perf_counter() - (lost_at or 0) >= self._reconnect:
                    raise TsdetectError(
                        f"{label}: gave up after {self._reconnect:g} s: {cause}. "
                        "Check the connection, or wait longer with --reconnect."
                    ) from None
                self._stopped.wait(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
