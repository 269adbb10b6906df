"""From the paper's settings to the default ones, on danger signs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from msgspec import structs

from benchmarks.tables.layout import LOOSE_OVERLAP, Experiment, cpu_ms
from benchmarks.tables.printing import ap, gain, show
from benchmarks.tables.study import FAMILY
from tsdetect.config import VerifierName, override
from tsdetect.datasets.dataset import Example
from tsdetect.detector import Detector
from tsdetect.evaluation.evaluation import measure
from tsdetect.model.model import Model
from tsdetect.training.context import Context

STEPS = {
    "The paper's settings": {},
    "Salient patches and vocabulary, stride 1/4, hard assignment": {
        "features": {"stride": 4},
        "train": {
            "images": {"salient_patches": 2500, "soft": False, "samples": 150_000, "em_rounds": 4}
        },
    },
    "+ colour descriptors": {"features": {"colour": True}},
}


def towards_default(paper: Experiment) -> None:
    def rows() -> Iterator[list[object]]:
        config = paper.config
        for name, changes in STEPS.items():
            config = override(config, changes)
            step = replace(paper, config=config)
            model = step.model()
            images = step.rank(model, step.test), step.rank_by_layout("fisher", step.test)
            found = step.locate(model), step.locate(model, "fisher")
            boxes = [step.match(f, overlap) for overlap in (0.5, LOOSE_OVERLAP) for f in found]
            time = cpu_ms(step.detector(), step.test)
            yield [name, len(model.selected), *map(ap, [*images, *boxes]), f"{time:.0f}"]

    measures = [f"{what}, {how}" for what in ("Image AP", "AP50", "AP20") for how in ("G", "SFV")]
    show("Ablation: boxes by components", ["Step", "Words", *measures, "CPU ms"], rows())


def shipped(name: str | Path, test: Sequence[Example], context: Context) -> None:
    """The rows that need no training: a finished model with its gate and verifiers switched."""
    model = Model.load(name)
    choices = [(False, "none"), *((True, verifier) for verifier in get_args(VerifierName)[::-1])]

    def rows() -> Iterator[list[object]]:
        plain = None
        for gate, verifier in choices:
            settings = structs.replace(model.settings, gate=gate, verifier=verifier, naming=False)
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
