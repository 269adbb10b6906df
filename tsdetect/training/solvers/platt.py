"""Platt's scaling: the line that turns a model's log-odds into honest ones."""

import numpy as np
from scipy.optimize import minimize

PRIOR = 2.0


def fit(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Slope and offset, shared by all classes, and held near no change when examples are few."""
    signs = np.where(labels, 1, -1)

    def loss(line: np.ndarray) -> float:
        misfit = np.logaddexp(0, -signs * (line[0] * logits + line[1])).sum()
        return float(misfit + PRIOR * (4 * (line[0] - 1) ** 2 + line[1] ** 2 / 4))

    slope, offset = minimize(loss, [1.0, 0.0], bounds=[(0.2, 2), (None, None)]).x
    return round(float(slope), 4), round(float(offset), 4)
