"""A detector's score for a whole image."""

from collections.abc import Sequence

import numpy as np

from tsdetect.results import Scan


def whole_image_scores(scan: Scan, families: Sequence[str]) -> np.ndarray:
    """Per family: the paper's image score if the model gives one, or else the best detection's.

    Scan with a threshold of zero, or images that hold only unlikely signs all score zero.
    """
    best = dict.fromkeys(families, 0.0)
    for sign in scan.detections:
        best[sign.family] = max(best.get(sign.family, 0.0), sign.score)
    best |= {family: float(probability(logit)) for family, logit in scan.image_logits.items()}
    return np.array([best[family] for family in families])


def probability(logits: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, float)))
