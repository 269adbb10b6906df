"""From the paper's settings to those of `--config paper` and of `weak`, on GTSDB's frames."""

from collections.abc import Iterator, Sequence
from copy import replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.tables.conditions import Frames
from benchmarks.tables.layout import LOOSE_OVERLAP, cpu_ms, ranked
from benchmarks.tables.printing import ap, gain, show
from benchmarks.tables.study import FAMILY
from tsdetect.config import VerifierName, load_config, override
from tsdetect.datasets.dataset import Example, split
from tsdetect.detector import Detector
from tsdetect.evaluation import metrics
from tsdetect.evaluation.evaluation import measure
from tsdetect.evaluation.metrics import Outcomes
from tsdetect.model.model import Model
from tsdetect.model.paper import Paper
from tsdetect.stages import boxes
from tsdetect.stages.appearance import Patches
from tsdetect.training.context import Context
from tsdetect.training.discovery.close_ups import TOP_PATCHES
from tsdetect.training.discovery.first_round import FirstRound
from tsdetect.training.paper import learn_paper, positive_patches

MOST_BOXES = 100


def departures(frames: Frames) -> None:
    """The last rows are the model that `tsdetect train --config paper` makes."""
    config, context, test = load_config("paper"), frames.context, frames.test
    unboxed = [replace(example, signs=()) for example in frames.train]
    training, _ = split(unboxed, config.train.validation_share, context.rng("split"))
    first = FirstRound(training, config.features, config.train.images, context)

    def learn(changes: dict) -> tuple[Paper, list[Patches]]:
        settings = override(config, {"train": changes}).train
        compute = partial(learn_paper, first, (FAMILY,), settings)
        paper = context.cached("paper", [first.key, settings], Paper, compute)
        find = partial(positive_patches, paper.features, paper.appearance, paper.salient_patches)
        return paper, list(context.map(find, test))

    def outcomes(paper: Paper, images: list[Patches], name: VerifierName) -> list[Outcomes]:
        top, found = TOP_PATCHES * (name == "none" and not paper.votes), []
        for patches in images:
            some = paper.locate(patches, paper.verifiers.patch_scores(name, patches), top)
            some = some.take(np.argsort(-some.logits)[:MOST_BOXES])
            some = some.take(np.array(boxes.suppress(some.boxes), int))
            found.append((some.boxes, some.logits))
        best = ranked(np.array([logits.max(initial=-99) for _, logits in found]), test)
        truth = [example.boxes for example in test]
        return [best, *(metrics.match(found, truth, overlap) for overlap in (0.5, LOOSE_OVERLAP))]

    def rows() -> Iterator[list[object]]:
        full, patches = learn({})
        steps = {
            "Salient patches": learn({"boxes": "components", "close_ups": {"views": 0}}),
            "+ close-ups": (replace(full, votes=None), patches),
            "+ votes": (full, patches),
        }
        for step, (paper, images) in steps.items():
            plain = outcomes(paper, images, "none")
            yield [step, len(paper.appearance.selected), "none", *map(ap, plain), "-"]
            for name in get_args(VerifierName)[: 3 if paper.votes else 1]:
                own = outcomes(paper, images, name)
                yield ["", "", name, *map(ap, own), gain(own[1:2], plain[1:2])]

    header = ["Step", "Words", "Verifier", "Image AP", "AP50", "AP20", "AP50 over `none`"]
    show("Departures", header, rows())


def shipped(name: str | Path, test: Sequence[Example], context: Context) -> None:
    """The rows that need no training: a finished model with its gate and verifiers switched."""
    model = Model.load(name)
    choices = [(False, "none"), *((True, verifier) for verifier in get_args(VerifierName)[::-1])]

    def rows() -> Iterator[list[object]]:
        plain = None
        for gate, verifier in choices:
            settings = replace(model.settings, gate=gate, verifier=verifier, naming=False)
            detector = Detector(model, settings)
            results, _ = measure(detector, test, context.map)
            families = [result.voc for result in results.values() if result.voc]
            label = f"+ gate, verifier `{verifier}`" if gate else "Self-trained boxes, no gate"
            change = gain(families, plain) if plain else "-"
            plain = families if gate and verifier == "none" else plain
            danger = results[FAMILY]
            assert danger.voc
            time = f"{cpu_ms(detector, test):.1f}"
            yield [label, ap(danger.images), ap(danger.voc), ap(*families), change, time]

    header = ["Step", "Image AP", "AP50", "AP50, all families", "Over `none`", "CPU ms"]
    show(f"Ablation: the model `{name}`", header, rows())
