"""Learnt dense features: one small network on every level of a pyramid of halves.

The trunk gives a cell every `stride` pixels of a level. A patch is the 3 x 3 cells around one, and
is centred at stride * (x + 0.5, y + 0.5). A linear gate reads the middle cell; only for patches
that pass does the head turn all nine into a descriptor. Sieves within the trunk spare its later
layers the places where no patch would pass.
"""

from copy import replace
from functools import cached_property
from math import ceil, log2
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta

from tsdetect.stages import pyramid
from tsdetect.stages.deep.integer_network import Convolution, IntegerNetwork
from tsdetect.stages.kernel import kernel
from tsdetect.stages.pyramid import WHOLE, Part
from tsdetect.stored import Stored, require

SPAN = 3
PER_SURE, CROWDED = 3, 4  # Patches for each that the gate is sure of; times the usual, at most.
SMALLEST_LEVEL = 16
SIEVED_LEVELS = 2  # The rest are a sixteenth of the work, which is not worth a large sign.
LARGEST_SEEN = 56  # Pixels of a level: it has no vote for a larger sign.


class Level(NamedTuple):
    """Cells with their border, the gate's score of each, the frame pixels per level pixel, and
    the frame row of the top."""

    cells: np.ndarray
    scores: np.ndarray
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
        require(self.gate.source == 1 and not self.gate.skip, "the gate must read the cells")
        *sides, length = self.head.check((1, 1, SPAN * SPAN * cells[2]), real=True)
        require(sides == [1, 1], "the head must give one descriptor a patch")
        return length

    def extract(self, image: np.ndarray, part: Part = WHOLE) -> list[Level]:
        """Of the finest level, which is three quarters of the work, only `part.rows`. The part
        has all levels or none."""
        if part.levels != WHOLE.levels or min(image.shape[:2]) < SMALLEST_LEVEL * part.zoom + 2:
            return []
        level, scale, levels = pyramid.reduce(image, part.zoom), float(part.zoom), list[Level]()
        first, last, _ = part.rows.indices(len(image))
        rows = slice(int(first / scale), int(last / scale))
        while min(level.shape[:2]) >= SMALLEST_LEVEL:
            network = self.gated if part.gated and len(levels) < SIEVED_LEVELS else self._unsieved
            cells, scores = network.last_maps(level[None, rows])
            levels.append(Level(cells[0], scores.ravel(), scale, rows.start * scale))
            even = level[: len(level) & -2, : level.shape[1] & -2]
            level = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            scale, rows = 2 * scale, slice(0, None)
        return levels

    def count(self, levels: list[Level]) -> int:
        return sum(len(level.scores) for level in levels)

    def describe(self, levels: list[Level], most: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Squares and descriptors of the best `most` patches that pass the gate; None is all.
        Where signs crowd, there are more, or the plainest signs would take them all."""
        scores = np.concatenate([level.scores for level in levels])
        sure = int(np.count_nonzero(scores > 0))
        most = most and min(max(most, PER_SURE * sure), CROWDED * most)
        passed = np.flatnonzero(scores > (-np.inf if most is None else self.floor))
        if most and len(passed) > most:
            passed = np.sort(passed[np.argpartition(scores[passed], -most)[-most:]])
        squares = np.empty((len(passed), 4), np.float32)
        patches = np.empty((1, 1, len(passed), SPAN * SPAN * levels[0].cells.shape[2]), np.uint8)
        first = 0
        for cells, own, scale, top in levels:
            _gather(cells, first, passed, self.stride * scale, top, squares, patches[0, 0])
            first += len(own)
        return squares, self.head(patches)[0, 0]

    def around(
        self, image: np.ndarray, box: np.ndarray, zoom: float, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """`describe`, of a box's surroundings alone, from the finest level that would see it."""
        size = np.sqrt((box[2:] - box[:2]).prod())
        zoom *= 2 ** max(ceil(log2(size / zoom / LARGEST_SEEN)), 0)
        margin = max(2 * size, LARGEST_SEEN * zoom)
        left, top, right, bottom = (box + margin * np.array([-1, -1, 1, 1])).clip(0).astype(int)
        if not (levels := self.extract(image[top:bottom, left:right], Part(zoom))):
            return np.empty((0, 4), np.float32), np.empty((0, len(self.head.layers[-1].weights)))
        squares, descriptors = self.describe(levels, most)
        return squares + np.array([left, top, left, top], np.float32), descriptors

    @cached_property
    def gated(self) -> IntegerNetwork:
        """The trunk, and then the gate wherever the trunk gave a cell."""
        layers = self.trunk.layers
        gate = replace(self.gate, source=len(layers), where=layers[-1].where)
        return IntegerNetwork((*layers, gate))

    @cached_property
    def _unsieved(self) -> IntegerNetwork:
        return self.gated.everywhere()


@kernel
def _gather(
    cells: np.ndarray,
    first: int,
    passed: np.ndarray,
    step: float,
    top: float,
    squares: np.ndarray,
    patches: np.ndarray,
) -> None:
    """Fill the rows of the `passed` patches that lie on this level, whose own start at `first`."""
    lines, (rows, columns, depth) = cells.reshape(len(cells), -1), cells.shape
    for i in range(len(passed)):
        y, x = divmod(passed[i] - first, columns - 2)
        if 0 <= y < rows - 2:
            squares[i, 0], squares[i, 2] = (x - 1) * step, (x + 2) * step
            squares[i, 1], squares[i, 3] = (y - 1) * step + top, (y + 2) * step + top
            for row in range(SPAN):
                source, target = lines[y + row, x * depth :], patches[i, row * SPAN * depth :]
                for k in range(SPAN * depth):
                    target[k] = source[k]
