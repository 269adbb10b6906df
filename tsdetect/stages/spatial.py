"""The spatial verifier: a linear model of where selected words lie relative to each other.

A patch p of word i looks at a square four times its size. Each patch q of word j in there adds

    score(q) * dot(weights[i, j], phi(displacement of q from p))

to p's score. phi is a spatial Fisher vector or a histogram bin, looked up in a table.
"""

from functools import cache
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from tsdetect.stages.appearance import Patches
from tsdetect.stages.kernel import kernel
from tsdetect.stored import Stored

Kind = Literal["fisher", "histogram"]

NEIGHBOURHOOD = 4.0
SIZE_RATIO = 2.55  # Patches that differ more in size are not neighbours.
TABLE_SIDE = 32
HISTOGRAM_SIDE = 8


class Layout(Stored, frozen=True):
    """`weights` is (word of p, word of q, dimension of phi). `bias` is for a whole bag."""

    kind: Kind
    weights: np.ndarray
    bias: float = 0.0
    neighbourhood: Annotated[float, Meta(ge=1, le=64)] = NEIGHBOURHOOD
    size_ratio: Annotated[float, Meta(ge=1)] = SIZE_RATIO

    def patch_scores(self, patches: Patches) -> np.ndarray:
        table = displacement_table(self.kind)
        pairs = neighbours(patches.boxes, self.neighbourhood, self.size_ratio)
        return _score(pairs, patches.words, patches.scores, table, self.weights)


def spatial_fisher(points: np.ndarray) -> np.ndarray:
    """phi for (n, 2) points of the unit square, under one Gaussian for each quadrant."""
    means = np.array([[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]])
    z = (points[:, None] - means) * np.sqrt(48)  # A uniform half-unit has variance 1 / 48.
    posterior = np.exp(-0.5 * (z * z).sum(axis=2, keepdims=True))
    posterior /= posterior.sum(axis=1, keepdims=True)
    parts = [posterior - 0.25, posterior * z, posterior * (z * z - 1) / np.sqrt(2)]
    return np.concatenate(parts, axis=2).reshape(len(points), -1) / np.sqrt(0.25)


@cache
def displacement_table(kind: Kind) -> np.ndarray:
    """phi at the centre of each of the table's squares, row by row."""
    y, x = (np.indices((TABLE_SIDE, TABLE_SIDE)).reshape(2, -1) + 0.5) / TABLE_SIDE
    if kind == "fisher":
        return spatial_fisher(np.stack([x, y], axis=1)).astype(np.float32)
    bins = (y * HISTOGRAM_SIDE).astype(int) * HISTOGRAM_SIDE + (x * HISTOGRAM_SIDE).astype(int)
    return np.eye(HISTOGRAM_SIDE**2, dtype=np.float32)[bins]


def neighbours(
    boxes: np.ndarray, side: float = NEIGHBOURHOOD, ratio: float = SIZE_RATIO
) -> np.ndarray:
    """Rows of (p, q, table entry) for every q whose centre is in p's square, p itself included."""
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    size = boxes[:, 2] - boxes[:, 0]
    order = np.argsort(x)
    reach = size * np.float32(side / 2)
    first, last = np.searchsorted(x[order], [x - reach, x + reach])
    pairs = np.empty((32 * len(boxes), 3), np.int32)
    while (count := _pair(x, y, size, order, first, last, side, ratio, pairs)) > len(pairs):
        pairs = np.empty((count, 3), np.int32)
    return pairs[:count]


@kernel
def _pair(
    x: np.ndarray,
    y: np.ndarray,
    size: np.ndarray,
    order: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    side: float,
    ratio: float,
    pairs: np.ndarray,
) -> int:
    """Fill `pairs` as far as it goes, and return how many there are."""
    count = 0
    for p in range(len(x)):
        gain = TABLE_SIDE / (side * size[p])
        for q in order[first[p] : last[p]]:
            row = (y[q] - y[p]) * gain + TABLE_SIDE / 2
            if 0 <= row < TABLE_SIDE and size[p] / ratio < size[q] < size[p] * ratio:
                if count < len(pairs):
                    column = min(int((x[q] - x[p]) * gain + TABLE_SIDE / 2), TABLE_SIDE - 1)
                    pairs[count, 0], pairs[count, 1] = p, q
                    pairs[count, 2] = int(row) * TABLE_SIDE + column
                count += 1
    return count


@kernel
def _score(
    pairs: np.ndarray, words: np.ndarray, scores: np.ndarray, table: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    out = np.zeros(len(words), np.float32)
    for i in range(len(pairs)):
        p, q = pairs[i, 0], pairs[i, 1]
        weight, phi, total = weights[words[p], words[q]], table[pairs[i, 2]], np.float32(0)
        for d in range(len(phi)):
            total += weight[d] * phi[d]
        out[p] += scores[q] * total
    return out
