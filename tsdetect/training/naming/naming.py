"""Learn a namer from real crops and rendered drawings."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from tsdetect.model import archive
from tsdetect.stages.naming.deep import DeepNamer
from tsdetect.stages.windows import Window
from tsdetect.training.context import Context, code_version
from tsdetect.training.deep.fitting import fit
from tsdetect.training.naming import network
from tsdetect.training.naming.batches import Batches
from tsdetect.training.naming.examples import Crop
from tsdetect.training.naming.looks import with_looks
from tsdetect.training.naming.subjects import Drawing, gather_subjects

WINDOW = Window(54, margin=0.03)
REAL, RENDERED = 40, 152  # In a batch.


class Stage(NamedTuple):
    """A run of steps that sees these crops, and nothing of the names and numbers in `without`."""

    steps: int
    rate: float
    crops: Sequence[Crop]
    without: Collection[str] = ()


def learn_namer(
    drawings: Sequence[Drawing],
    scenes: np.ndarray,
    stages: Sequence[Stage],
    context: Context,
    pretrained: bool = True,
) -> DeepNamer:
    """Each stage goes on from the one before. An interrupted run resumes."""
    assert context.cache
    torch.manual_seed(context.seed)
    learner, key = None, code_version(Path(network.__file__))
    for index, (steps, rate, crops, without) in enumerate(stages):
        crops = [
            crop
            for crop in crops
            if not any(part in without for part in (*crop.names, crop.number and crop.number.text))
        ]
        batches = Batches(gather_subjects(drawings, without), crops, scenes, WINDOW, REAL, RENDERED)
        learner = learner or network.Network(WINDOW.size, len(batches.subjects), pretrained)
        typical = batches(context.rng("calibration")).windows
        key = archive.digest([key, typical, steps, rate])
        fit(
            learner,
            partial(_loss, network.Objective(learner, batches), batches, context, index),
            steps,
            rate,
            context.cache / f"namer-{index}-{key}.pt",
            lambda remaining: context.track(remaining, "Namer", len(remaining)),
        )
    assert learner
    return with_looks(learner.export(typical), batches, drawings, context)


def _loss(
    objective: network.Objective, batches: Batches, context: Context, stage: int, step: int
) -> torch.Tensor:
    return objective(batches(context.rng("namer", stage, step)))
