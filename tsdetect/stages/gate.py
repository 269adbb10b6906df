"""The gate: boosted trees that drop a patch before its descriptor is built.

Trees of depth two read single bytes from the patch's cells and the ring of cells around it. The
first forest slides along whole rows; the second sees only the survivors, gathered into columns.
"""

from typing import Any

import numpy as np

from tsdetect.stages.features import CELL_GAIN, CHANNELS, ORIENTATIONS, Level
from tsdetect.stages.kernel import kernel
from tsdetect.stored import Stored, expect

SPAN = 6
INPUTS = CHANNELS * SPAN * SPAN
CHUNK = 1024  # Positions scored at a time: few enough for their inputs to stay in cache.
# Leaves are small enough to be summed in bytes, at twice the lanes, four trees at a time.
LARGEST_LEAF, TREES_PER_BYTE = 31, 4
FLAT_CELL = 0.8 * CELL_GAIN  # Added to the local gradient energy, so noise is not blown up.

f32, u8 = np.float32, np.uint8


class Forest(Stored, frozen=True):
    """Per tree: three inputs and thresholds (root, low branch, high branch) and four leaves."""

    inputs: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray
    floor: int

    def check(self) -> None:
        trees, _ = expect("a forest's inputs", self.inputs, (None, 3), np.int32, below=INPUTS)
        expect("a forest's thresholds", self.thresholds, (trees, 3), np.uint8)
        expect("a forest's leaves", self.leaves, (trees, 4), np.int8)

    def score_columns(self, columns: np.ndarray) -> np.ndarray:
        """Scores of examples laid out as (input, example)."""
        count = columns.shape[1]
        return self.score(columns.reshape(-1), np.arange(INPUTS) * count, count)

    def score(self, data: np.ndarray, offsets: np.ndarray, count: int) -> np.ndarray:
        """Scores of `count` examples, where input k of example i is data[offsets[k] + i]."""
        return _score(data, offsets, count, self.inputs, self.thresholds, self.leaves)


