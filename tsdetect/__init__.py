"""Find traffic signs in dashcam files and live streams on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tsdetect.detector import Detector
    from tsdetect.errors import TsdetectError
    from tsdetect.loop.api import detect_video
    from tsdetect.loop.frames import FrameResult
    from tsdetect.results import Detection
    from tsdetect.video.images import read_image

__version__ = "0.1.0"
__all__ = ["Detection", "Detector", "FrameResult", "TsdetectError", "detect_video", "read_image"]

# Imported on first use, so that `tsdetect --help` does not wait for numba and OpenCV.
_HOMES = {
    "Detection": "results",
    "Detector": "detector",
    "FrameResult": "loop.frames",
    "TsdetectError": "errors",
    "detect_video": "loop.api",
    "read_image": "video.images",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
