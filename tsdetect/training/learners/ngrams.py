"""Boost categorical trees at each word, from patches that carry their image's labels."""

import numpy as np
from scipy.special import expit

from tsdetect.stages.kernel import kernel
from tsdetect.stages.ngrams import Trees

RATE = 0.4
SMOOTHING = 3.0  # Added to every curvature, so that a word seen once decides little.


def learn_trees(
    anchors: np.ndarray,
    vectors: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    word_count: int,
    rounds: int,
    depth: int,
) -> tuple[Trees, np.ndarray]:
    """Trees under the logistic loss, and what each path adds to the log-odds of its class.

    `labels` is (patch, class). Each round serves the class that the anchor gets most wrong.
    """
    shape = word_count, rounds, 2**depth - 1
    slots, sets = np.zeros(shape, np.uint8), np.zeros((*shape, word_count + 1), bool)
    values = np.zeros((word_count, rounds, 2**depth), np.float32)
    order = np.argsort(anchors, kind="stable")
    edges = np.searchsorted(anchors[order], np.arange(word_count + 1))
    for word in range(word_count):
        rows = order[edges[word] : edges[word + 1]]
        columns, truth = np.ascontiguousarray(vectors[rows].T), labels[rows].T
        weight = weights[rows].astype(float)
        positive = truth @ weight
        prior = np.log((positive + SMOOTHING) / (weight.sum() - positive + SMOOTHING))
        logits = np.repeat(prior[:, None], len(rows), axis=1)
        errors = np.abs(truth - expit(prior)[:, None]) @ weight
        values[word, 0] = prior[errors.argmax()]
        for tree in range(rounds):
            worst = errors.argmax()
            chance = expit(logits[worst])
            slope, curve = weight * (truth[worst] - chance), weight * chance * (1 - chance)
            leaves, steps = _grow(columns, slope, curve, slots[word, tree], sets[word, tree])
            values[word, tree] += RATE * steps
            logits[worst] += RATE * steps[leaves]
            errors[worst] = np.abs(truth[worst] - expit(logits[worst])) @ weight
    return Trees(slots, np.packbits(sets, axis=-1, bitorder="little")), values.ravel()


@kernel
def _grow(
    columns: np.ndarray, slope: np.ndarray, curve: np.ndarray, slots: np.ndarray, sets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in one tree, level by level. Returns each patch's leaf and each leaf's Newton step."""
    branch, width = np.zeros(len(slope), np.int64), 1
    while width <= len(slots):
        best = np.zeros(width)
        for slot, words in enumerate(columns):
            sums = np.zeros((width, sets.shape[1], 2))
            for i, word in enumerate(words):
                sums[branch[i], word, 0] += slope[i]
                sums[branch[i], word, 1] += curve[i]
            for b in range(width):
                gain = _best_set(sums[b], best[b], sets[width - 1 + b])
                if gain > best[b]:
                    best[b], slots[width - 1 + b] = gain, slot
        for i in range(len(branch)):
            node = width - 1 + branch[i]
            branch[i] = 2 * branch[i] + sets[node, columns[slots[node], i]]
        width *= 2
    slopes, curves = np.zeros(width), np.full(width, SMOOTHING)
    for i, leaf in enumerate(branch):
        slopes[leaf] += slope[i]
        curves[leaf] += curve[i]
    return branch, slopes / curves


@kernel
def _best_set(sums: np.ndarray, to_beat: float, chosen: np.ndarray) -> float:
    """The gain of the best split of the words, which goes into `chosen` if it beats `to_beat`.

    Of all subsets, only those that cut the words' order by Newton step need be tried (Fisher 1958).
    """
    seen, steps, count = np.empty(len(sums), np.int64), np.empty(len(sums)), 0
    slope = curve = 0.0
    for word in range(len(sums)):
        if sums[word, 1] > 0:
            seen[count], steps[count] = word, sums[word, 0] / (sums[word, 1] + SMOOTHING)
            slope, curve, count = slope + sums[word, 0], curve + sums[word, 1], count + 1
    order = np.argsort(steps[:count])
    best, cut, low_slope, low_curve = to_beat, -1, 0.0, 0.0
    for rank in range(count - 1):
        low_slope += sums[seen[order[rank]], 0]
        low_curve += sums[seen[order[rank]], 1]
        gain = low_slope**2 / (low_curve + SMOOTHING) - slope**2 / (curve + SMOOTHING)
        gain += (slope - low_slope) ** 2 / (curve - low_curve + SMOOTHING)
        if gain > best:
            best, cut = gain, rank
    if cut >= 0:
        chosen[:] = steps[order[cut]] + steps[order[cut + 1]] < 0  # An unseen word's step is zero.
        for rank in range(count):
            chosen[seen[order[rank]]] = rank > cut
    return best