class Gate(Stored, frozen=True):
    dense: Forest
    sparse: Forest
    flat_cell: float = FLAT_CELL

    def __call__(self, levels: list[Level], most: int) -> list[np.ndarray]:
        """The positions that pass in each level: the best `most` of them, in a busy frame."""
        views = [View(level, self.flat_cell) for level in levels]
        found = keep_best([view.slide(self.dense) for view in views], 6 * most)
        columns = np.empty((INPUTS, -(-sum(map(len, found)) // 64) * 64), u8)
        starts = np.cumsum([0, *map(len, found)])
        for view, positions, start in zip(views, found, starts, strict=False):
            view.gather(positions, columns, start)
        scores = np.split(self.sparse.score_columns(columns), starts[1:])
        passed = [np.flatnonzero(score >= self.sparse.floor) for score in scores[:-1]]
        return keep_best(
            [(at[i], score[i]) for at, score, i in zip(found, scores, passed, strict=False)], most
        )


def keep_best(scored: list[tuple[np.ndarray, np.ndarray]], most: int) -> list[np.ndarray]:
    """From (positions, scores) per level, the positions of the `most` best scores overall."""
    sizes = [len(positions) for positions, _ in scored]
    if sum(sizes) <= most:
        return [positions for positions, _ in scored]
    best = np.zeros(sum(sizes), bool)
    best[np.argpartition(np.concatenate([s for _, s in scored]), -most)[-most:]] = True
    masks = np.split(best, np.cumsum(sizes)[:-1])
    return [positions[mask] for (positions, _), mask in zip(scored, masks, strict=True)]


class View:
    """One level as the trees see it."""

    def __init__(self, level: Level, flat_cell: float = FLAT_CELL) -> None:
        self.planes = normalise(level.cells, flat_cell)
        _, self.rows, self.columns = self.planes.shape
        self.offsets = _offsets(self.rows, self.columns)

    def positions(self) -> np.ndarray:
        """Every patch that has its ring of cells."""
        y, x = np.ogrid[1 : self.rows - SPAN + 2, 1 : self.columns - SPAN + 2]
        return (y * self.columns + x).ravel()

    def slide(self, forest: Forest) -> tuple[np.ndarray, np.ndarray]:
        """Positions and scores of the patches that reach the forest's floor."""
        count = max((self.rows - SPAN + 1) * self.columns - SPAN + 1, 0)
        scores = forest.score(self.planes.reshape(-1), self.offsets, count)
        return _whole_patches((scores >= forest.floor).nonzero()[0], scores, self.columns)

    def gather(self, positions: np.ndarray, out: np.ndarray, start: int = 0) -> None:
        """Write the inputs of each patch as a column of `out`, from column `start` on."""
        _gather(self.planes.reshape(-1), self.offsets, positions - self.columns - 1, out, start)


@kernel
def _offsets(rows: int, columns: int) -> np.ndarray:
    offsets = np.empty(INPUTS, np.int64)
    for k in range(INPUTS):
        offsets[k] = (k // (SPAN * SPAN) * rows + k // SPAN % SPAN) * columns + k % SPAN
    return offsets


@kernel
def _whole_patches(
    corners: np.ndarray, scores: np.ndarray, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and scores, less those whose window wraps round the end of a row."""
    count, kept = 0, np.empty(len(corners), np.int16)
    for corner in corners:
        if corner % columns <= columns - SPAN:
            corners[count], kept[count] = corner + columns + 1, scores[corner]
            count += 1
    return corners[:count], kept[:count]


@kernel
def _gather(
    data: np.ndarray, offsets: np.ndarray, corners: np.ndarray, out: np.ndarray, start: int
) -> None:
    for k in range(0, INPUTS, SPAN):
        source, rows = data[offsets[k] :], out[k : k + SPAN]
        for i in range(len(corners)):
            at, column = np.uint64(corners[i]), np.uint64(start + i)
            for j in range(SPAN):
                rows[j, column] = source[at + np.uint64(j)]


@kernel
def _score(
    data: np.ndarray,
    offsets: np.ndarray,
    count: int,
    inputs: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    scores, partial = np.zeros(count, np.int16), np.zeros(CHUNK, np.int8)
    for start in range(0, count, CHUNK):
        total = scores[start : start + CHUNK]
        for t in range(len(inputs)):
            root = np.uint64(start + offsets[inputs[t, 0]])
            low = np.uint64(start + offsets[inputs[t, 1]])
            high = np.uint64(start + offsets[inputs[t, 2]])
            at_root, at_low, at_high = thresholds[t, 0], thresholds[t, 1], thresholds[t, 2]
            a, b, c, d = leaves[t, 0], leaves[t, 1], leaves[t, 2], leaves[t, 3]
            for i in range(np.uint64(len(total))):
                if_low = b if data[low + i] > at_low else a
                if_high = d if data[high + i] > at_high else c
                partial[i] += if_high if data[root + i] > at_root else if_low
            if t % TREES_PER_BYTE == TREES_PER_BYTE - 1 or t == len(inputs) - 1:
                for i in range(len(total)):
                    total[i] += partial[i]
                    partial[i] = 0
    return scores


@kernel
def _local_mean(plane: np.ndarray, out: np.ndarray) -> None:
    """The mean over 5 x 5 cells, repeating the edge."""
    rows, columns = plane.shape
    v = np.empty(columns + 4, f32)
    for y in range(rows):
        a, b, c = plane[max(y - 2, 0)], plane[max(y - 1, 0)], plane[y]
        d, e, mean = plane[min(y + 1, rows - 1)], plane[min(y + 2, rows - 1)], out[y]
        for x in range(columns):
            v[x + 2] = f32(a[x]) + f32(b[x]) + f32(c[x]) + f32(d[x]) + f32(e[x])
        v[0] = v[1] = v[2]
        v[columns + 2] = v[columns + 3] = v[columns + 1]
        for x in range(columns):
            mean[x] = (v[x] + v[x + 1] + v[x + 2] + v[x + 3] + v[x + 4]) * f32(1 / 25)


@kernel
def _byte(value: Any) -> np.uint8:
    return u8(np.int32(min(max(value, f32(0)), f32(255))))


@kernel
def normalise(cells: np.ndarray, flat_cell: float) -> np.ndarray:
    """Cells as bytes that change little with exposure, contrast or a colour cast.

    Orientations are divided by the local gradient energy; chromas lose their local mean;
    brightness gets both.
    """
    shape, size = cells.shape[1:], cells[0].size
    source, out = cells.reshape(CHANNELS, size), np.empty((CHANNELS, size), u8)
    gain, mean = np.empty(size, f32), np.empty(size, f32)
    for i in range(size):
        energy = f32(0)
        for k in range(ORIENTATIONS):
            energy += f32(source[k, i])
        gain[i] = energy
    _local_mean(gain.reshape(shape), mean.reshape(shape))
    for i in range(size):
        gain[i] = f32(1) / (mean[i] + f32(flat_cell))
    for k in range(CHANNELS):
        plane, target = source[k], out[k]
        if k < ORIENTATIONS:
            for i in range(size):
                target[i] = _byte(f32(plane[i]) * gain[i] * f32(200))
            continue
        _local_mean(cells[k], mean.reshape(shape))
        for i in range(size):
            weight = gain[i] * f32(50) if k == CHANNELS - 1 else f32(3 / CELL_GAIN)
            target[i] = _byte((f32(plane[i]) - mean[i]) * weight + f32(128))
    return out.reshape(cells.shape)
