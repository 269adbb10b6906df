"""From verified patches to scored boxes.

Each patch votes for a square. Votes that agree form a candidate, which small networks move onto
the sign and score. The paper's rule, a box around each connected group of patches, is here too.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tsdetect.stages import geometry
from tsdetect.stages.appearance import Patches
from tsdetect.stages.kernel import kernel
from tsdetect.stages.network import Network
from tsdetect.stages.windows import Window
from tsdetect.stored import Stored, expect, require

UNIT_SQUARE = np.array([-0.5, -0.5, 0.5, 0.5], np.float32)
INWARD = np.array([1, 1, -1, -1], np.float32)
BUSY = 0.15  # The share of a batch of candidates that must be signs for the next to be tried.
SAME_SIGN = 0.55  # A box this far inside a better one, or around it, is suppressed.


class Found(NamedTuple):
    """Boxes with their family's index and their log-odds."""

    boxes: np.ndarray
    families: np.ndarray
    logits: np.ndarray

    @classmethod
    def nothing(cls) -> Found:
        return cls(np.empty((0, 4), np.float32), np.empty(0, int), np.empty(0, np.float32))

    def take(self, which: np.ndarray) -> Found:
        return Found(*(column[which] for column in self))


class Votes(Stored, frozen=True):
    """Per word, a linear map from a patch's descriptor to its sign's centre and log side."""

    weights: np.ndarray
    biases: np.ndarray
    agreement: float = 0.4  # Votes that overlap this much are one candidate.

    def check(self, words: int, size: int) -> None:
        expect("vote weights", self.weights, (words, 3, size))
        expect("vote biases", self.biases, (words, 3))

    def group(self, patches: Patches) -> tuple[np.ndarray, np.ndarray]:
        """The candidate that each patch belongs to, and each candidate's square."""
        moves = np.einsum("nd,nkd->nk", patches.points, self.weights[patches.words])
        moves = (moves + self.biases[patches.words]).clip(-1, 1)
        side = geometry.sides(patches.boxes)
        centre = geometry.centres(patches.boxes) + moves[:, :2] * side
        votes = geometry.squares(centre, side * np.exp(moves[:, 2:]))
        groups = geometry.group(votes, patches.scores, self.agreement)
        return groups, geometry.group_means(votes, patches.scores, groups)


class Refiner(Stored, frozen=True):
    """A coarse network for the many candidates, and a fine one for the few that it likes.

    Each gives four offsets, a background logit and one for each family.
    """

    coarse: Network
    fine: Network
    window: Window
    offset_unit: float  # Of a side, per unit of network output.
    largest_offset: float = 0.4
    floor: float = -3.5  # The log-odds that a candidate needs from the coarse network.
    agreement: float = 0.6  # Its boxes that overlap this much go on as one.

    def check(self, families: int) -> None:
        for network in self.coarse, self.fine:
            fits = network.check(self.window.size) == 5 + families
            require(fits, "the refiner's outputs do not fit the families")

    def __call__(self, image: np.ndarray, candidates: np.ndarray) -> Found:
        """Move each promising candidate onto its sign, then score it where it landed."""
        first = self.look(self.coarse, image, candidates)
        first = first.take(np.flatnonzero(first.logits > self.floor))
        if not len(first.boxes):
            return first
        groups = geometry.group(first.boxes, first.logits, self.agreement)
        weights = np.exp(first.logits.clip(max=4))
        return self.look(self.fine, image, geometry.group_means(first.boxes, weights, groups))

    def look(self, network: Network, image: np.ndarray, boxes: np.ndarray) -> Found:
        squares = geometry.squares(geometry.centres(boxes), geometry.sides(boxes))
        outputs, most = network(self.window(image, squares)), self.largest_offset
        offsets = (self.offset_unit * outputs[:, :4]).clip(-most, most)
        families, rows = outputs[:, 5:].argmax(axis=1), np.arange(len(outputs))
        best = outputs[rows, 5 + families]
        outputs[rows, 5 + families] = -np.inf
        logits = best - np.logaddexp.reduce(outputs[:, 4:], axis=1)
        return Found(geometry.absolute(UNIT_SQUARE + offsets, squares), families, logits)


def in_batches(
    refine: Callable[[np.ndarray], Found], candidates: np.ndarray, batch: int, most: int
) -> tuple[Found, int]:
    """Refine the best batch, and more only while they keep turning up signs. Says how many."""
    candidates = candidates[:most]
    found = [refine(candidates[:batch])]
    for start in range(batch, len(candidates), batch):
        if (found[-1].logits > 0).sum() < BUSY * batch:
            break
        found.append(refine(candidates[start : start + batch]))
    examined = min(batch * len(found), len(candidates))
    return Found(*map(np.concatenate, zip(*found, strict=True))), examined


def suppress(boxes: np.ndarray) -> list[int]:
    """Of boxes listed best first, those that no better one covers, whatever its family."""
    clash, kept = geometry.containments(boxes, boxes) > SAME_SIGN, []
    free = np.ones(len(boxes), bool)
    for i in range(len(boxes)):
        if free[i]:
            kept.append(i)
            free &= ~clash[i]
    return kept


def components(patches: Patches, scores: np.ndarray, top: int, trim: float = 0.0) -> Found:
    """A box around each group of overlapping patches, among a family's `top` best (0: all).
    Each of its sides leaves out the share `trim` of the group's score."""
    boxes, families, totals = [], [], []
    for family, members in _best_of_families(patches, scores, top):
        members = members[np.argsort(patches.boxes[members, 0])]
        roots = _connect(patches.boxes[members])
        for root in np.unique(roots):
            part = members[roots == root]
            edges = INWARD * patches.boxes[part]
            box = np.quantile(edges, trim, axis=0, weights=scores[part], method="inverted_cdf")
            boxes.append(INWARD * box)
            families.append(family)
            totals.append(scores[part].sum())
    return Found(np.array(boxes).reshape(-1, 4), np.array(families, int), np.log(totals))


def voted(votes: Votes, patches: Patches, scores: np.ndarray, top: int) -> Found:
    """The squares that a family's `top` best patches (0: all) vote for, best first."""
    found = [Found.nothing()]
    for family, members in _best_of_families(patches, scores, top):
        groups, squares = votes.group(patches._replace(scores=scores).take(members))
        totals = np.bincount(groups, scores[members])
        found.append(Found(squares, np.full(len(squares), family), np.log(totals)))
    every = Found(*map(np.concatenate, zip(*found, strict=True)))
    return every.take(np.argsort(-every.logits))


def _best_of_families(
    patches: Patches, scores: np.ndarray, top: int
) -> Iterator[tuple[int, np.ndarray]]:
    for family in np.unique(patches.families).tolist():
        members = np.flatnonzero(patches.families == family)
        yield family, members[np.argsort(-scores[members])[: top or None]]


@kernel
def _connect(boxes: np.ndarray) -> np.ndarray:
    """Union-find over boxes sorted by their left edge."""
    parent = np.arange(len(boxes))
    for i in range(len(boxes)):
        for j in range(i + 1, len(boxes)):
            if boxes[j, 0] >= boxes[i, 2]:
                break
            if boxes[j, 1] < boxes[i, 3] and boxes[i, 1] < boxes[j, 3]:
                a, b = _root(parent, i), _root(parent, j)
                parent[max(a, b)] = min(a, b)
    for i in range(len(boxes)):
        parent[i] = _root(parent, i)
    return parent


@kernel
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
