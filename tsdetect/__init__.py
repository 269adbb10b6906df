"""Find traffic signs in dashcam files and live streams on an ordinary CPU."""

from tsdetect.version import __version__ as __version__

# Lazy, so that `tsdetect --help` does not wait for numba and OpenCV.
lazy from tsdetect.detector import Detector
lazy from tsdetect.errors import TsdetectError
lazy from tsdetect.loop.api import detect_video
lazy from tsdetect.loop.frames import FrameResult
lazy from tsdetect.results import Detection
lazy from tsdetect.video.images import read_image

__all__ = ["Detection", "Detector", "FrameResult", "TsdetectError", "detect_video", "read_image"]
