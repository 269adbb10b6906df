"""The sparse appearance filter: keep patches that lie in a selected word and score above zero."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsdetect.config import Normalisation, PatchScore
from tsdetect.stages import fisher
from tsdetect.stages.kernel import kernel
from tsdetect.stages.vocabulary import Assignment, Vocabulary
from tsdetect.stored import Stored, expect

CHUNK = 4096


class Patches(NamedTuple):
    """Patches that passed. `words` counts within the selected ones; `points` are projected."""

    boxes: np.ndarray
    words: np.ndarray
    families: np.ndarray
    scores: np.ndarray
    points: np.ndarray

    def take(self, which: np.ndarray) -> Patches:
        return Patches(*(column[which] for column in self))


class Appearance(Stored, frozen=True):
    """`weights` is (family, selected word, Fisher dimension); a family's unused words are zero."""

    vocabulary: Vocabulary
    selected: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    soft: bool
    normalisation: Normalisation
    patch_score: PatchScore
    margin: float = 0.0  # Added to every patch score; set for recall on validation signs.

    def check(self, families: int, length: int) -> tuple[int, int]:
        """The counts of selected words and dimensions, if descriptors of this `length` fit."""
        words, size = self.vocabulary.check(length)
        (selected,) = expect("selected words", self.selected, (None,), np.int64, below=words)
        expect("appearance weights", self.weights, (families, selected, 2 * size + 1))
        expect("appearance biases", self.biases, (families,))
        return selected, size

    def filter(self, boxes: np.ndarray, points: np.ndarray) -> tuple[Patches, int]:
        """The positive patches, and how many lay in a selected word."""
        return self.filter_assigned(boxes, points, self.vocabulary.assign(points, self.soft))

    def filter_assigned(
        self, boxes: np.ndarray, points: np.ndarray, assignment: Assignment
    ) -> tuple[Patches, int]:
        slots = self._slots[assignment.words[: len(points)]]
        inside = np.flatnonzero(slots >= 0)
        scores = self._score(points, assignment, inside) + np.float32(self.margin)
        scores[~self.uses[:, slots[inside]].T] = -np.inf
        families, best = scores.argmax(axis=1), scores.max(axis=1)
        positive = best > 0
        at = inside[positive]
        patches = Patches(boxes[at], slots[at], families[positive], best[positive], points[at])
        return patches, len(inside)

    def classify(self, points: np.ndarray, assignment: Assignment) -> np.ndarray:
        """The logit of each family for a whole bag of patches."""
        return self.logits(fisher.encode(self.vocabulary, points, assignment))

    def logits(self, blocks: np.ndarray) -> np.ndarray:
        """The same, from the bag's raw Fisher vector."""
        unit = fisher.normalise(blocks, self.normalisation)[self.selected]
        return np.einsum("fwd,wd->f", self.weights, unit) + self.biases

    @cached_property
    def uses(self) -> np.ndarray:
        """Whether each family selected each word."""
        return np.asarray(self.weights.any(axis=2))

    @cached_property
    def _slots(self) -> np.ndarray:
        slots = np.full(len(self.vocabulary.priors), -1, np.int64)
        slots[self.selected] = np.arange(len(self.selected))
        return slots

    def _score(self, points: np.ndarray, assignment: Assignment, inside: np.ndarray) -> np.ndarray:
        """Scores (patch, family), by the rule that `patch_score` names."""
        rule = "linear" if self.normalisation == "none" else self.patch_score
        weights = self.weights
        if rule in ("direct", "gradient"):
            image = fisher.encode(self.vocabulary, points, assignment)
        if rule == "gradient":
            full = np.zeros((len(weights), *image.shape), np.float32)
            full[:, self.selected] = weights
            weights = np.stack([fisher.gradient(image, w, self.normalisation) for w in full])
            weights = np.ascontiguousarray(weights[:, self.selected])
        scores = np.empty((len(inside), len(weights)), np.float32)
        for start in range(0, len(inside), CHUNK):
            part = Assignment(*(column[inside[start : start + CHUNK]] for column in assignment))
            count = len(part.words)
            vectors = fisher.accumulate(self.vocabulary, points, part, np.arange(count), count)
            if rule == "direct":
                scores[start : start + CHUNK] = self._difference(image, vectors, part.words)
                continue
            if rule == "alone":
                vectors = fisher.normalise(vectors, "intra")
            scores[start : start + CHUNK] = _dots(vectors, self._slots[part.words], weights)
        return scores

    def _difference(self, image: np.ndarray, vectors: np.ndarray, words: np.ndarray) -> np.ndarray:
        """f(X) - f(X - x). Only the patch's own block changes, and with it the norm."""
        slots, before = self._slots[words], image[words]
        after = before - vectors
        if self.normalisation == "intra":
            change = fisher.normalise(before, "intra") - fisher.normalise(after, "intra")
            return _dots(change, slots, self.weights)
        total = np.einsum("fwd,wd->f", self.weights, fisher.power(image[self.selected]))
        energy = fisher.energy(image, "global")
        rest = total - _dots(fisher.power(before) - fisher.power(after), slots, self.weights)
        left = energy - fisher.energy(before, "intra") + fisher.energy(after, "intra")
        return total / np.sqrt(energy) - rest / np.sqrt(np.maximum(left, fisher.TINY))


@kernel
def _dots(vectors: np.ndarray, slots: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty((len(vectors), len(weights)), np.float32)
    for i in range(len(vectors)):
        for family in range(len(weights)):
            vector, weight, total = vectors[i], weights[family, slots[i]], np.float32(0)
            for d in range(len(vector)):
                total += vector[d] * weight[d]
            out[i, family] = total
    return out
