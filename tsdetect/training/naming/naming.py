"""Learn a namer from real crops and rendered drawings."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch

from tsdetect.model import archive
from tsdetect.stages.deep.integer_network import IntegerNetwork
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
RATE = 3e-3


def learn_namer(
    drawings: Sequence[Drawing],
    crops: Sequence[Crop],
    scenes: np.ndarray,
    steps: int,
    context: Context,
    without: Collection[str] = (),
    pretrained: bool = True,
) -> DeepNamer:
    """The names and numbers in `without` are left out wholly. An interrupted run resumes."""
    crops = [
        crop
        for crop in crops
        if not any(part in without for part in (*crop.names, crop.number and crop.number.text))
    ]
    batches = Batches(gather_subjects(drawings, without), crops, scenes, WINDOW, REAL, RENDERED)
    return with_looks(
        learn_network(batches, steps, context, pretrained), batches, drawings, context
    )


def learn_network(
    batches: Batches, steps: int, context: Context, pretrained: bool
) -> IntegerNetwork:
    assert context.cache
    torch.manual_seed(context.seed)
    learner = network.Network(WINDOW.size, len(batches.subjects), pretrained)
    objective = network.Objective(learner, batches)
    first = batches(context.rng("calibration")).windows
    inputs = [code_version(Path(network.__file__)), first, RATE, steps]
    fit(
        learner,
        lambda step: objective(batches(context.rng("namer", step))),
        steps,
        RATE,
        context.cache / f"namer-{archive.digest(inputs)}.pt",
        lambda remaining: context.track(remaining, "Namer", len(remaining)),
    )
    return learner.export(first)
