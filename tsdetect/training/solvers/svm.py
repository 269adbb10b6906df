"""scikit-learn's linear SVM on sparse vectors, each class against the rest."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array
from sklearn.svm import LinearSVC

TOLERANCE = 0.1  # LIBLINEAR's own default for the dual problem.


def stack(vectors: Iterable[tuple[np.ndarray, np.ndarray]], length: int) -> csr_array:
    """A row for each pair of indices and values, in the types that LIBLINEAR takes."""
    indices, values = zip(*vectors, strict=True)
    starts = np.cumsum([0, *map(len, indices)], dtype=np.int32)
    rows = np.concatenate(values, dtype=float), np.concatenate(indices, dtype=np.int32), starts
    return csr_array(rows, (len(indices), length))


def fit(
    rows: csr_array, labels: np.ndarray, cost: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (feature, class) and biases, for `labels` (image, class) of the first rows."""
    # Rows are left out by their weight, since a slice would copy them all.
    used = np.arange(rows.shape[0]) < len(labels)
    weights = np.zeros((rows.shape[1], labels.shape[1]), np.float32)
    biases = np.where(labels[0], 1, -1).astype(np.float32)  # Kept by a class that never varies.
    svm = LinearSVC(C=cost, dual=True, tol=TOLERANCE, random_state=int(rng.integers(2**31)))
    for k in np.flatnonzero((labels != labels[0]).any(axis=0)):
        svm.fit(rows, np.resize(labels[:, k], len(used)), sample_weight=used)
        weights[:, k], biases[k] = svm.coef_[0], svm.intercept_[0]
    return weights, biases
