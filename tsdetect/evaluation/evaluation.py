"""Run a detector over labelled images and score it, through the path that `run` takes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import cv2
import numpy as np
from msgspec import structs

from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.detector import Detector
from tsdetect.evaluation import metrics
from tsdetect.evaluation.metrics import Outcomes
from tsdetect.results import Detection, Scan
from tsdetect.scoring import whole_image_scores
from tsdetect.video.images import read_image

GTSDB_OVERLAP = 0.6
SMALLEST = 20  # Pixels on the shorter side, from which any sign counts.
SIZES = {"20-31 px": (SMALLEST, 32), "32-63 px": (32, 64), "64 px or more": (64, np.inf)}
DARK = 58  # The mean pixel value below which an image is of the night, unless a list says which.

type Map = Callable[[Callable[[Example], Any], Sequence[Example]], Iterable[Any]]


@dataclass(frozen=True)
class FamilyResult:
    """`voc` and `gtsdb` are None when the data set has no boxes."""

    images: Outcomes
    voc: Outcomes | None
    gtsdb: Outcomes | None


def detect_all(
    detector: Detector,
    examples: Sequence[Example],
    each: Map = map,
    alter: Callable[[np.ndarray], np.ndarray] = lambda image: image,
) -> list[list[Detection]]:
    """Every detection of every image, whatever its score: a curve needs them all."""
    eager = _eager(detector)
    return list(each(lambda example: eager.detect(alter(read_image(example.path))), examples))


def _eager(detector: Detector, naming: bool = True) -> Detector:
    naming &= detector.settings.naming
    settings = structs.replace(detector.settings, threshold=0.0, naming=naming)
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
        detections = [_scored([s for s in signs if s.family == family]) for signs in found]
        truths = [e.boxes[[sign.family == family for sign in e.signs]] for e in examples]
        boxed = any(map(len, truths))
        results[family] = FamilyResult(
            metrics.rank_images(scores[:, index], labels[:, index]),
            metrics.match(detections, truths) if boxed else None,
            metrics.match(detections, truths, GTSDB_OVERLAP, True) if boxed else None,
        )
    return results


def any_sign(
    found: Sequence[Sequence[Detection]], examples: Sequence[Example], dark: Sequence[bool]
) -> dict[str, Outcomes]:
    """Whatever the family: all signs, by size, and by day and night. No group is empty."""
    detections, truths = [_scored(signs) for signs in found], [e.boxes for e in examples]
    groups = {"all": metrics.match_by_size(detections, truths, SMALLEST)}
    groups |= {
        name: metrics.match_by_size(detections, truths, *span) for name, span in SIZES.items()
    }
    for name, chosen in ("day", np.logical_not(dark)), ("night", dark):
        some = list(compress(detections, chosen)), list(compress(truths, chosen))
        groups[name] = metrics.match_by_size(*some, SMALLEST)
    return {name: outcomes for name, outcomes in groups.items() if outcomes.truths.any()}


def _scored(signs: Sequence[Detection]) -> tuple[np.ndarray, np.ndarray]:
    return np.reshape([s.box for s in signs], (-1, 4)), np.array([s.score for s in signs])


def measure(
    detector: Detector,
    examples: Sequence[Example],
    each: Map = map,
    night: Collection[str] | None = None,
) -> tuple[dict[str, FamilyResult], dict[str, Outcomes]]:
    """By family, and for any sign. Images are ranked by the scores that `classify` prints."""
    # No figure needs names, but what a namer was taught can change a family.
    corrects = bool(getattr(detector.model.namer, "corrections", ()))
    eager, families = _eager(detector, corrects), detector.families

    def look(example: Example) -> tuple[list[Detection], Any, bool]:
        scan = eager.scan(image := read_image(example.path))
        dark = np.mean(cv2.mean(image)[:3]) < DARK if night is None else example.path.name in night
        return scan.detections, whole_image_scores(scan, families), bool(dark)

    found, scores, dark = zip(*each(look, examples), strict=True)
    return evaluate(found, examples, families, np.array(scores)), any_sign(found, examples, dark)


def summarise(
    results: Mapping[str, FamilyResult], groups: Mapping[str, Outcomes], threshold: float
) -> dict[str, Any]:
    """Figures as shares of one. The miss rate is at the curve's end, as in the paper."""

    def counts(outcomes: Outcomes) -> dict[str, Any]:
        return {
            "count": int(outcomes.truths.sum()),
            "recall": outcomes.recall(threshold),
            "miss_rate": 1 - outcomes.recall(np.finfo(float).tiny),
            "false_alarms": outcomes.false_alarms(threshold),
        }

    rows = {}
    for family, result in results.items():
        rows[family] = counts(result.voc or result.images)
        rows[family]["image_ap"] = result.images.average_precision()
        if result.voc and result.gtsdb:
            rows[family] |= {"ap50": result.voc.average_precision(), "auc": result.gtsdb.area()}
    shared = set.intersection(*map(set, rows.values() or [()])) - {"count", "false_alarms"}
    mean: dict[str, Any] = {
        k: float(np.mean([row[k] for row in rows.values()])) for k in sorted(shared)
    }
    if "ap50" in mean:
        intervals = metrics.bootstrap([result.voc for result in results.values() if result.voc])
        for row, interval in zip([*rows.values(), mean], intervals.tolist(), strict=True):
            row["ap50_interval"] = interval
    overall = {
        name: counts(group)
        | {
            "ap50": group.average_precision(),
            "ap50_interval": metrics.bootstrap([group])[0].tolist(),
        }
        for name, group in groups.items()
    }
    return {"threshold": threshold, "families": rows, "mean": mean, "any_sign": overall}
