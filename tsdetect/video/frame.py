"""One picture on its way to the detector."""

import time as clock
from dataclasses import dataclass, field

import numpy as np

from tsdetect.errors import TsdetectError

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 16384


@dataclass(slots=True)
class Frame:
    """An upright BGR image with square pixels.

    `index` counts the source's frames, so it skips those dropped. `time` is seconds from the
    first frame, and None for a still. `captured` is on the clock of `time.perf_counter`.
    """

    image: np.ndarray
    index: int
    time: float | None
    source: str = ""
    decode_ms: float = 0.0
    captured: float = field(default_factory=clock.perf_counter)


def check_size(width: int, height: int, source: object, limit: int = MAX_PIXELS) -> None:
    if width * height > limit or max(width, height) > MAX_SIDE * limit / MAX_PIXELS:
        raise TsdetectError(
            f"{source}: {width}x{height} is past the limit of {limit // 10**6} megapixels and "
            f"{MAX_SIDE * limit // MAX_PIXELS} pixels a side. Scale it down first."
        )
