"""Try a new pipeline on the held-out images, calibrate it, and note what it learnt."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import structs, to_builtins
from scipy.special import logit

from tsdetect.config import Config
from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.detector import Detector
from tsdetect.evaluation import metrics
from tsdetect.evaluation.evaluation import detect_all, image_scores
from tsdetect.model.model import AnyPipeline, FamilyStats, Model
from tsdetect.results import Detection
from tsdetect.training.context import Context
from tsdetect.training.solvers import platt
from tsdetect.training.synthesis.crops import SIDE, Crops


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
    seen = scores > 0
    slope, offset = platt.fit(logit(scores[seen].clip(1e-12, 1 - 1e-12)), labels[seen])
    calibration = slope * pipeline.calibration[0], slope * pipeline.calibration[1] + offset
    pipeline = structs.replace(pipeline, calibration=calibration)
    return Model((pipeline,), config.detect, stats, training=to_builtins(config.train))


def detect_with(
    pipeline: AnyPipeline, examples: Sequence[Example], config: Config, context: Context, title: str
) -> list[list[Detection]]:
    return detect_all(
        Detector(Model((pipeline,), config.detect)), examples, partial(context.map, title=title)
    )
