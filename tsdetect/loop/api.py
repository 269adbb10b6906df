"""One call from a video file to its detections."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from warnings import warn

from tsdetect.detector import Detector
from tsdetect.loop.frames import FrameResult, process
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.lapse import check_time_lapse, find_time_lapse
from tsdetect.video.reader import VideoReader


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
) -> Iterator[FrameResult]:
    """Yield each frame with its tracked detections, in order and in constant memory.

    `detector` is a `Detector`, or a model to load with `settings` (see `Detector.load`). A file
    that cannot be opened raises `TsdetectError` at once; damage within one gives a warning.
    `time_lapse` is the real seconds in a second of video; by default the file is asked.
    """
    check_time_lapse(time_lapse)
    if isinstance(detector, str | Path):
        detector = Detector.load(settings.pop("model", detector), **settings)
    elif settings:
        raise TypeError(f"pass {', '.join(settings)} to Detector.load, or name a model instead")
    reader = VideoReader(
        path, start=start, end=end, every=every, stream=stream, threads=detector.threads
    )
    return _results(reader, detector, Tracker(time_lapse or find_time_lapse(path, stream).factor))


def _results(reader: VideoReader, detector: Detector, tracker: Tracker) -> Iterator[FrameResult]:
    with reader:
        yield from process(reader, detector, tracker)
    for warning in reader.warnings:
        warn(f"{reader.path}: {warning}", stacklevel=2)
