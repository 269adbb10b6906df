"""The choice of spatial verifier."""

from dataclasses import dataclass, field

import numpy as np

from tsdetect.config import VerifierName
from tsdetect.stages.appearance import Patches
from tsdetect.stages.ngrams import NgramVerifier
from tsdetect.stages.spatial import Layout


@dataclass(frozen=True)
class Verifiers:
    """`floors` holds, for each verifier, the mean patch score that a candidate needs."""

    fisher: Layout
    histogram: Layout
    ngram: NgramVerifier
    floors: dict[str, float] = field(default_factory=dict)

    def patch_scores(self, name: VerifierName, patches: Patches) -> np.ndarray:
        return patches.scores if name == "none" else getattr(self, name).patch_scores(patches)

    def group_scores(self, name: VerifierName, patches: Patches, groups: np.ndarray) -> np.ndarray:
        """A candidate's score: the mean over its patches, or with no verifier their sum."""
        totals = np.bincount(groups, self.patch_scores(name, patches))
        return totals if name == "none" else totals / np.bincount(groups)

    def image_logit(self, name: VerifierName, patch_scores: np.ndarray) -> float:
        """A whole image's score, where the bags that were learnt from were whole images."""
        if name == "ngram":
            return float(patch_scores.max(initial=-np.inf))
        return float(patch_scores.sum() + getattr(self, name).bias)
