"""Try a new pipeline on the held-out images, calibrate it, and note what it learnt."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from msgspec import to_builtins
from scipy.optimize import minimize

from tsdetect.config import Config
from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.detector import Detector
from tsdetect.evaluation import metrics
from tsdetect.evaluation.evaluation import detect_all, image_scores
from tsdetect.model.model import AnyPipeline, FamilyStats, Model
from tsdetect.results import Detection
from tsdetect.training.context import Context
from tsdetect.training.synthesis.crops import SIDE, Crops

CALIBRATION_PRIOR = 2.0


def finish(
    pipeline: AnyPipeline,
    signs: Crops | None,
    training: Sequence[Example],
    validation: Sequence[Example],
    config: Config,
    context: Context,
) -> Model:
    """Calibrate on the validation images' labels, and note what was learnt."""
    families = pipeline.families
    labels = label_matrix(validation, families)
    scores = image_scores(
        detect_with(pipeline, validation, config, context, "Validating"), families
    )
    stats = {}
    for index, family in enumerate(families):
        own = signs.pixels[signs.families == index] if signs else np.empty((0, SIDE, SIDE, 3))
        held = int(labels[:, index].sum())
        ranked = metrics.rank_images(scores[:, index], labels[:, index])
        stats[family] = FamilyStats(
            images=sum(family in example.labels for example in training),
            signs=len(own),
            words=pipeline.explain(family).word_count,
            validation_images=held,
            validation_ap=ranked.average_precision() if held else None,
            validation_recall=ranked.recall(0.5) if held and signs else None,
            average=own[:, 12:-12, 12:-12].mean(axis=0).astype(np.uint8) if len(own) else None,
        )
    slope, offset = calibrate(scores, labels)
    calibration = slope * pipeline.calibration[0], slope * pipeline.calibration[1] + offset
    pipeline = replace(pipeline, calibration=calibration)
    return Model((pipeline,), config.detect, stats, training=to_builtins(config.train))


def calibrate(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Platt's scaling, shared by all families, and held near no change when examples are few."""
    seen = scores > 0
    clipped = scores[seen].clip(1e-12, 1 - 1e-12)
    logits, signs = np.log(clipped / (1 - clipped)), np.where(labels[seen], 1, -1)

    def loss(line: np.ndarray) -> float:
        fit = np.logaddexp(0, -signs * (line[0] * logits + line[1])).sum()
        return float(fit + CALIBRATION_PRIOR * (4 * (line[0] - 1) ** 2 + line[1] ** 2 / 4))

    slope, offset = minimize(loss, [1.0, 0.0], bounds=[(0.2, 2), (None, None)]).x
    return round(float(slope), 4), round(float(offset), 4)


def detect_with(
    pipeline: AnyPipeline, examples: Sequence[Example], config: Config, context: Context, title: str
) -> list[list[Detection]]:
    return detect_all(Detector(Model((pipeline,), config.detect)), examples, context, title)
