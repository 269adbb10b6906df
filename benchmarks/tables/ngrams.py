"""Visual n-grams against a bag of the same words, and beside a Fisher vector."""

from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.tables.printing import interval, percent, show
from benchmarks.tables.scenes import Shape, cut_scenes
from tsdetect.config import ClassifierSettings, FeatureSettings
from tsdetect.datasets.dataset import Example, families_of, label_matrix, read_dataset, restrict
from tsdetect.evaluation import metrics
from tsdetect.training.context import Context
from tsdetect.training.learners.classifier import fit_sampler, learn_encoder
from tsdetect.training.solvers import svm
from tsdetect.video.images import find_images, read_image

CODEBOOKS = 64, 256, 1024


@dataclass
class Task:
    name: str
    base: ClassifierSettings
    train: Sequence[Example]
    test: Sequence[Example]
    exclusive: bool  # One class an image, so accuracy is the measure; otherwise mean AP.


def gtsrb(data: Path) -> Task:
    train, test = (
        [Example(path, (path.parent.name,)) for path in find_images(data / "gtsrb" / side)]
        for side in ("train", "test")
    )
    return Task("GTSRB, accuracy", ClassifierSettings(), train[::3], test, True)


def scenes(data: Path, context: Context) -> Task:
    """As in the paper, descriptors are grey, and the subject lies anywhere in a scene."""
    families = "danger", "mandatory", "prohibitory"
    train, test = (
        cut_scenes(frames, Shape(160, 128, 32), None, None, context)
        for side in ("train", "test")
        for frames in [restrict(read_dataset(data / "gtsdb" / side, True), families)]
    )
    base = ClassifierSettings(features=FeatureSettings((16, 22.6, 32), colour=False), pyramid=1)
    return Task("Scenes, mean image AP", base, train, test, False)


def compare(task: Task, context: Context) -> None:
    sampler, classes = fit_sampler(task.train, task.base, context), families_of(task.train)
    read, truth = cache(lambda e: sampler(read_image(e.path))), label_matrix(task.test, classes)

    def margins(**changes: int) -> np.ndarray:
        settings = replace(task.base, **changes)

        def fit() -> np.ndarray:
            encoder = learn_encoder(task.train, read, settings, context)
            known, unknown = (
                svm.stack((encoder(read(example)) for example in side), encoder.length)
                for side in (task.train, task.test)
            )
            labels = label_matrix(task.train, classes)
            weights, biases = svm.fit(known, labels, settings.cost, context.rng("svm"))
            return unknown @ weights + biases

        return context.cached("margins", [settings, task.train, task.test], np.ndarray, fit)

    def score(found: np.ndarray, counts: np.ndarray | None = None) -> float:
        if task.exclusive:
            return float(np.average(found.argmax(1) == truth.argmax(1), weights=counts))
        ranked = map(metrics.rank_images, found.T, truth.T, strict=True)
        return float(np.mean([family.average_precision(counts) for family in ranked]))

    def against(old: np.ndarray, new: np.ndarray) -> list[str]:
        rise = interval(lambda counts: score(new, counts) - score(old, counts), len(truth))
        return [percent(score(old)), percent(score(new)), rise]

    def rows() -> Iterator[list[object]]:
        fisher = margins(trees=0)
        for words in CODEBOOKS:
            bag = margins(words=words, fisher_words=0, trees=1, depth=0)
            alone, joined = margins(words=words, fisher_words=0), margins(words=words)
            yield [words, *against(bag, alone), *against(fisher, joined)]

    header = ["Words", "Bag of words", "N-grams", "Gain", "Fisher vector", "With n-grams", "Gain"]
    show(f"N-grams: {task.name}", header, rows())
