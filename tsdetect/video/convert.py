"""From whatever a decoder gives to upright, square-pixel, standard-range BGR."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace, ColorTrc, VideoReformatter

from tsdetect.video.frame import check_size

UNTAGGED = 2
REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
# ITU-R BT.2407's matrix from BT.2020 to BT.709 primaries, in BGR order.
WIDE_TO_STANDARD_GAMUT = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]]
)


class Converter:
    """Call it with each `av.VideoFrame` of one stream, from one thread."""

    def __init__(self, pixel_aspect: Fraction | None = None, source: object = "video") -> None:
        self._pixel_aspect = pixel_aspect or 1
        self._source = source
        self._reformatter = VideoReformatter()
        self._orientation: tuple[bool, bool, bool] | None = None

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        width = round(frame.width * max(self._pixel_aspect, 1))
        height = round(frame.height / min(self._pixel_aspect, 1))
        check_size(width, height, self._source)
        # Like players, take untagged high-definition video for BT.709.
        is_hd = frame.colorspace == UNTAGGED and (frame.width >= 1280 or frame.height > 576)
        image: np.ndarray = self._reformatter.reformat(
            frame, format="bgr24", src_colorspace=Colorspace.ITU709 if is_hd else None, threads=1
        ).to_ndarray()
        if frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
            # The matrix is meant for linear light; on coded values it is close, and far cheaper.
            image = cv2.LUT(image, _tone_curve(frame.color_trc))
            image = cv2.transform(image, WIDE_TO_STANDARD_GAMUT)
        if (width, height) != (frame.width, frame.height):
            image = cv2.resize(image, (width, height))
        if self._orientation is None:
            self._orientation = _orientation(frame)
        transpose, mirror, flip = self._orientation
        if transpose:
            image = cv2.transpose(image)
        if mirror or flip:
            image = cv2.flip(image, -1 if mirror and flip else int(mirror))
        return np.ascontiguousarray(image)


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Whether to transpose, then mirror left to right, then flip top to bottom."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    # A stored point (p, q) is shown at (a p + c q, b p + d q).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


@cache
def _tone_curve(transfer: int) -> np.ndarray:
    """A table from PQ or HLG codes (ITU-R BT.2100) to codes for an ordinary display."""
    code = np.linspace(0, 1, 256)
    if transfer == ColorTrc.SMPTE2084:
        root = code ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        nits = 10000 * ratio ** (1 / 0.1593017578125)
    else:
        upper = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(code <= 0.5, code**2 / 3, upper) ** 1.2
    light = nits / REFERENCE_WHITE_NITS
    rolled_off = np.where(light < 0.5, light, 1 - 0.25 / np.maximum(light, 0.5))
    return np.round(255 * rolled_off ** (1 / 2.4)).astype(np.uint8)
