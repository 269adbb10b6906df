"""The frame loop with its events, on a video file or on frames that a program pushes."""

import math
import time as clock
from collections import deque
from collections.abc import Collection, Generator, Iterable
from copy import copy
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.loop.frames import FrameResult, process
from tsdetect.results import timed
from tsdetect.tracking.events import Announcer
from tsdetect.tracking.limits import SpeedLimit
from tsdetect.tracking.riding import Riders
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.frame import Frame
from tsdetect.video.lapse import check_time_lapse, find_time_lapse
from tsdetect.video.reader import VideoReader
lazy from tsdetect.detector import Detector, as_bgr


def with_events(
    results: Iterable[FrameResult], announcer: Announcer, riding: Collection[int] | None = None
) -> Generator[FrameResult]:
    """Fill in each frame's events. That counts as tracking, and the result is done after it.

    `riding` is for a caller who already keeps the set of tracks that are on vehicles.
    """
    riders = Riders(announcer.time_lapse)
    for result in results:
        assert result.time is not None
        height, width = result.image.shape[:2]
        with timed(result.latency_ms, "track"):
            if riding is None:
                riders.add(result.image, result.time, result.detections)
            confirmed = [sign.track for sign in result.confirmed]
            result.events = announcer.update(
                result.time, (width, height), result.detections, confirmed, riding or riders.riding
            )
        result.done = clock.perf_counter()
        age_ms = 1e3 * (result.done - result.captured)
        result.waiting_ms = max(age_ms - sum(result.latency_ms.values()), 0.0)
        yield result


def chosen_detector(detector: Detector | str | Path, settings: dict[str, Any]) -> Detector:
    if isinstance(detector, str | Path):
        return Detector.load(settings.pop("model", detector), **settings)
    if settings:
        raise TypeError(f"pass {', '.join(settings)} to Detector.load, or name a model instead")
    return detector


def detect_video(
    path: str | Path,
    detector: Detector | str | Path = "default",
    *,
    start: float = 0.0,
    end: float | None = None,
    every: int = 1,
    stream: int | None = None,
    time_lapse: float | None = None,
    **settings: Any,
) -> Generator[FrameResult]:
    """Yield each frame with its tracked detections and events, in order and in constant memory.

    `detector` is a `Detector`, or a model to load with `settings` (see `Detector.load`). A file
    that cannot be opened raises `TsdetectError` at once; damage within one gives a warning.
    `time_lapse` is the real seconds in a second of video; by default the file is asked.
    """
    check_time_lapse(time_lapse)
    detector = chosen_detector(detector, settings)
    reader = VideoReader(
        path, start=start, end=end, every=every, stream=stream, threads=detector.threads
    )
    return _results(reader, detector, time_lapse or find_time_lapse(path, stream).factor)


def _results(reader: VideoReader, detector: Detector, time_lapse: float) -> Generator[FrameResult]:
    with reader:
        results = process(reader, detector, Tracker(time_lapse, keep_signs=False))
        yield from with_events(results, Announcer(time_lapse))
    for warning in reader.warnings:
        warn(f"{reader.path}: {warning}", stacklevel=2)


class Watcher:
    """Follows the signs in frames that a program pushes, on the caller's thread.

    `detector` and `settings` are as for `detect_video`.
    """

    def __init__(self, detector: Detector | str | Path = "default", **settings: Any) -> None:
        detector = copy(chosen_detector(detector, settings))
        detector.threads = 1  # Then the loop takes one frame for each result.
        detector.warm_up()
        self._announcer = Announcer()
        self._pushed: deque[Frame] = deque()
        results = process(iter(self._pushed.pop, None), detector, Tracker(keep_signs=False))
        self._results = with_events(results, self._announcer)
        self._count, self._time, self._origin = 0, -math.inf, 0.0

    @property
    def speed_limit(self) -> SpeedLimit | None:
        return self._announcer.speed_limit

    def push(self, image: np.ndarray, time: float | None = None) -> FrameResult:
        """Take the next BGR frame. `time` is in seconds; by default, since the first push."""
        now = clock.perf_counter()
        self._origin = self._origin or now
        time = now - self._origin if time is None else float(time)
        if not (math.isfinite(time) and time >= self._time):
            raise TsdetectError(f"a frame's time cannot be {time:g} s after {self._time:g} s")
        if not (image := as_bgr(image)).size:
            raise TsdetectError("the frame is empty")
        self._pushed.append(Frame(image, self._count, time, captured=now))
        self._count, self._time = self._count + 1, time
        return next(self._results)
