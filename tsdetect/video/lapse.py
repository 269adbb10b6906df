"""Whether a video is a time-lapse, and by what factor."""

from pathlib import Path

import msgspec

from tsdetect.errors import UsageError
from tsdetect.video.reader import VideoReader

MOST_FACTOR = 1000
LEAST_FACTOR = 1.5  # Below it, a camera has merely dropped frames.


class TimeLapse(msgspec.Struct, frozen=True):
    """Real seconds in a second of video, and who says so: option, gps, tags, picture or none."""

    factor: float = 1.0
    witness: str = "none"


def check_time_lapse(factor: float | None) -> None:
    if factor is not None and not 1 <= factor <= MOST_FACTOR:
        raise UsageError(f"--time-lapse must be from 1 to {MOST_FACTOR}, not {factor:g}.")


def find_time_lapse(path: str | Path, stream: int | None = None) -> TimeLapse:
    with VideoReader(path, stream=stream) as reader:
        try:
            factor = float(reader.tags["com.android.capture.fps"]) and reader.rate / float(
                reader.tags["com.android.capture.fps"]
            )
        except KeyError, ValueError:
            factor = 1.0
    return TimeLapse(factor, "tags") if LEAST_FACTOR <= factor <= MOST_FACTOR else TimeLapse()
