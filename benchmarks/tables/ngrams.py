"""Visual n-grams against bags of words and Fisher vectors, each tuned on validation images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from benchmarks.tables.printing import interval, percent, show
from tsdetect.config import ClassifierSettings, FeatureSettings
from tsdetect.datasets.dataset import (
    Example,
    families_of,
    label_matrix,
    read_dataset,
    restrict,
    split,
)
from tsdetect.evaluation import metrics
from tsdetect.model.classifier import Bag
from tsdetect.training.context import Context
from tsdetect.training.learners.classifier import fit_sampler, learn_encoder
from tsdetect.training.solvers import svm
from tsdetect.video.images import find_images, read_image

START: dict[str, Any] = {"words": 128, "spacing": 0.5, "trees": 16, "depth": 3, "pyramid": 2}
START |= {"fisher_words": 64, "cost": 10.0, "weight": 1.0}
# A method's fixed settings, then the changes that are tried in turn and kept if they help.
METHODS: dict[str, tuple[dict[str, Any], list[tuple[str, Any]]]] = {
    "Bag of words": (
        {"trees": 1, "depth": 0, "fisher_words": 0},
        [("words", 512), ("words", 1024), ("pyramid", 1), ("pyramid", 3), ("cost", 1.0)],
    ),
    "Fisher vector": (
        {"trees": 0},
        [("fisher_words", 32), ("fisher_words", 128), ("fisher_words", 256), ("cost", 1.0)],
    ),
    "N-grams": (
        {"fisher_words": 0},
        [
            *(("words", 32), ("words", 512), ("depth", 2), ("depth", 1), ("trees", 8)),
            *(("pyramid", 1), ("pyramid", 3), ("cost", 1.0), ("spacing", 0.25)),
        ],
    ),
}


@dataclass
class Task:
    """`tuning` is a training and a validation part of `train`."""

    name: str
    base: ClassifierSettings
    train: Sequence[Example]
    test: Sequence[Example]
    tuning: tuple[Sequence[Example], Sequence[Example]]
    exclusive: bool  # One class an image, so accuracy is the measure; otherwise mean AP.
    context: Context
    bags: dict[Example, tuple[float, Bag]] = field(default_factory=dict)

    def margins(
        self, settings: ClassifierSettings, train: Sequence[Example], test: Sequence[Example]
    ) -> np.ndarray:
        def fit() -> np.ndarray:
            sampler = fit_sampler(self.train, settings, self.context)

            def read(example: Example) -> Bag:
                if self.bags.get(example, [None])[0] != settings.spacing:
                    bag = sampler(read_image(example.path))
                    self.bags[example] = settings.spacing, bag
                return self.bags[example][1]

            encoder = learn_encoder(train, read, settings, self.context)
            known, unknown = (
                svm.stack((encoder(read(e)) for e in side), encoder.length)
                for side in (train, test)
            )
            rng = self.context.rng("svm")
            weights, biases = svm.fit(known, self.labels(train), settings.cost, rng)
            return unknown @ weights + biases

        return self.context.cached("margins", [settings, train, test], np.ndarray, fit)

    def labels(self, examples: Sequence[Example]) -> np.ndarray:
        return label_matrix(examples, families_of(self.train))

    def score(
        self, margins: np.ndarray, labels: np.ndarray, counts: np.ndarray | None = None
    ) -> float:
        if self.exclusive:
            return float(np.average(margins.argmax(1) == labels.argmax(1), weights=counts))
        ranked = map(metrics.rank_images, margins.T, labels.T, strict=True)
        return float(np.mean([family.average_precision(counts) for family in ranked]))

    def validate(self, settings: ClassifierSettings) -> float:
        return self.score(self.margins(settings, *self.tuning), self.labels(self.tuning[1]))

    def tune(self, fixed: dict[str, Any], changes: list[tuple[str, Any]]) -> ClassifierSettings:
        best = structs.replace(self.base, **START | fixed)
        for key, value in changes:
            best = max(best, structs.replace(best, **{key: value}), key=self.validate)
        return best


def gtsrb(data: Path, context: Context) -> Task:
    train, test = (
        [Example(path, (path.parent.name,)) for path in find_images(data / "gtsrb" / side)]
        for side in ("train", "test")
    )
    train = train[::3]  # A file is named TRACK_FRAME, and a track is one physical sign.
    held = {example: int(example.path.name.split("_")[0]) % 4 == 3 for example in train}
    tuning = [e for e in held if not held[e]], [e for e in held if held[e]]
    return Task("GTSRB, accuracy", ClassifierSettings(), train, test, tuning, True, context)


def gtsdb(data: Path, context: Context) -> Task:
    train, test = (
        restrict(read_dataset(data / "gtsdb" / side), ("danger", "mandatory", "prohibitory"))
        for side in ("train", "test")
    )
    sizes = FeatureSettings(patch_sizes=(16.0, 22.6, 32.0, 45.2, 64.0))
    base = ClassifierSettings(largest_side=1360, features=sizes, salient_patches=1000)
    tuning = split(train, 0.3, context.rng("split"))
    return Task("GTSDB, mean image AP", base, train, test, tuning, False, context)


def compare(task: Task) -> None:
    chosen = {name: task.tune(*method) for name, method in METHODS.items()}
    for name in "Bag of words", "N-grams":
        words = chosen["Fisher vector"].fisher_words
        both = structs.asdict(chosen[name]) | {"fisher_words": words, "cost": START["cost"]}
        chosen[f"{name} + Fisher vector"] = task.tune(both, [("weight", 0.3)])
    margins = {name: task.margins(chosen[name], task.train, task.test) for name in chosen}
    labels = task.labels(task.test)

    def row(name: str, settings: ClassifierSettings) -> list[str]:
        def rise(counts: np.ndarray) -> float:
            new, old = (task.score(margins[n], labels, counts) for n in (name, "Fisher vector"))
            return new - old

        keys = ["words", "pyramid"] * bool(settings.trees)
        keys += ["trees", "depth", "spacing"] * bool(settings.trees and settings.depth)
        keys += ["fisher_words"] * bool(settings.fisher_words)
        keys += ["weight"] * bool(settings.trees and settings.fisher_words)
        described = ", ".join(f"{key} {getattr(settings, key):g}" for key in [*keys, "cost"])
        scores = task.validate(settings), task.score(margins[name], labels)
        change = "-" if name == "Fisher vector" else interval(rise, len(labels))
        return [name, described, *map(percent, scores), change]

    header = ["Features", "Settings", "Validation", "Test", "Over the Fisher vector"]
    show(f"N-grams: {task.name}", header, (row(*item) for item in chosen.items()))
