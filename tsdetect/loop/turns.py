"""How close each frame is to its neighbours, and so how much of a scan they can share."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from tsdetect.results import Turn
from tsdetect.tracking.scene import thumbnail
from tsdetect.video.frame import Frame

# Frames further apart than this show too different a road to share one scan of the pyramid.
MAX_SHARED_GAP_SECONDS = 0.07
SETTLING = 0.1  # Of the usual gap, on each frame: timestamps jitter.
LOOK_AFTER = 0.125  # real seconds
CONTRAST, FEWEST_EDGES = 10, 100  # Grey levels, and cells of a thumbnail that have so many.
# Cells that change, for each edge. On the move there are 0.4 or more.
STANDING, CRAWLING = 0.03, 0.28


def with_turns(
    frames: Iterable[Frame], live: bool, time_lapse: float
) -> Iterator[tuple[Frame, Turn | None]]:
    """Each frame with its turn in the shared scan, or None where it must be scanned whole."""
    previous: tuple[int, float] | None = None
    usual, pace, looked, earlier = 0.0, 1.0, -math.inf, None
    for count, frame in enumerate(frames):
        if frame.time is None:
            yield frame, None
            continue
        now = frame.time * time_lapse
        if previous is None:
            gap = 0.0 if live else math.inf
        else:
            # Dropped frames do not count, or each slow whole scan would bring on the next.
            gap = (now - previous[1]) / (max(frame.index - previous[0], 1) if live else 1)
        previous = frame.index, now
        if gap > MAX_SHARED_GAP_SECONDS:
            yield frame, None
            continue
        if abs(now - looked) >= LOOK_AFTER:
            latest = thumbnail(frame.image)
            pace, looked, earlier = 1.0 if earlier is None else _pace(earlier, latest), now, latest
        usual += (gap - usual) * (SETTLING if usual else 1)
        yield frame, Turn(count, pace * usual) if usual > 0 else Turn(count)


def _pace(earlier: np.ndarray, latest: np.ndarray) -> float:
    """A half while the car crawls, and a quarter while it stands. A bare picture cannot tell."""
    cells = latest.astype(np.int16)
    edges = np.count_nonzero(np.abs(np.diff(cells)) > CONTRAST)
    changed = np.count_nonzero(np.abs(cells - earlier) > CONTRAST)
    if edges < FEWEST_EDGES or changed >= CRAWLING * edges:
        return 1.0
    return 0.5 if changed >= STANDING * edges else 0.25
