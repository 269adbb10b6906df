"""Run a detector over labelled images and score it, through the path that `run` takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.detector import Detector
from tsdetect.evaluation import metrics
from tsdetect.evaluation.metrics import Outcomes
from tsdetect.results import Detection, Scan
from tsdetect.scoring import whole_image_scores
from tsdetect.training.context import Context
from tsdetect.video.images import read_image

GTSDB_OVERLAP = 0.6


@dataclass(frozen=True)
class FamilyResult:
    """`voc` and `gtsdb` are None when the data set has no boxes."""

    images: Outcomes
    voc: Outcomes | None
    gtsdb: Outcomes | None


def detect_all(
    detector: Detector,
    examples: Sequence[Example],
    shop: Context,
    title: str = "Detecting",
    alter: Callable[[np.ndarray], np.ndarray] = lambda image: image,
) -> list[list[Detection]]:
    """Every detection of every image, whatever its score: a curve needs them all."""
    eager = _eager(detector)
    return list(shop.map(lambda e: eager.detect(alter(read_image(e.path))), examples, title))


def _eager(detector: Detector) -> Detector:
    settings = structs.replace(detector.settings, threshold=0.0)
    return Detector(detector.model, settings, only=detector.families)


def image_scores(found: Sequence[Sequence[Detection]], families: Sequence[str]) -> np.ndarray:
    """Each image's best score for each family, or zero."""
    rows = [whole_image_scores(Scan(list(signs)), families) for signs in found]
    return np.array(rows).reshape(len(found), len(families))


def evaluate(
    found: Sequence[Sequence[Detection]],
    examples: Sequence[Example],
    families: Sequence[str],
    scores: np.ndarray | None = None,
) -> dict[str, FamilyResult]:
    """Results for each of the families that the examples show."""
    scores = image_scores(found, families) if scores is None else scores
    labels = label_matrix(examples, families)
    results = {}
    for index in np.flatnonzero(labels.any(axis=0)).tolist():
        family = families[index]
        own = [[sign for sign in signs if sign.family == family] for signs in found]
        detections = [
            (np.array([s.box for s in signs]).reshape(-1, 4), np.array([s.score for s in signs]))
            for signs in own
        ]
        truths = [e.boxes[[sign.family == family for sign in e.signs]] for e in examples]
        boxed = any(map(len, truths))
        results[family] = FamilyResult(
            metrics.rank_images(scores[:, index], labels[:, index]),
            metrics.match(detections, truths) if boxed else None,
            metrics.match(detections, truths, GTSDB_OVERLAP, True) if boxed else None,
        )
    return results


def measure(
    detector: Detector, examples: Sequence[Example], shop: Context
) -> dict[str, FamilyResult]:
    """Images are ranked by the scores that `tsdetect classify` prints."""
    eager, families = _eager(detector), detector.families
    scans = shop.map(lambda example: eager.scan(read_image(example.path)), examples, "Detecting")
    found, scores = zip(
        *((s.detections, whole_image_scores(s, families)) for s in scans), strict=True
    )
    return evaluate(found, examples, families, np.array(scores))


def summarise(results: Mapping[str, FamilyResult], threshold: float) -> dict[str, Any]:
    """Figures as shares of one. The miss rate is at the curve's end, as in the paper."""
    rows: dict[str, dict[str, Any]] = {}
    for family, result in results.items():
        outcomes = result.voc or result.images
        rows[family] = {
            "count": int(outcomes.truths.sum()),
            "recall": outcomes.recall(threshold),
            "miss_rate": 1 - outcomes.recall(np.finfo(float).tiny),
            "false_alarms": outcomes.false_alarms(threshold),
            "image_ap": result.images.average_precision(),
        }
        if result.voc and result.gtsdb:
            rows[family] |= {"ap50": result.voc.average_precision(), "auc": result.gtsdb.area()}
    shared = set.intersection(*map(set, rows.values())) - {"count", "false_alarms"}
    mean: dict[str, Any] = {
        k: float(np.mean([row[k] for row in rows.values()])) for k in sorted(shared)
    }
    if "ap50" in mean:
        intervals = metrics.bootstrap([result.voc for result in results.values() if result.voc])
        for row, interval in zip([*rows.values(), mean], intervals.tolist(), strict=True):
            row["ap50_interval"] = interval
    return {"threshold": threshold, "families": rows, "mean": mean}
