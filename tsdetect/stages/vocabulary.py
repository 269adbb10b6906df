"""Visual words: a PCA projection and a Gaussian mixture with diagonal covariances."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsdetect.stages.kernel import kernel

CHUNK = 512  # Patches per matrix product, so that their likelihoods stay in cache.
LANES = 64  # Words are padded to a multiple of this, and searched that many at a time.
RIVALS = 7  # Soft assignment keeps this many words beside the best,
NEGLIGIBLE = 7.0  # and none whose log-likelihood is this far behind it.


class Assignment(NamedTuple):
    """Entries of (patch, word, posterior). Entry i is patch i's best word; its rivals follow."""

    patches: np.ndarray
    words: np.ndarray
    posteriors: np.ndarray


@dataclass(frozen=True)
class Vocabulary:
    centre: np.ndarray
    basis: np.ndarray
    priors: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def project(self, descriptors: np.ndarray) -> np.ndarray:
        return (descriptors - self.centre) @ self.basis

    def assign(self, points: np.ndarray, soft: bool = False) -> Assignment:
        """The posterior over words of each projected patch: one word, or the likely few."""
        count = len(points)
        words = np.zeros((count, 1 + RIVALS * soft), np.int32)
        posteriors = np.zeros(words.shape, np.float32)
        for start in range(0, count, CHUNK):
            rows = slice(start, start + CHUNK)
            likelihoods = _expand(points[rows]) @ self._quadratic
            words[rows, 0] = likelihoods.argmax(axis=1)
            if soft:
                _soften(likelihoods, words[rows], posteriors[rows])
        if not soft:
            return Assignment(np.arange(count), words[:, 0], np.ones(count, np.float32))
        ranks, patches = np.nonzero(posteriors.T)
        return Assignment(patches.copy(), words[patches, ranks], posteriors[patches, ranks])

    @cached_property
    def _quadratic(self) -> np.ndarray:
        """Log-likelihoods are the product of (x, x * x, 1) with this matrix."""
        precision = 1 / self.variances.astype(np.float64)
        spread = (np.log(precision) - self.means**2 * precision).sum(axis=1, keepdims=True)
        rows = [self.means * precision, -0.5 * precision, np.log(self.priors)[:, None] + spread / 2]
        matrix = np.pad(np.hstack(rows).T, ((0, 0), (0, -len(self.priors) % LANES)))
        matrix[-1, len(self.priors) :] = -1e30
        return np.ascontiguousarray(matrix, np.float32)


@kernel
def _expand(points: np.ndarray) -> np.ndarray:
    count, size = points.shape
    out = np.empty((count, 2 * size + 1), np.float32)
    for i in range(count):
        for d in range(size):
            out[i, d], out[i, size + d] = points[i, d], points[i, d] * points[i, d]
        out[i, 2 * size] = 1
    return out


@kernel
def _soften(likelihoods: np.ndarray, words: np.ndarray, posteriors: np.ndarray) -> None:
    """Given each row's best word, add its strongest rivals and normalise."""
    peaks = np.empty(LANES, np.float32)
    for i in range(len(words)):
        row, best, share = likelihoods[i], words[i, 0], posteriors[i]
        floor, share[0] = row[best] - np.float32(NEGLIGIBLE), 1
        peaks[:] = floor
        for start in range(0, len(row), LANES):
            part = row[start : start + LANES]
            for lane in range(len(part)):
                peaks[lane] = part[lane] if part[lane] > peaks[lane] else peaks[lane]
        for lane in range(LANES):
            if peaks[lane] == floor:
                continue
            for k in range(lane, len(row), LANES):
                if row[k] > floor and k != best:
                    weight, weakest = np.exp(row[k] - row[best]), 1
                    for slot in range(2, len(share)):
                        if share[slot] < share[weakest]:
                            weakest = slot
                    if weight > share[weakest]:
                        words[i, weakest], share[weakest] = k, weight
        share /= share.sum()
