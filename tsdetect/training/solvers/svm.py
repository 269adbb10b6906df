"""Linear SVMs, each class against the rest, by dual coordinate descent (Hsieh et al. 2008).

    minimise  (|w|^2 + b^2) / 2 + cost * sum_i max(0, 1 - y_i (w . x_i + b))^2

LIBLINEAR solves the same problem, but reads all images again for every class. Here one reading
serves all classes.
"""

from collections.abc import Sequence

import numpy as np

from tsdetect.stages.kernel import kernel

Vector = tuple[np.ndarray, np.ndarray]  # The indices and values of what is not zero.

MOST_EPOCHS = 60
TOLERANCE = 0.1


def fit(
    vectors: Sequence[Vector],
    labels: np.ndarray,
    length: int,
    cost: float,
    rng: np.random.Generator,
    tolerance: float = TOLERANCE,
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (feature, class) and biases, for `labels` (image, class)."""
    signs = np.where(labels, 1, -1).astype(np.float32)
    weights, duals = np.zeros((length + 1, labels.shape[1]), np.float32), np.zeros_like(signs)
    for _ in range(MOST_EPOCHS):
        order = rng.permutation(len(vectors))
        if max(_visit(*vectors[i], signs[i], duals[i], weights, cost) for i in order) < tolerance:
            break
    return weights[:-1], weights[-1]


def margins(vectors: Sequence[Vector], weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    return np.array([values @ weights[indices] for indices, values in vectors]) + biases


@kernel
def _visit(
    indices: np.ndarray,
    values: np.ndarray,
    signs: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
    cost: float,
) -> float:
    """Optimise one image's dual variables. Returns how far they were from optimal."""
    margin, curvature, worst = weights[-1].copy(), 1 + 0.5 / cost, 0.0
    for i in range(len(indices)):
        row, value = weights[indices[i]], values[i]
        curvature += value * value
        for k in range(len(row)):
            margin[k] += value * row[k]
    for k in range(len(signs)):
        slope = signs[k] * margin[k] - 1 + duals[k] * 0.5 / cost
        change = max(-slope / curvature, -duals[k])
        if change != 0:
            duals[k] += change
            worst, step = max(worst, abs(slope)), np.float32(change * signs[k])
            weights[-1, k] += step
            for i in range(len(indices)):
                weights[indices[i], k] += step * values[i]
    return worst
