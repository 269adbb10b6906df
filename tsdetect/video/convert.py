"""From whatever a decoder gives to upright, square-pixel, standard-range BGR."""

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace, ColorTrc, VideoReformatter

from tsdetect.video.frame import check_size
lazy from tsdetect.video.hdr import tone_map  # Spares other video the import of numba.

UNTAGGED = 2


class Converter:
    """Call it with each `av.VideoFrame` of one stream, from one thread."""

    def __init__(self, pixel_aspect: av.AVRational | None = None, source: object = "video") -> None:
        self.pixel_aspect = float(pixel_aspect or 1)
        self._source = source
        self._reformatter = VideoReformatter()
        self._orientation: tuple[bool, bool, bool] | None = None

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        width = round(frame.width * max(self.pixel_aspect, 1))
        height = round(frame.height / min(self.pixel_aspect, 1))
        check_size(width, height, self._source)
        # Like players, take untagged high-definition video for BT.709.
        is_hd = frame.colorspace == UNTAGGED and (frame.width >= 1280 or frame.height > 576)
        image: np.ndarray = self._reformatter.reformat(
            frame, format="bgr24", src_colorspace=Colorspace.ITU709 if is_hd else None, threads=1
        ).to_ndarray()
        if frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
            image = np.ascontiguousarray(image)
            tone_map(image, frame.color_trc)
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
