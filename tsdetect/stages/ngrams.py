"""Visual n-grams: paths through categorical trees over a patch's neighbouring words.

A patch's co-occurrence vector has a slot for each of 3 x 3 positions at the smaller, the same and
the larger scale. A slot holds the word of the patch that lies there. Each word anchors its own
trees, whose nodes ask "is the word in this slot one of this set?". A path to a leaf is an n-gram.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from tsdetect.stages.appearance import Patches
from tsdetect.stages.kernel import kernel
from tsdetect.stored import Stored, expect

SLOTS = 27
SAME_SCALE, ADJACENT_SCALE = 1.1, 1.6  # Largest ratios of patch sizes.
VERIFIER_SPACING = 0.4

Spacing = Annotated[float, Meta(ge=0.125, le=2)]  # Between slots, in patch sides.


class Trees(Stored, frozen=True):
    """Complete trees, indexed (anchor word, tree, node); node n has children 2n + 1 and 2n + 2.

    A node sends a vector right if bit `vector[slots[node]]` of `sets[node]` is one.
    """

    slots: np.ndarray
    sets: np.ndarray

    def check(self, words: int) -> None:
        shape = expect("n-gram slots", self.slots, (words, None, None), np.uint8, below=SLOTS)
        expect("n-gram sets", self.sets, (*shape, words // 8 + 1), np.uint8)

    @property
    def path_count(self) -> int:
        words, trees, nodes = self.slots.shape
        return words * trees * (nodes + 1)

    def paths(self, anchors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The number of the n-gram that each patch (row) matches in each of its word's trees."""
        return _descend(self.slots, self.sets, anchors.astype(np.int64), vectors)


class NgramVerifier(Stored, frozen=True):
    """A patch scores the sum of its n-grams' `values`: the log-odds of lying on a sign."""

    trees: Trees
    values: np.ndarray
    spacing: Spacing = VERIFIER_SPACING

    def patch_scores(self, patches: Patches) -> np.ndarray:
        vectors = cooccurrences(patches.words, surroundings(patches.boxes, self.spacing))
        return self.values[self.trees.paths(patches.words, vectors)].sum(axis=1)


def surroundings(boxes: np.ndarray, spacing: float) -> np.ndarray:
    """For each patch and slot, the other patch nearest to the slot's centre, or -1.

    Slots are squares of `spacing` patch sides, in the order (scale, y, x).
    """
    return _surround(np.ascontiguousarray(boxes), np.argsort(boxes[:, 0] + boxes[:, 2]), spacing)


def cooccurrences(words: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Each slot's word plus one, so that zero is an empty slot."""
    return np.append(words + 1, 0).astype(np.uint16)[around]


@kernel
def _surround(boxes: np.ndarray, order: np.ndarray, spacing: float) -> np.ndarray:
    count = len(order)
    x, y, size = np.empty(count), np.empty(count), np.empty(count)
    for i in range(count):
        box = boxes[order[i]]
        x[i], y[i], size[i] = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0]
    around, nearest = np.full((count, SLOTS), -1, np.int32), np.empty(SLOTS)
    for p in range(count):
        gain, first = 1 / (spacing * size[p]), p
        while first and (x[p] - x[first - 1]) * gain < 1.5:
            first -= 1
        nearest[:] = 1
        for q in range(first, count):
            dx, dy = (x[q] - x[p]) * gain, (y[q] - y[p]) * gain
            if dx >= 1.5:
                break
            if abs(dy) >= 1.5 or q == p:
                continue
            ratio = size[q] / size[p]
            if 1 / ADJACENT_SCALE < ratio < ADJACENT_SCALE:
                scale = int(ratio > 1 / SAME_SCALE) + int(ratio > SAME_SCALE)
                row, column = min(int(dy + 1.5), 2), min(int(dx + 1.5), 2)
                slot = 9 * scale + 3 * row + column
                distance = (dx + 1 - column) ** 2 + (dy + 1 - row) ** 2
                # Grids are full of ties, which rounding must not decide: up and left wins them.
                distance += 1e-3 * (2.3 * (dy + 1 - row) + dx + 1 - column)
                if distance < nearest[slot]:
                    nearest[slot], around[order[p], slot] = distance, order[q]
    return around


@kernel
def _descend(
    slots: np.ndarray, sets: np.ndarray, anchors: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    _, trees, nodes = slots.shape
    paths = np.empty((len(anchors), trees), np.int32)
    for i, anchor in enumerate(anchors):
        for tree in range(trees):
            node = 0
            while node < nodes:
                word = np.int64(vectors[i, slots[anchor, tree, node]])
                node = 2 * node + 1 + (sets[anchor, tree, node, word >> 3] >> (word & 7) & 1)
            paths[i, tree] = (anchor * trees + tree) * (nodes + 1) + node - nodes
    return paths
