"""A frame as grey and opponent-colour planes at several scales."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.stages.kernel import kernel

SMALLEST_SIDE = 16
LARGE_FRAME = 1.2e6  # Pixels at the working scale.


class Part(NamedTuple):
    """What is scanned of a frame: some levels of some rows, after reducing it `zoom` times."""

    zoom: float = 1
    levels: slice = slice(None)
    rows: slice = slice(0, None)
    gated: bool = True  # Whether what cannot pass the gate may be left out.


WHOLE = Part()


def take_turns(height: int, width: int, zoom: float, turn: int, overlap: int) -> Part:
    """Two parts, or four of a large frame, that share the work evenly and cover it in turn.

    The finest level is half of the work. Its two halves overlap by so many of its own rows.
    """
    finest = slice(0, 1)
    parts = [Part(zoom, finest), Part(zoom, slice(1, None))]
    if height * width > LARGE_FRAME * zoom**2:
        upper = Part(zoom, finest, slice(0, height // 2 + round(overlap * zoom)))
        lower = Part(zoom, finest, slice(height // 2, None))
        parts = [upper, Part(zoom, slice(1, 2)), lower, Part(zoom, slice(2, None))]
    return parts[turn % len(parts)]


class Planes(NamedTuple):
    """Grey at full size; the two chromas at half size, centred on 128."""

    grey: np.ndarray
    red_green: np.ndarray
    blue_yellow: np.ndarray


def reduce(image: np.ndarray, zoom: float) -> np.ndarray:
    """An image of even sides, `zoom` times smaller. Rows and columns left over are ignored."""
    height, width = (int(side / (2 * zoom) + 1e-6) for side in image.shape[:2])
    even = image[: round(2 * zoom * height), : round(2 * zoom * width)]
    # Averaging is fast only by whole factors. Bilinear sampling does the rest, and skips no pixel.
    if (whole := int(zoom)) > 1:
        even = cv2.resize(even, None, fx=1 / whole, fy=1 / whole, interpolation=cv2.INTER_AREA)
    if even.shape[:2] != (2 * height, 2 * width):
        even = cv2.resize(even, (2 * width, 2 * height))
    return even


def split(image: np.ndarray, zoom: float = 1) -> Planes:
    """The planes of a BGR image reduced `zoom` times."""
    even = reduce(image, zoom)
    height, width = len(even) // 2, even.shape[1] // 2
    planes = Planes(np.empty(even.shape[:2], np.uint8), *np.empty((2, height, width), np.uint8))
    _split(np.ascontiguousarray(even).reshape(2 * height, 6 * width), *planes)
    return planes


@kernel
def _split(
    bgr: np.ndarray, grey: np.ndarray, red_green: np.ndarray, blue_yellow: np.ndarray
) -> None:
    """Chromas are (R - G) and (B - (R + G) / 2), over R + G + B + 15 so that exposure cancels."""
    f, (height, width) = np.float32, red_green.shape
    rows = np.empty((2, 3, 2 * width), np.uint8)
    pairs = rows.view(np.uint16)
    for y in range(height):
        for k in range(2):
            source, out = bgr[2 * y + k], grey[2 * y + k]
            blue, green, red = rows[k, 0], rows[k, 1], rows[k, 2]
            for x in range(2 * width):
                blue[x], green[x], red[x] = source[3 * x], source[3 * x + 1], source[3 * x + 2]
            for x in range(2 * width):  # BT.601, in 15-bit fixed point.
                out[x] = np.uint32(3735 * blue[x] + 19235 * green[x] + 9798 * red[x] + 16384) >> 15
        first, second = red_green[y], blue_yellow[y]
        for x in range(width):
            b = _block_mean(pairs[0, 0, x], pairs[1, 0, x])
            g = _block_mean(pairs[0, 1, x], pairs[1, 1, x])
            r = _block_mean(pairs[0, 2, x], pairs[1, 2, x])
            gain = f(255) / (r + g + b + f(15))
            first[x] = min(max(np.int32((r - g) * gain + f(128.5)), 0), 255)
            second[x] = min(max(np.int32((b - f(0.5) * (r + g)) * gain + f(128.5)), 0), 255)


@kernel
def _block_mean(upper: int, lower: int) -> np.float32:
    """Of four bytes, two in each word."""
    return np.float32(
        np.int32((upper & 255) + (upper >> 8) + (lower & 255) + (lower >> 8) + 2) >> 2
    )


def shrink(base: Planes, factors: Sequence[float]) -> list[Planes]:
    """`base` reduced by each of the rising `factors`, for as long as a patch still fits.

    A level comes from one at most twice its size, where bilinear sampling skips no pixel.
    """
    made = {1.0: base}
    for factor in factors:
        if 2 * min(_half_shape(base, factor)) < SMALLEST_SIDE:
            break
        while factor not in made:
            near = [known for known in made if factor <= 2.01 * known]
            source = min(near) if near else max(made)
            step = factor if near else 2 * source
            made[step] = _resize(made[source], _half_shape(base, step))
    return [made[factor] for factor in factors if factor in made]


def _half_shape(base: Planes, factor: float) -> list[int]:
    """Large levels get even sides, since OpenCV halves exactly ten times faster than nearly."""
    sides = [side / factor for side in base.red_green.shape]
    return [round(side) if side < 150 or side % 1 == 0 else 2 * round(side / 2) for side in sides]


def _resize(planes: Planes, half_shape: Sequence[int]) -> Planes:
    height, width = half_shape
    return Planes(
        cv2.resize(planes.grey, (2 * width, 2 * height)),
        cv2.resize(planes.red_green, (width, height)),
        cv2.resize(planes.blue_yellow, (width, height)),
    )
