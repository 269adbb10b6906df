"""Whether a video is a time-lapse, and by what factor.

From a moving car, a corner in the picture can be followed for about half a second before it has
changed too much or left. The share of corners lost between two frames therefore tells how far
apart they were taken: share = 1 - exp(-seconds / CORNER_LIFE).
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import av
import cv2
import msgspec
import numpy as np

from tsdetect.errors import UsageError
from tsdetect.video.demuxer import Demuxer, reading
from tsdetect.video.reader import USUAL_RATE

MOST_FACTOR = 1000
CAPTURE_RATE_TAG, MOST_CAPTURE_RATE = "com.android.capture.fps", 15

CORNER_LIFE = 0.55  # seconds
# The picture cannot tell less than these from fast driving, and the tracker needs no help there.
LEAST_GAP, LEAST_FACTOR = 0.2, 5.0
CALM_GAP, CALM_SHARE = 0.1, 0.2
LONGEST_GAP = 2.0  # seconds; by then hardly a corner is left to count
PLACES, GLANCE, MOST_FRAMES = 8, 8, 120
LEAST_MOVING_SHARE = 0.2
PIXELS, CORNERS, LEAST_CORNERS = 256 * 144, 150, 20
FAINTEST_CORNER = 6e-4  # the smaller eigenvalue, as OpenCV scales it; noise stays below
RETURNS_WITHIN, STILL_WITHIN = 0.7, 0.3  # pixels
FIXED_SHARE = 0.25  # of the corners may belong to the bonnet and the camera's caption


class TimeLapse(msgspec.Struct, frozen=True):
    """Real seconds in a second of video, and who says so: option, gps, tags, picture or none."""

    factor: float = 1.0
    witness: str = "none"


def check_time_lapse(factor: float | None) -> None:
    if factor is not None and not 1 <= factor <= MOST_FACTOR:
        raise UsageError(f"--time-lapse must be from 1 to {MOST_FACTOR}, not {factor:g}.")


def find_time_lapse(path: str | Path, stream: int | None = None) -> TimeLapse:
    """By the file's tags, or else by its picture, which is rough: it cannot know the speed."""
    with reading(Path(path)):
        demuxer = Demuxer(Path(path), stream)
        rate = demuxer.rate or USUAL_RATE
        with suppress(KeyError, ValueError):
            captured = float(demuxer.tags[CAPTURE_RATE_TAG])
            if rate / MOST_FACTOR <= captured <= min(rate / 1.5, MOST_CAPTURE_RATE):
                return TimeLapse(round(rate / captured, 2), "tags")
        # A glance clears ordinary video; the rest gets a longer look.
        for wanted in (GLANCE, MOST_FRAMES):
            samples = []
            for sample in _samples(demuxer, 1 / rate, wanted):
                samples.append(sample)
                # Wipers lose corners too, but leave calm frames between their sweeps.
                if sum(one[0] < CALM_GAP for one in samples if one) > CALM_SHARE * wanted + 1:
                    return TimeLapse()
            moving = np.array([sample for sample in samples if sample])
            if len(moving) < max(LEAST_MOVING_SHARE * len(samples), 2):
                return TimeLapse()
            gap, factor = np.median(moving, axis=0).tolist()
            has_calm = np.quantile(moving[:, 0], CALM_SHARE) < CALM_GAP
            if gap < LEAST_GAP or factor < LEAST_FACTOR or has_calm:
                return TimeLapse()
    return TimeLapse(float(round(factor)), "picture")


def _samples(demuxer: Demuxer, interval: float, count: int) -> Iterator[tuple[float, float] | None]:
    """Real seconds between frames and their factor, across the file; None where the car stands."""
    for pictures, share in demuxer.excerpts(PLACES):
        wanted = math.ceil(count * share)
        # A cut or a flash spoils one pair of frames, so the lesser of two in a row counts.
        for one, other in pairwise(_gaps(islice(pictures, round(MOST_FRAMES * share)), interval)):
            yield (sample := one and other and min(one, other))
            if not (wanted := wanted - bool(sample)):
                break


def _gaps(
    pictures: Iterable[av.VideoFrame], interval: float
) -> Iterator[tuple[float, float] | None]:
    small = ((picture.time or 0, _small(picture)) for picture in pictures)
    for (then, before), (now, after) in pairwise(small):
        if (lost := lost_share(before, after)) is None:
            yield None
        else:
            gap = -CORNER_LIFE * math.log(max(1 - lost, 1e-9))
            gap = min(gap * (1 + gap / 2), LONGEST_GAP)  # The last corners, far off, live longer.
            yield gap, gap / max(now - then, interval)


def _small(picture: av.VideoFrame) -> np.ndarray:
    scale = min(math.sqrt(PIXELS / (picture.width * picture.height)), 1)
    width, height = (max(round(side * scale), 1) for side in (picture.width, picture.height))
    return picture.reformat(width, height, "gray", interpolation="AREA", threads=1).to_ndarray()


def lost_share(before: np.ndarray, after: np.ndarray) -> float | None:
    """Of a grey picture's corners, those that optical flow cannot follow there and back.

    None if there are too few to tell, or if most of them stand still.
    """
    smooth = cv2.blur(before, (3, 3))
    strongest = float(cv2.cornerMinEigenVal(smooth, 3).max())
    if before.shape != after.shape or strongest <= FAINTEST_CORNER:
        return None
    quality = max(FAINTEST_CORNER / strongest, 0.02)
    corners = cv2.goodFeaturesToTrack(smooth, CORNERS, quality, 7)
    if corners is None or len(corners) < LEAST_CORNERS:
        return None
    there, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, None, winSize=(11, 11))
    back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, there, None, winSize=(11, 11))
    kept = np.logical_and(found, returned) & (
        np.linalg.norm(back - corners, axis=2) < RETURNS_WITHIN
    )
    still = np.mean(kept & (np.linalg.norm(there - corners, axis=2) < STILL_WITHIN))
    return None if still > 0.5 else float((1 - kept.mean()) / (1 - min(still, FIXED_SHARE)))
