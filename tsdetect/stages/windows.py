"""Cut small square windows from an image and level their light, as input for a network.

Coordinates are continuous: pixel (x, y) covers x..x+1, y..y+1. A window's affine map takes its
own coordinates, -0.5..0.5 from edge to edge, to the image's.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tsdetect.stages.kernel import kernel
from tsdetect.stored import Stored

BILINEAR_UP_TO = 1.5
MOST_TAPS = 4
# The root opens up dark signs and, being a power, leaves a change of exposure a plain factor.
TONES = np.sqrt(np.arange(256, dtype=np.float32) + 2)
CAST_REMOVED = 0.5
LIMIT = 4.0


class Window(Stored, frozen=True):
    """What a network sees of a box: `size` pixels across it and `margin` of it on every side."""

    size: Annotated[int, Meta(ge=4, le=256)]
    margin: float
    cast_removed: float = CAST_REMOVED
    limit: float = LIMIT

    def __call__(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        pixels = cut(image, box_affines(boxes, self.margin), self.size)
        return normalise(pixels, self.cast_removed, self.limit)


def box_affines(boxes: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """(n, 2, 3) maps of windows that show each box and `margin` times its size on every side."""
    boxes = np.asarray(boxes, np.float32).reshape(-1, 4)
    affines = np.zeros((len(boxes), 2, 3), np.float32)
    affines[:, 0, 0], affines[:, 1, 1] = (boxes[:, 2:] - boxes[:, :2]).T * (1 + 2 * margin)
    affines[:, :, 2] = (boxes[:, :2] + boxes[:, 2:]) / 2
    return affines


def cut(image: np.ndarray, affines: np.ndarray, size: int) -> np.ndarray:
    """(n, size, size, 3) uint8 windows of a BGR image, whose edge pixels repeat outwards."""
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
        raise ValueError(f"expected a BGR uint8 image, not {image.dtype} of {image.shape}")
    windows = np.empty((len(affines), size, size, 3), np.uint8)
    _cut(np.ascontiguousarray(image), np.ascontiguousarray(affines, np.float32), windows)
    return windows


def normalise(
    windows: np.ndarray, cast_removed: float = CAST_REMOVED, limit: float = LIMIT
) -> np.ndarray:
    """float32 windows of the same shape, levelled by the mean and spread of their middle.

    The middle is the sign, so a bright sky around it does not flatten it. Only half of the mean
    colour is removed: all of it would turn a blue sign grey.
    """
    levelled = np.empty(windows.shape, np.float32)
    _normalise(np.ascontiguousarray(windows), TONES, cast_removed, limit, levelled)
    return levelled


@kernel
def _cut(image: np.ndarray, affines: np.ndarray, windows: np.ndarray) -> None:
    size = windows.shape[1]
    for n in range(len(affines)):
        a = affines[n]
        step = max(math.hypot(a[0, 0], a[1, 0]), math.hypot(a[0, 1], a[1, 1])) / size
        if step > BILINEAR_UP_TO:
            _average(image, a, math.ceil(min(step, MOST_TAPS)), windows[n])
        else:
            _interpolate(image, a, windows[n])


@kernel
def _line(a: np.ndarray, row: int, shift: float, last: int, places: np.ndarray) -> None:
    """One image coordinate along a row of a square sampling grid, in 1/256 pixel, clamped."""
    step = np.float32(1 / len(places))
    half = np.float32(0.5)
    start = a[2] + np.float32(shift) + a[1] * ((np.float32(row) + half) * step - half)
    for i in range(len(places)):
        place = start + a[0] * ((np.float32(i) + half) * step - half)
        place = min(place, np.float32(last)) if place > 0 else np.float32(0)
        places[i] = np.int32(place * np.float32(256))


@kernel
def _interpolate(image: np.ndarray, a: np.ndarray, window: np.ndarray) -> None:
    height, width, _ = image.shape
    size, pixels = len(window), image.reshape(-1)
    xs, ys = np.empty(size, np.int32), np.empty(size, np.int32)
    for row in range(size):
        _line(a[0], row, -0.5, width - 1, xs)
        _line(a[1], row, -0.5, height - 1, ys)
        for i in range(size):
            fx, fy = xs[i] & 255, ys[i] & 255
            at = ((ys[i] >> 8) * width + (xs[i] >> 8)) * 3
            right, down = (3 if fx else 0), (3 * width if fy else 0)
            for c in range(3):
                top = pixels[np.uint64(at + c)] * (256 - fx)
                top += pixels[np.uint64(at + right + c)] * fx
                low = pixels[np.uint64(at + down + c)] * (256 - fx)
                low += pixels[np.uint64(at + down + right + c)] * fx
                window[row, i, c] = (top * (256 - fy) + low * fy + 32768) >> 16


@kernel
def _average(image: np.ndarray, a: np.ndarray, taps: int, window: np.ndarray) -> None:
    """Each window pixel is the mean of taps x taps image pixels spread over its area."""
    height, width, _ = image.shape
    size, pixels = len(window), image.reshape(-1)
    xs, ys = np.empty((taps, size * taps), np.int32), np.empty((taps, size * taps), np.int32)
    share = 65536 // (taps * taps)
    for row in range(size):
        for tap in range(taps):
            _line(a[0], row * taps + tap, 0.0, width - 1, xs[tap])
            _line(a[1], row * taps + tap, 0.0, height - 1, ys[tap])
        for i in range(size):
            blue = green = red = 0
            for tap in range(taps):
                for j in range(np.uint64(i * taps), np.uint64(i * taps + taps)):
                    at = ((ys[tap, j] >> 8) * width + (xs[tap, j] >> 8)) * 3
                    blue += pixels[np.uint64(at)]
                    green += pixels[np.uint64(at + 1)]
                    red += pixels[np.uint64(at + 2)]
            window[row, i, 0] = (blue * share + 32768) >> 16
            window[row, i, 1] = (green * share + 32768) >> 16
            window[row, i, 2] = (red * share + 32768) >> 16


@kernel
def _normalise(
    windows: np.ndarray, tones: np.ndarray, cast_removed: float, limit: float, levelled: np.ndarray
) -> None:
    count, size = windows.shape[:2]
    source, target = windows.reshape(count, size, size * 3), levelled.reshape(count, size, size * 3)
    low, high = size // 4, size - size // 4
    columns, offsets = np.empty(size * 3, np.float32), np.empty(size * 3, np.float32)
    for n in range(count):
        total = squares = np.float32(0)
        columns[:] = 0
        for y in range(size):
            for i in range(size * 3):
                target[n, y, i] = tones[source[n, y, i]]
            for i in range(size * 3):
                columns[i] += target[n, y, i]
        for y in range(low, high):
            for i in range(np.uint64(low * 3), np.uint64(high * 3)):
                total += target[n, y, i]
                squares += target[n, y, i] * target[n, y, i]
        middle = 3 * (high - low) ** 2
        level = total / middle
        spread = math.sqrt(max(squares / middle - level * level, 0.0))
        gain = np.float32(1 / (spread + 0.03 * level + 0.05))
        grey = columns.sum() / 3
        for c in range(3):
            offsets[c::3] = level + cast_removed * (columns[c::3].sum() - grey) / (size * size)
        for y in range(size):
            for i in range(size * 3):
                value = (target[n, y, i] - offsets[i]) * gain
                target[n, y, i] = min(max(value, np.float32(-limit)), np.float32(limit))
