"""Learnt dense features: one small network on every level of a pyramid of halves.

The trunk gives a cell every `stride` pixels of a level. A patch is the 3 x 3 cells around one, and
is centred at stride * (x + 0.5, y + 0.5). A linear gate reads the middle cell; only for patches
that pass does the head turn all nine into a descriptor.
"""

from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta
from numpy.lib.stride_tricks import sliding_window_view

from tsdetect.stages import geometry, pyramid
from tsdetect.stages.deep.integer_network import Convolution, IntegerNetwork
from tsdetect.stages.gate import keep_best
from tsdetect.stages.pyramid import WHOLE, Part
from tsdetect.stored import Stored, require

SPAN = 3
SMALLEST_LEVEL = 16


class Level(NamedTuple):
    """Cells with their border, the frame pixels per level pixel, and the frame row of the top."""

    cells: np.ndarray
    scale: float
    top: float


class LearntFeatures(Stored, frozen=True, tag_field="kind", tag="learnt"):
    trunk: IntegerNetwork
    gate: Convolution
    head: IntegerNetwork
    stride: Annotated[int, Meta(ge=1, le=SMALLEST_LEVEL)]
    floor: float  # The gate's score that a patch needs.

    def check(self) -> int:
        """The length of a descriptor."""
        cells = self.trunk.check((SMALLEST_LEVEL, SMALLEST_LEVEL, 3), real=False)
        require(self.gate.real and self.gate.check([cells, cells]) == (*cells[:2], 1), "a bad gate")
        require(self.gate.source == 1, "the gate must read the cells")
        *sides, length = self.head.check((1, 1, SPAN * SPAN * cells[2]), real=True)
        require(sides == [1, 1], "the head must give one descriptor a patch")
        return length

    def extract(self, image: np.ndarray, part: Part = WHOLE) -> list[Level]:
        """Of the finest level, which is three quarters of the work, only `part.rows`."""
        if min(image.shape[:2]) < SMALLEST_LEVEL * part.zoom + 2:
            return []
        level, scale, levels = pyramid.reduce(image, part.zoom), part.zoom, []
        first, last, _ = part.rows.indices(len(image))
        rows = slice(int(first / scale), int(last / scale))
        while min(level.shape[:2]) >= SMALLEST_LEVEL:
            levels.append(Level(self.trunk(level[None, rows])[0], scale, rows.start * scale))
            even = level[: len(level) & -2, : level.shape[1] & -2]
            level = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            scale, rows = 2 * scale, slice(0, None)
        return levels

    def count(self, levels: list[Level]) -> int:
        return sum((len(level.cells) - 2) * (level.cells.shape[1] - 2) for level in levels)

    def describe(self, levels: list[Level], most: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Squares and descriptors of the best `most` patches that pass the gate; None is all."""
        scored = []
        for level in levels:
            scores = self.gate(2 * [level.cells[None]]).ravel()
            passed = np.flatnonzero(scores > (-np.inf if most is None else self.floor))
            scored.append((passed, scores[passed]))
        centres, sides, patches = [], [], []
        for (cells, scale, top), at in zip(levels, keep_best(scored, most or 2**62), strict=True):
            y, x = np.divmod(at, cells.shape[1] - 2)
            centres.append((np.stack([x, y], axis=1) + 0.5) * (self.stride * scale) + (0, top))
            sides.append(np.full((len(at), 1), SPAN * self.stride * scale))
            patches.append(sliding_window_view(cells, (SPAN, SPAN, cells.shape[2]))[y, x, 0])
        squares = geometry.squares(np.concatenate(centres), np.concatenate(sides))
        row = np.concatenate(patches).reshape(1, 1, len(squares), SPAN * SPAN * cells.shape[2])
        return squares, self.head(row)[0, 0]
