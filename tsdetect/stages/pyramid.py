"""A frame as grey and opponent-colour planes at several scales."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.stages.kernel import kernel

SMALLEST_SIDE = 16


class Planes(NamedTuple):
    """Grey at full size; the two chromas at half size, centred on 128."""

    grey: np.ndarray
    red_green: np.ndarray
    blue_yellow: np.ndarray


def split(image: np.ndarray, zoom: int = 1) -> Planes:
    """The planes of a BGR image reduced `zoom` times. Rows and columns left over are ignored."""
    height, width = image.shape[0] // (2 * zoom), image.shape[1] // (2 * zoom)
    even = image[: 2 * zoom * height, : 2 * zoom * width]
    if zoom > 1:
        even = cv2.resize(even, (2 * width, 2 * height), interpolation=cv2.INTER_AREA)
    half = cv2.resize(even, (width, height), interpolation=cv2.INTER_LINEAR)
    chromas = np.empty((2, height, width), np.uint8)
    _chromas(half.reshape(-1), chromas[0].reshape(-1), chromas[1].reshape(-1))
    return Planes(cv2.cvtColor(even, cv2.COLOR_BGR2GRAY), chromas[0], chromas[1])


@kernel
def _chromas(bgr: np.ndarray, red_green: np.ndarray, blue_yellow: np.ndarray) -> None:
    """(R - G) and (B - (R + G) / 2), over R + G + B + 15 so that exposure cancels."""
    f = np.float32
    for i in range(len(red_green)):
        b, g, r = f(bgr[3 * i]), f(bgr[3 * i + 1]), f(bgr[3 * i + 2])
        gain = f(255) / (r + g + b + f(15))
        red_green[i] = min(max(np.int32((r - g) * gain + f(128.5)), 0), 255)
        blue_yellow[i] = min(max(np.int32((b - f(0.5) * (r + g)) * gain + f(128.5)), 0), 255)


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
