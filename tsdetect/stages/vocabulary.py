"""Visual words: a PCA projection and a Gaussian mixture with diagonal covariances."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsdetect.stages import features
from tsdetect.stages.kernel import kernel
from tsdetect.stages.matrix import Matrix
from tsdetect.stored import Stored, expect, require

CHUNK = 512  # Patches per matrix product, so that their likelihoods stay in cache.
DESCRIBED = 2048  # Descriptors that exist at a time, for the same reason.
LANES = 64  # Words are padded to a multiple of this, and searched that many at a time.
RIVALS = 7  # Soft assignment keeps this many words beside the best,
NEGLIGIBLE = 7.0  # and none whose log-likelihood is this far behind it.


class Assignment(NamedTuple):
    """Entries of (patch, word, posterior). Entry i is patch i's best word; its rivals follow."""

    patches: np.ndarray
    words: np.ndarray
    posteriors: np.ndarray


class Vocabulary(Stored, frozen=True):
    centre: np.ndarray
    basis: np.ndarray
    priors: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def check(self, length: int) -> tuple[int, ...]:
        """The counts of words and dimensions, if descriptors of this `length` fit."""
        words, size = expect("means", self.means, (None, None))
        expect("centre", self.centre, (length,))
        expect("basis", self.basis, (length, size))
        expect("priors", self.priors, (words,))
        expect("variances", self.variances, (words, size))
        require(words and size, "the vocabulary is empty")
        require(min(self.priors.min(), self.variances.min()) > 0, "a prior or variance is zero")
        return words, size

    def project(self, descriptors: np.ndarray) -> np.ndarray:
        return self._basis.apply(descriptors - self.centre)

    def gather(
        self, levels: list[features.Level], positions: list[np.ndarray], colour: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and projected descriptors of the chosen patches of each level."""
        count, done = sum(map(len, positions)), 0
        if count <= DESCRIBED:
            boxes, descriptors = features.gather(levels, positions, colour)
            return boxes, self.project(descriptors)
        boxes, points = (np.empty((count, size), np.float32) for size in (4, self.basis.shape[1]))
        for level, chosen in zip(levels, positions, strict=True):
            for at in np.split(chosen, range(DESCRIBED, len(chosen), DESCRIBED)):
                rows, done = slice(done, done + len(at)), done + len(at)
                boxes[rows], points[rows] = (
                    level.boxes(at),
                    self.project(level.describe(at, colour)),
                )
        return boxes, points

    def assign(self, points: np.ndarray, soft: bool = False) -> Assignment:
        """The posterior over words of each projected patch: one word, or the likely few."""
        count = len(points)
        words = np.zeros((count, 1 + RIVALS * soft), np.int32)
        posteriors = np.zeros(words.shape, np.float32)
        for start in range(0, count, CHUNK):
            rows = slice(start, start + CHUNK)
            likelihoods = self._quadratic.apply(_expand(points[rows]))
            words[rows, 0] = likelihoods.argmax(axis=1)
            if soft:
                _soften(likelihoods, words[rows], posteriors[rows])
        if not soft:
            return Assignment(np.arange(count), words[:, 0], np.ones(count, np.float32))
        return Assignment(*_entries(words, posteriors))

    @cached_property
    def sharpness(self) -> np.ndarray:
        """One over the deviations."""
        return 1 / np.sqrt(self.variances)

    @cached_property
    def _basis(self) -> Matrix:
        return Matrix(self.basis)

    @cached_property
    def _quadratic(self) -> Matrix:
        """Log-likelihoods are the product of (x, x * x, 1) with this matrix."""
        precision = 1 / self.variances.astype(np.float64)
        spread = (np.log(precision) - self.means**2 * precision).sum(axis=1, keepdims=True)
        rows = [self.means * precision, -0.5 * precision, np.log(self.priors)[:, None] + spread / 2]
        matrix = np.pad(np.hstack(rows).T, ((0, 0), (0, -len(self.priors) % LANES)))
        matrix[-1, len(self.priors) :] = -1e30
        return Matrix(matrix)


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


@kernel
def _entries(
    words: np.ndarray, posteriors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first column, then what is not zero in the others, patch by patch."""
    count, total = len(words), np.count_nonzero(posteriors)
    patches, found = np.empty(total, np.int64), np.empty(total, np.int32)
    shares = np.empty(total, np.float32)
    for i in range(len(words)):
        patches[i], found[i], shares[i] = i, words[i, 0], posteriors[i, 0]
        for rank in range(1, words.shape[1]):
            if posteriors[i, rank] != 0:
                patches[count], found[count], shares[count] = i, words[i, rank], posteriors[i, rank]
                count += 1
    return patches, found, shares
