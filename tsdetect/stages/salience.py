"""Choose patches without any learning: all of them, or the most colourful."""

import cv2
import numpy as np

from tsdetect.stages import features, gate
from tsdetect.stages.features import Level


def salience(level: Level) -> np.ndarray:
    """For each patch, how far its chromas stray from their surroundings."""
    chromas = gate.normalise(level.cells, gate.FLAT_CELL)[8:10].astype(np.float32) - 128
    span = 3 * features.CELL // level.stride + 1
    summed = cv2.blur(np.abs(chromas).sum(axis=0), (span, span), anchor=(0, 0))
    return summed.ravel()[level.positions()]


def choose(levels: list[Level], salient: int) -> list[np.ndarray]:
    """Positions per level of the `salient` most colourful patches, or of all if that is zero."""
    positions = [level.positions() for level in levels]
    if not salient:
        return positions
    return gate.keep_best(list(zip(positions, map(salience, levels), strict=True)), salient)


def pick(positions: list[np.ndarray], which: np.ndarray) -> list[np.ndarray]:
    """Those of the positions whose rising numbers, counted through all levels, are `which`."""
    starts = np.cumsum([0, *map(len, positions)])
    parts = np.split(which, np.searchsorted(which, starts[1:]))
    return [at[part - start] for at, part, start in zip(positions, parts, starts, strict=False)]
