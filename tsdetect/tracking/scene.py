"""Whether one frame continues another, by their thumbnails."""

import cv2
import numpy as np

WIDTH, HEIGHT, TILE = 48, 32, 8
TEXTURED = 2.0  # root mean square detail, in grey levels, below which a tile says nothing
STRONGEST = 5.0  # grey levels of detail, so that a wiper's edge cannot outweigh the scene
CONTINUES = 0.6
CUT_TILES = 7  # more than one sign against a blank sky can touch
# The likeness below which a frame is a cut, against the usual likeness of the frames before.
USUAL, CUT_BELOW = (0.6, 0.88, 0.97), (0.15, 0.33, 0.5)

type Detail = tuple[np.ndarray, np.ndarray]  # Of each cell, and its power in each tile.


def thumbnail(image: np.ndarray) -> np.ndarray:
    # Averaging a 4x4 sample of each cell costs a small part of averaging every pixel.
    sample = cv2.resize(image, (4 * WIDTH, 4 * HEIGHT), interpolation=cv2.INTER_NEAREST)
    grey = cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def likeness(first: np.ndarray, second: np.ndarray, least_tiles: int = 4) -> float | None:
    """Correlation of fine detail in the better tiles; None when there is too little of it.

    Detail ignores exposure, and the sky-over-road layout that all drives share. Taking the better
    tiles ignores a wiper or a lorry that covers the rest.
    """
    return _likeness(_detail(first), _detail(second), least_tiles)


def _likeness(first: Detail, second: Detail, least_tiles: int) -> float | None:
    (a, power_a), (b, power_b) = first, second
    textured = np.minimum(power_a, power_b) > TEXTURED**2
    textured[-1] = False  # The bonnet and the camera's caption are alike in all its clips.
    if textured.sum() < least_tiles:
        return None
    correlation = _tile_means(a * b)[textured] / np.sqrt((power_a * power_b)[textured])
    return float(np.sort(correlation)[2 * len(correlation) // 3])


def _detail(small: np.ndarray) -> Detail:
    # Across rows only: horizons and bonnets lie at the same height in unrelated scenes.
    grey = small.reshape(HEIGHT, WIDTH).astype(np.float32)
    detail = (grey - cv2.blur(grey, (5, 1))).clip(-STRONGEST, STRONGEST)
    return detail, _tile_means(detail * detail)


def _tile_means(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, (WIDTH // TILE, HEIGHT // TILE), interpolation=cv2.INTER_AREA)


class CutFinder:
    """A cut is a sudden loss of likeness. A turn or a low frame rate loses it gradually."""

    def __init__(self) -> None:
        self.first: np.ndarray | None = None
        self.latest: np.ndarray | None = None
        self._detail: Detail | None = None
        self._usual = 0.0

    def is_cut(self, image: np.ndarray) -> bool:
        self.latest = thumbnail(image)
        previous, self._detail = self._detail, _detail(self.latest)
        if previous is None:
            self.first = self.latest
            return False
        alike = _likeness(previous, self._detail, CUT_TILES)
        if alike is None:
            return False
        usual, self._usual = self._usual, (self._usual + alike) / 2
        return bool(alike < np.interp(usual, USUAL, CUT_BELOW, left=-1))
