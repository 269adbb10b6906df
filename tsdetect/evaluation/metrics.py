"""Precision, recall and their summaries, by the rules of VOC and of GTSDB."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsdetect.stages import geometry


@dataclass(frozen=True)
class Outcomes:
    """One family's detections, best first: whether each is a hit, and in which image."""

    scores: np.ndarray
    hits: np.ndarray
    images: np.ndarray
    truths: np.ndarray  # The number of true signs in each image.

    def curve(self, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at each distinct score, with image i counted `counts[i]` times."""
        counts = np.ones(len(self.truths)) if counts is None else counts
        weights = counts[self.images]
        last = np.diff(self.scores, append=-np.inf) != 0
        hits, seen = np.cumsum(weights * self.hits)[last], np.cumsum(weights)[last]
        return hits / max(counts @ self.truths, 1), hits / np.maximum(seen, 1)

    def average_precision(self, counts: np.ndarray | None = None) -> float:
        """VOC's rule: the area under the curve's upper envelope, at every point."""
        recall, precision = self.curve(counts)
        return float(np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1])

    def area(self) -> float:
        """The area under the curve as it is."""
        recall, precision = self.curve()
        return float(np.diff(recall, prepend=0) @ precision)

    def recall(self, threshold: float = 0.0) -> float:
        return float(self.hits[self.scores >= threshold].sum() / max(self.truths.sum(), 1))

    def false_alarms(self, threshold: float) -> int:
        return int((~self.hits[self.scores >= threshold]).sum())


def match(
    detections: Sequence[tuple[np.ndarray, np.ndarray]],
    truths: Sequence[np.ndarray],
    overlap: float = 0.5,
    forgive_repeats: bool = False,
) -> Outcomes:
    """Pair each image's (boxes, scores) with its true boxes, best score first.

    A second hit on one sign is a false alarm under VOC's rule, and left out under GTSDB's.
    """
    rows = []
    for image, ((boxes, scores), truth) in enumerate(zip(detections, truths, strict=True)):
        taken, fits = set(), geometry.overlaps(boxes, truth)
        for i in np.argsort(-scores, kind="stable"):
            sign = int(fits[i].argmax()) if len(truth) and fits[i].max() >= overlap else None
            if not (forgive_repeats and sign is not None and sign in taken):
                rows.append((scores[i], sign is not None and sign not in taken, image))
            taken.add(sign)
    return _outcomes(rows, [len(truth) for truth in truths])


def match_by_size(
    detections: Sequence[tuple[np.ndarray, np.ndarray]],
    truths: Sequence[np.ndarray],
    shortest: float,
    longest: float = np.inf,
) -> Outcomes:
    """As `match` at overlap 0.5, for boxes whose shorter side is from `shortest` up to `longest`.

    By COCO's rule, a hit on a sign of another size counts neither way, nor does a miss of one.
    """

    def counts(boxes: np.ndarray) -> np.ndarray:
        sides = (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
        return (sides >= shortest) & (sides < longest)

    rows = []
    for image, ((boxes, scores), truth) in enumerate(zip(detections, truths, strict=True)):
        counted, sized, fits = counts(truth), counts(boxes), geometry.overlaps(boxes, truth)
        fits = np.where(fits >= 0.5, fits + counted, 0)
        for i in np.argsort(-scores, kind="stable"):
            if hit := fits[i].any():
                sign = fits[i].argmax()
                fits[:, sign] = 0
            if counted[sign] if hit else sized[i]:
                rows.append((scores[i], hit, image))
    return _outcomes(rows, [counts(truth).sum() for truth in truths])


def _outcomes(rows: list[tuple], truths: list[int]) -> Outcomes:
    table = np.array(sorted(rows, key=lambda row: -row[0]), float).reshape(-1, 3)
    return Outcomes(table[:, 0], table[:, 1] > 0, table[:, 2].astype(int), np.array(truths))


def rank_images(scores: np.ndarray, labels: np.ndarray) -> Outcomes:
    """Whole-image scores against image labels."""
    order = np.argsort(-scores, kind="stable")
    return Outcomes(scores[order], labels[order], order, labels.astype(int))


def bootstrap(families: Sequence[Outcomes], rounds: int = 1000) -> np.ndarray:
    """95% intervals of each family's AP and, last, of their mean, by resampling images."""
    images = len(families[0].truths)
    draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), rounds)
    table = np.array(
        [[f.average_precision(n) if n @ f.truths else np.nan for f in families] for n in draws]
    )
    table = table[~np.isnan(table).all(axis=1)]
    return np.nanquantile(np.column_stack([table, np.nanmean(table, 1)]), [0.025, 0.975], axis=0).T
