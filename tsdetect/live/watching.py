"""One call from a camera to its events."""

import logging
import math
import os
from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import Any

import scipy.optimize  # noqa: F401  The tracker would stop for this import when signs first crowd.

from tsdetect.detector import Detector
from tsdetect.errors import UsageError
from tsdetect.live.api import chosen_detector
from tsdetect.live.session import Session
from tsdetect.parallel import WAKE_SECONDS
from tsdetect.tracking.events import Event
from tsdetect.video.camera import Camera
from tsdetect.video.feeds import Size, open_feed
lazy from tsdetect.live.links import find_link
lazy from tsdetect.live.receiver import Receiver

log = logging.getLogger("tsdetect")


def watch(
    source: int | str | Path = 0,
    detector: Detector | str | Path = "default",
    *,
    size: Size | None = None,
    fps: float | None = None,
    duration: float | None = None,
    reconnect: float = 20.0,
    gps: str | None = None,
    **settings: Any,
) -> Generator[Event]:
    """Yield the events of a camera, a stream URL, or a file played at its own pace.

    Detection runs on threads of its own, so events wait for a slow loop and none is lost. Leaving
    the loop frees the camera. `detector` and `settings` are as for `detect_video`, and the rest as
    the options of `tsdetect live`.
    """
    if not isinstance(source, int | str | os.PathLike):
        raise TypeError("give a camera number, a URL or a path; push images to a tsdetect.Watcher")
    if not all(
        0 < number < math.inf for number in (fps, duration, *(size or ())) if number is not None
    ):
        raise UsageError("size, fps and duration must be above 0")
    feed = open_feed(str(source), size, fps)
    receiver = Receiver(find_link(gps), notify=log.warning) if gps else None
    detector = chosen_detector(detector, settings)
    detector.warm_up()
    camera = Camera(feed, duration=duration, reconnect=reconnect, notify=log.warning)
    return _events(camera, detector, receiver)


def _events(camera: Camera, detector: Detector, receiver: Receiver | None) -> Generator[Event]:
    waiting: deque[Event] = deque()
    session = Session(camera, detector, [lambda one: waiting.extend(one.events)], receiver=receiver)
    with session.running():
        while not session.ended.is_set() or waiting:
            if waiting:
                yield waiting.popleft()
            elif session.fresh.wait(WAKE_SECONDS):
                session.fresh.clear()
    for warning in camera.feed.warnings:
        log.warning("%s: %s", camera.feed.label, warning)
