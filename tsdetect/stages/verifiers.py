"""The choice of spatial verifier."""

import numpy as np
from msgspec import field

from tsdetect.config import VerifierName
from tsdetect.stages.appearance import Patches
from tsdetect.stages.ngrams import NgramVerifier
from tsdetect.stages.spatial import Layout, displacement_table
from tsdetect.stored import Stored, expect


class Verifiers(Stored, frozen=True):
    """`floors` holds, for each verifier, the mean patch score that a candidate needs."""

    fisher: Layout
    histogram: Layout
    ngram: NgramVerifier
    floors: dict[str, float] = field(default_factory=dict)

    def check(self, words: int) -> None:
        for layout in self.fisher, self.histogram:
            size = displacement_table(layout.kind).shape[1]
            expect("layout weights", layout.weights, (words, words, size))
        self.ngram.trees.check(words)
        expect("n-gram values", self.ngram.values, (self.ngram.trees.path_count,))

    def patch_scores(self, name: VerifierName, patches: Patches) -> np.ndarray:
        return patches.scores if name == "none" else getattr(self, name).patch_scores(patches)

    def group_scores(self, name: VerifierName, patches: Patches, groups: np.ndarray) -> np.ndarray:
        """A candidate's score: the mean over its patches, or with no verifier their sum."""
        totals = np.bincount(groups, self.patch_scores(name, patches))
        return totals if name == "none" else totals / np.bincount(groups)

    def rank(
        self, name: VerifierName, patches: Patches, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The candidates that pass, best first, and the rank of each patch's candidate."""
        scores = self.group_scores(name, patches, groups)
        passed = scores >= self.floors.get(name, -np.inf)
        if name != "none":  # A verifier's mean counts for more over many patches.
            scores = np.where(passed, scores + np.log(np.bincount(groups)), -np.inf)
        order = np.argsort(-scores)
        return order[: passed.sum()], np.argsort(order)[groups]

    def image_logit(self, name: VerifierName, patch_scores: np.ndarray) -> float:
        """A whole image's score, where the bags that were learnt from were whole images."""
        if name == "ngram":
            return float(patch_scores.max(initial=-np.inf))
        return float(patch_scores.sum() + getattr(self, name).bias)
