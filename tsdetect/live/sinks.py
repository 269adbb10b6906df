"""What `tsdetect live` writes as results come: messages, and lines of JSON."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TextIO

from tsdetect.loop.frames import FrameResult
from tsdetect.machine import is_closed_pipe
from tsdetect.reports.drawing import label
from tsdetect.survey.sharing import shareable
from tsdetect.tracking.limits import SpeedLimit
from tsdetect.video.camera import Camera
from tsdetect.video.feeds import Feed


def limit_text(limit: SpeedLimit | None) -> str:
    return f"speed limit {limit or 'unknown'}"


class Messages:
    """The camera's mode, each new sign, and each change of the limit."""

    def __init__(self, feed: Feed, notify: Callable[[str], None]) -> None:
        self._feed, self._notify = feed, notify
        self._has_begun = False
        self._limit: SpeedLimit | None = None

    def __call__(self, result: FrameResult) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._notify(self._mode(result))
        for event in result.events:
            if event.kind == "seen":
                self._notify(f"{event.time:7.1f} s  #{event.sign.track}  {label(event.sign)}")
            if event.speed_limit != self._limit:
                self._limit = event.speed_limit
                self._notify(f"{event.time:7.1f} s  {limit_text(self._limit)}")

    def _mode(self, first: FrameResult) -> str:
        feed, (height, width) = self._feed, first.image.shape[:2]
        gave = f"{width}x{height}" + (f" at {feed.rate:.4g} fps" if feed.rate else "")
        asked = [f"{feed.size[0]}x{feed.size[1]}"] if feed.size else []
        asked += [f"{feed.fps:g} fps"] if feed.fps else []
        return f"{feed.label}: {gave}" + (f" (asked for {', '.join(asked)})" if asked else "")


class Lines:
    """Writes on a thread of its own, so that a slow reader holds up no frame and misses no sign.

    Events wait for it. Lines of frames are left out while it is `MOST_WAITING` behind. When the
    reader has had enough, as `head` does, the camera stops.
    """

    MOST_WAITING = 1000

    def __init__(self, file: TextIO, camera: Camera) -> None:
        self._file, self._camera = file, camera
        self._thread = ThreadPoolExecutor(1, "tsdetect-lines")
        self._given = self._written = self.left_out = 0
        self._error: OSError | None = None

    def frame(self, result: FrameResult) -> None:
        if self._given - self._written < self.MOST_WAITING:
            self._give(replace(result, source=shareable(result.source)).to_json())
        else:
            self.left_out += 1

    def events(self, result: FrameResult) -> None:
        for event in result.events:
            self._give(event.to_json())

    def close(self) -> None:
        self._thread.shutdown()
        if self._error and not is_closed_pipe(self._error):
            raise self._error

    def _give(self, line: str) -> None:
        self._given += 1
        self._thread.submit(self._write, line)

    def _write(self, line: str) -> None:
        try:
            if self._error is None:
                self._file.write(f"{line}\n")
                self._file.flush()
        except OSError as error:
            self._error = error
            self._camera.stop()
        self._written += 1
