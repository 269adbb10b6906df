"""From scenes to a deep cascade: the order in which its learners run."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from tsdetect.model import archive
from tsdetect.model.deep import DeepProposer
from tsdetect.results import Scan
from tsdetect.stages.deep.features import LearntFeatures
from tsdetect.stages.deep.refiner import DeepRefiner
from tsdetect.training.context import Context, code_version
from tsdetect.training.deep import descriptors, refining, sieving
from tsdetect.training.deep.fitting import fit
from tsdetect.training.deep.proposing import Described
from tsdetect.training.deep.scenes import Scene

REFINER_RATE = 2e-3
STEPS_A_DRAW = 80  # Crops cost far more than a sieve's step, so each is shown many times.


@dataclass(frozen=True)
class Corpus:
    """Scenes to learn from, how much each source counts, and a digest that stands for them."""

    scenes: Sequence[Scene]
    shares: Mapping[str, float]
    digest: str

    def odds(self, boosts: Mapping[str, float]) -> np.ndarray:
        return np.array([self.shares[s.source] * boosts.get(s.source, 1) for s in self.scenes])


class Cycle(NamedTuple):
    """One rise and fall of the learning rate. `boosts` multiply the shares of some sources."""

    steps: int
    rate: float
    boosts: Mapping[str, float] = {}
    dimmed: float = 0.0


def learn_features(
    corpus: Corpus, cycles: Sequence[Cycle], context: Context, until: int | None = None
) -> LearntFeatures:
    """With `until` steps of a single cycle, a draft: a later call goes on from there."""
    torch.manual_seed(context.seed)
    network = descriptors.Describer()
    for number, (steps, rate, boosts, dimmed) in enumerate(cycles):
        objective = descriptors.Objective(network, corpus.scenes, corpus.odds(boosts), dimmed)
        name, inputs = "more " * number + "features", [corpus.digest, cycles[: number + 1]]
        _fit(name, network, objective, steps, rate, inputs, context, until)
    with torch.no_grad():
        return network.export(objective.images(context.rng("calibration")))


def learn_sieves(
    corpus: Corpus, plain: LearntFeatures, cycle: Cycle, context: Context
) -> LearntFeatures:
    """Each sieve learns from what the ones before it leave."""
    torch.manual_seed(context.seed)
    crops = descriptors.Objective(
        descriptors.Describer(), corpus.scenes, corpus.odds(cycle.boosts), cycle.dimmed
    )
    features = plain
    for number, (layers, floor, channels) in enumerate(sieving.PLACES):
        after = layers + len(features.trunk.layers) - len(plain.trunk.layers)
        stem, name, drawn = sieving.stem(features, after), f"sieve {number + 1}", []
        for draw in range(ceil(cycle.steps / STEPS_A_DRAW)):
            images = crops.images(context.rng(f"{name} crops", draw))
            drawn.append((stem(images)[:, 1:-1, 1:-1], plain.gated(images)[..., 0]))
        maps, scores = map(np.concatenate, zip(*drawn, strict=True))
        sieve = sieving.Sieve(maps.shape[-1])
        objective = sieving.Objective(sieve, maps, scores)
        _fit(name, sieve, objective, cycle.steps, cycle.rate, [corpus.digest, stem], context)
        with torch.no_grad():
            features = sieving.inserted(features, after, sieve.export(drawn[0][0], floor), channels)
    return features


def learn_refiner(
    corpus: Corpus,
    frames: Sequence[Described],
    proposer: DeepProposer,
    steps: int,
    context: Context,
) -> DeepRefiner:
    """It learns from all that the proposer offers, before any floor or limit."""

    def label(index: int) -> refining.Windows:
        scene, squares, described, *_ = frames[index]
        boxes, logits, *_ = proposer(squares, described, len(scene.image), "ngram", Scan())
        return refining.label_windows(
            index, scene, boxes, expit(logits), corpus.shares[scene.source]
        )

    tables = context.map(label, range(len(frames)), "Candidates")
    examples = refining.Windows(*map(np.concatenate, zip(*tables, strict=True)))
    torch.manual_seed(context.seed)
    network = refining.Network()
    objective = refining.Objective(network, corpus.scenes, examples)
    _fit("refiner", network, objective, steps, REFINER_RATE, [corpus.digest, examples], context)
    with torch.no_grad():
        batches = [objective.batch(context.rng("calibration", i))[0] for i in range(4)]
        return network.export(torch.cat(batches))


def _fit(
    name: str,
    network: torch.nn.Module,
    objective: Callable[[np.random.Generator], torch.Tensor],
    steps: int,
    rate: float,
    inputs: Any,
    context: Context,
    until: int | None = None,
) -> None:
    assert context.cache
    code = code_version(Path(inspect.getfile(type(network))))
    checkpoint = context.cache / f"{name}-{archive.digest([code, context.seed, inputs, steps])}.pt"

    def track(remaining: range) -> Iterable[int]:
        wanted = range(remaining.start, until or steps)
        return context.track(wanted, name.capitalize(), len(wanted))

    fit(
        network,
        lambda step: objective(context.rng(name, step)),
        steps,
        rate,
        checkpoint,
        track,
    )
