"""Find traffic signs in dashcam files and live streams on an ordinary CPU."""

from tsdetect.version import __version__ as __version__

# Lazy, so that `tsdetect --help` does not wait for numba and OpenCV.
lazy from tsdetect.detector import Detector
lazy from tsdetect.errors import TsdetectError
lazy from tsdetect.live.api import Watcher, detect_video
lazy from tsdetect.live.watching import watch
lazy from tsdetect.loop.frames import FrameResult
lazy from tsdetect.results import Detection
lazy from tsdetect.tracking.events import Event
lazy from tsdetect.tracking.limits import SpeedLimit
lazy from tsdetect.video.images import read_image

__all__ = [
    "Detection",
    "Detector",
    "Event",
    "FrameResult",
    "SpeedLimit",
    "TsdetectError",
    "Watcher",
    "detect_video",
    "read_image",
    "watch",
]
