"""Boost the gate's trees: depth two, on bytes, under the logistic loss."""

import numpy as np
from scipy.special import expit

from tsdetect.stages.gate import LARGEST_LEAF, Forest
from tsdetect.stages.kernel import kernel

RATE = 0.35
LEAF_UNIT = 64  # Integer score per unit of log-odds.
BURST = 16  # Trees grown on one draw of examples.
DRAW = 24_000
INPUT_SHARE = 0.4
RIDGE = 2.0


def boost(
    positives: np.ndarray,
    negatives: np.ndarray,
    importance: np.ndarray,
    trees: int,
    rng: np.random.Generator,
) -> Forest:
    """Examples are columns. Each burst draws those that the trees so far get most wrong."""
    sides = (
        (positives, 1.0, importance / importance.sum()),
        (negatives, -1.0, 1 / negatives.shape[1]),
    )
    scores = [np.zeros(columns.shape[1], np.float32) for columns, _, _ in sides]
    inputs, thresholds = np.zeros((trees, 3), np.int32), np.zeros((trees, 3), np.uint8)
    leaves = np.zeros((trees, 4), np.int8)
    for start in range(0, trees, BURST):
        drawn = [_draw(*side, score, rng) for side, score in zip(sides, scores, strict=True)]
        data, signs, weights, margins = (
            np.concatenate(x, axis=-1) for x in zip(*drawn, strict=True)
        )
        for t in range(start, min(start + BURST, trees)):
            wrong = expit(-signs * margins)
            gain = DRAW / (weights @ wrong)
            derivatives = np.stack([signs * wrong, wrong * (1 - wrong)], axis=1) * (
                gain * weights[:, None]
            )
            tried = np.sort(rng.permutation(len(data))[: round(INPUT_SHARE * len(data))])
            values = _grow(data, tried, derivatives.astype(np.float32), inputs[t], thresholds[t])
            leaves[t] = np.round(RATE * LEAF_UNIT * values).clip(-LARGEST_LEAF, LARGEST_LEAF)
            tree = Forest(inputs[t : t + 1], thresholds[t : t + 1], leaves[t : t + 1], 0)
            margins = margins + tree.score_columns(data) / LEAF_UNIT
        grown = slice(start, start + BURST)
        burst = Forest(inputs[grown], thresholds[grown], leaves[grown], 0)
        for (columns, _, _), score in zip(sides, scores, strict=True):
            score += burst.score_columns(columns) / np.float32(LEAF_UNIT)
    return Forest(inputs, thresholds, leaves, 0)


def _draw(
    columns: np.ndarray,
    sign: float,
    weight: np.ndarray | float,
    scores: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """A sample in proportion to error, weighted so that it stands for the whole."""
    need = weight * (expit(-sign * scores) + 1e-4)
    chance = np.minimum(need * (DRAW / 2 / need.sum()), 1)
    at = np.flatnonzero(rng.random(len(scores)) < chance)
    return columns.take(at, axis=1), np.full(len(at), sign), (weight / chance)[at], scores[at]


@kernel
def _grow(
    data: np.ndarray,
    tried: np.ndarray,
    derivatives: np.ndarray,
    inputs: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """Fill in one tree's splits, and return the Newton step of each leaf."""
    branch, values = np.zeros(data.shape[1], np.uint8), np.zeros(4)
    _split(data, tried, derivatives, branch, inputs[:1], thresholds[:1], values)
    for i in range(len(branch)):
        branch[i] = data[inputs[0], i] > thresholds[0]
    _split(data, tried, derivatives, branch, inputs[1:], thresholds[1:], values)
    return values


@kernel
def _split(
    data: np.ndarray,
    tried: np.ndarray,
    derivatives: np.ndarray,
    branch: np.ndarray,
    inputs: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
) -> None:
    """The best split of each branch, from histograms of slope and curvature."""
    best, sums = np.full(2, -1.0), np.empty((2, 256, 2), np.float32)
    for k in tried:
        sums[:] = 0
        row = data[k]
        for i in range(len(row)):
            sums[branch[i], row[i], 0] += derivatives[i, 0]
            sums[branch[i], row[i], 1] += derivatives[i, 1]
        for b in range(len(inputs)):
            slope, curve, low_slope, low_curve = sums[b, :, 0].sum(), sums[b, :, 1].sum(), 0.0, 0.0
            for level in range(255):
                low_slope += sums[b, level, 0]
                low_curve += sums[b, level, 1]
                low = low_slope / (low_curve + RIDGE)
                high = (slope - low_slope) / (max(curve - low_curve, 0.0) + RIDGE)
                gain = low * low_slope + high * (slope - low_slope)
                if gain > best[b]:
                    best[b], inputs[b], thresholds[b] = gain, k, level
                    values[2 * b], values[2 * b + 1] = low, high
