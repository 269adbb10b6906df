"""Fisher vectors, their normalisations, and the gradient of a normalised score (equation 2).

A patch x with posterior g for a word (prior p, mean m, deviation s) adds to that word's block

    g / sqrt(p) * (1, z, (z * z - 1) / sqrt(2)),    z = (x - m) / s.

The first entry omits the usual constant -sqrt(p), so a patch touches no block but its own.
"""

import numpy as np

from tsdetect.config import Normalisation
from tsdetect.stages.kernel import kernel
from tsdetect.stages.vocabulary import Assignment, Vocabulary

TINY = 1e-12


def accumulate(
    vocabulary: Vocabulary, points: np.ndarray, assignment: Assignment, rows: np.ndarray, count: int
) -> np.ndarray:
    """`count` blocks, where entry i of the assignment adds to block `rows[i]`."""
    blocks = np.zeros((count, 2 * points.shape[1] + 1), np.float32)
    mixture = vocabulary.priors, vocabulary.means, vocabulary.sharpness
    _accumulate(points, *assignment, rows.astype(np.int64), *mixture, blocks)
    return blocks


def encode(vocabulary: Vocabulary, points: np.ndarray, assignment: Assignment) -> np.ndarray:
    """The raw Fisher vector of a bag of patches, one row a word."""
    return accumulate(vocabulary, points, assignment, assignment.words, len(vocabulary.priors))


def power(blocks: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(np.abs(blocks)), blocks)


def energy(blocks: np.ndarray, normalisation: Normalisation) -> np.ndarray:
    """n(X), the squared length after power normalisation, of each block or of them all."""
    return np.abs(blocks).sum(axis=1 if normalisation == "intra" else None, keepdims=True) + TINY


def normalise(blocks: np.ndarray, normalisation: Normalisation) -> np.ndarray:
    if normalisation == "none":
        return blocks
    return power(blocks) / np.sqrt(energy(blocks, normalisation))


def gradient(blocks: np.ndarray, weights: np.ndarray, normalisation: Normalisation) -> np.ndarray:
    """The derivative of sum(weights * normalise(blocks)), set to zero where `blocks` is."""
    if normalisation == "none":
        return weights
    unit = normalise(blocks, normalisation)
    score = (weights * unit).sum(axis=1 if normalisation == "intra" else None, keepdims=True)
    root = np.sqrt(np.abs(blocks) * energy(blocks, normalisation))
    return np.divide(weights - unit * score, 2 * root, out=np.zeros_like(unit), where=root > 0)


@kernel
def _accumulate(
    points: np.ndarray,
    patches: np.ndarray,
    words: np.ndarray,
    posteriors: np.ndarray,
    rows: np.ndarray,
    priors: np.ndarray,
    means: np.ndarray,
    sharpness: np.ndarray,
    blocks: np.ndarray,
) -> None:
    size = points.shape[1]
    for i in range(len(patches)):
        point, mean, gain = points[patches[i]], means[words[i]], sharpness[words[i]]
        block, weight = blocks[rows[i]], posteriors[i] / np.sqrt(priors[words[i]])
        first, second = block[1 : 1 + size], block[1 + size :]
        block[0] += weight
        for d in range(size):
            z = (point[d] - mean[d]) * gain[d]
            first[d] += weight * z
            second[d] += weight * (z * z - np.float32(1)) * np.float32(0.5**0.5)
