"""Tables 1 and 2 of the spatial layout paper, on danger signs."""

import time
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from msgspec import structs

from benchmarks.tables.printing import ap, gain, percent, show
from benchmarks.tables.study import FAMILY, Study
from tsdetect.config import Config, VerifierName
from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.detector import Detector
from tsdetect.evaluation import metrics
from tsdetect.evaluation.metrics import Outcomes
from tsdetect.model.model import Model
from tsdetect.model.paper import Paper
from tsdetect.stages import boxes, fisher
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.verifiers import Verifiers
from tsdetect.training.context import Context
from tsdetect.training.learners.spatial import learn_verifiers, whole_bag
from tsdetect.video.images import read_image

Boxes = list[tuple[np.ndarray, np.ndarray]]  # Per image, boxes and their scores.

TOP = 25  # The paper takes 100, of four times as many patches.
LOOSE_OVERLAP = 0.2
WIDE_LAMBDAS = (0.8, 0.5, 0.3, 0.2, 0.1, 0.05)
RAW = {"normalisation": "none", "lambdas": WIDE_LAMBDAS}
L2_LAMBDAS = (1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5)


@dataclass
class Experiment:
    """One config's models. Boxes in the examples serve only to score the test images."""

    config: Config
    unlabelled: Sequence[Example]  # For the vocabulary.
    train: Sequence[Example]
    test: Sequence[Example]
    context: Context
    kind: type[Study] = Study

    @cached_property
    def study(self) -> Study:
        images = self.config.train.images
        return self.kind(self.unlabelled, self.config.features, images, self.context)

    def model(self, **changes: object) -> Appearance:
        return self.study.model(structs.replace(self.config.train.images, **changes), self.train)

    def positives(self, model: Appearance, examples: Sequence[Example]) -> list[Patches]:
        return [each[0] for each in self.positives_of([model], examples)]

    def positives_of(
        self, models: Sequence[Appearance], examples: Sequence[Example]
    ) -> list[list[Patches]]:
        """Each image's positive patches under each model, from one reading of the image."""
        words = np.concatenate([model.selected for model in models])

        def find(example: Example) -> list[Patches]:
            near = cache(lambda: self.study.near(example, words))

            def under(model: Appearance) -> Patches:
                return self.context.cached(
                    "positives",
                    [model.weights, model.patch_score, example.path],
                    Patches,
                    lambda: whole_bag(model.filter_assigned(*near())[0], False).patches,
                )

            return [*map(under, models)]

        return list(self.context.map(find, examples))

    @cached_property
    def verifiers(self) -> Verifiers:
        model, folds = self.model(), self.config.train.images.folds
        found = zip(self.positives(model, self.train), self.train, strict=True)
        bags = [whole_bag(patches, bool(example.labels)) for patches, example in found]
        return self.context.cached(
            "verifiers",
            [model.weights, folds],
            Verifiers,
            lambda: learn_verifiers(bags, len(model.selected), folds, self.context),
        )

    def rank(self, model: Appearance, examples: Sequence[Example]) -> Outcomes:
        return ranked(self.study.logits(model, examples), examples)

    def rank_by_layout(self, name: VerifierName, examples: Sequence[Example]) -> Outcomes:
        scores = [
            self.verifiers.patch_scores(name, p) for p in self.positives(self.model(), examples)
        ]
        return ranked(np.array([self.verifiers.image_logit(name, s) for s in scores]), examples)

    def locate(self, model: Appearance, name: VerifierName = "none") -> Boxes:
        """Boxes from the top patches, or from all that a verifier scores above zero."""
        located = []
        for patches in self.positives(model, self.test):
            scores = self.verifiers.patch_scores(name, patches)
            top = TOP if name == "none" else 0
            found = boxes.components(patches.take(scores > 0), scores[scores > 0], top)
            located.append((found.boxes, found.logits))
        return located

    def match(self, found: Boxes, overlap: float = 0.5) -> Outcomes:
        return metrics.match(found, [example.boxes for example in self.test], overlap)

    def detector(self) -> Detector:
        salient = self.config.train.images.salient_patches
        paper = Paper((FAMILY,), self.study.features, self.model(), self.verifiers, salient)
        return Detector(Model((paper,), self.config.detect))


def ranked(scores: np.ndarray, examples: Sequence[Example]) -> Outcomes:
    return metrics.rank_images(scores, label_matrix(examples, [FAMILY])[:, 0])


def cpu_ms(detector: Detector, examples: Sequence[Example]) -> float:
    """The median over the first nine images."""
    times = []
    for example in examples[:9]:
        image = read_image(example.path)
        start = time.thread_time()
        detector.scan(image)
        times.append(time.thread_time() - start)
    return 1e3 * float(np.median(times))


def classification(paper: Experiment) -> None:
    models = {
        1: paper.model(normalisation="none", penalty="l2", lambdas=L2_LAMBDAS),
        2: paper.model(**RAW, penalty="l1"),
        3: paper.model(**RAW),
        4: paper.model(normalisation="global", lambdas=WIDE_LAMBDAS),
        5: paper.model(),
    }
    sides = paper.train, paper.test
    results = {row: [paper.rank(model, side) for side in sides] for row, model in models.items()}
    results[6], results[7] = (
        [_by_gradient(paper, models[row], s) for s in sides] for row in (4, 5)
    )
    for row, name in (8, "histogram"), (9, "fisher"), (10, "ngram"):
        results[row] = [paper.rank_by_layout(name, side) for side in sides]
    names = ["M, l2", "M, l1", "M, group", "M, global, group", "M, intra, group"]
    names += ["G, global, group", "G, intra, group", "G + SH", "G + SFV", "G + n-grams"]
    sizes = [len(models[row].selected) for row in (1, 2, 3, 4, 5, 4, 5, 5, 5, 5)]
    show(
        "Table 1: classification",
        ["Row", "Configuration", "Words", "AP train", "AP test"],
        ([row, names[row - 1], sizes[row - 1], *map(ap, results[row])] for row in sorted(results)),
    )
    pairs = [(3, 1), (3, 2), (4, 3), (5, 3), (8, 7), (9, 7), (10, 7)]
    rows = ([f"{a} over {b}", gain(results[a][1:], results[b][1:])] for a, b in pairs)
    show("Table 1: differences", ["Rows", "AP test"], rows)
    for model in models[4], models[5]:
        raws = [paper.study.vector(example) for example in paper.test[:20]]
        worst = max(abs(float((_gradient(model, raw) * raw).sum())) for raw in raws)
        print(f"\nLargest gradient times its own image, {model.normalisation}: {worst:.0e}")


def _full_weights(model: Appearance, raw: np.ndarray) -> np.ndarray:
    weights = np.zeros_like(raw)
    weights[model.selected] = model.weights[0]
    return weights


def _gradient(model: Appearance, raw: np.ndarray) -> np.ndarray:
    return fisher.gradient(raw, _full_weights(model, raw), model.normalisation)


def _by_gradient(paper: Experiment, model: Appearance, examples: Sequence[Example]) -> Outcomes:
    """Equation 2's first term times the raw vector. With its second the product is always zero."""

    def score(example: Example) -> float:
        raw = paper.study.vector(example)
        root = np.sqrt(np.abs(raw) * fisher.energy(raw, model.normalisation))
        return float((_full_weights(model, raw) / (2 * root + fisher.TINY) * raw).sum())

    return ranked(np.array([*paper.context.map(score, examples)]), examples)


def localisation(paper: Experiment, hog: Boxes | None) -> None:
    gradient = paper.model()
    direct = replace(gradient, patch_score="direct")
    models: dict[int, tuple[str, Appearance, VerifierName]] = {
        2: ("M, l1", paper.model(**RAW, penalty="l1"), "none"),
        3: ("M, group", paper.model(**RAW), "none"),
        4: ("M, intra, group (direct)", direct, "none"),
        5: ("G, intra, group", gradient, "none"),
        6: ("G + SH", gradient, "histogram"),
        7: ("G + SFV", gradient, "fisher"),
        8: ("G + n-grams", gradient, "ngram"),
    }
    paper.positives_of([model for _, model, _ in models.values()], paper.test)
    found = {1: ("HOG, trained with boxes", "-", hog)} if hog else {}
    for row, (name, model, verifier) in models.items():
        found[row] = name, str(len(model.selected)), paper.locate(model, verifier)
    strict = {row: paper.match(located) for row, (_, _, located) in found.items()}
    loose = {row: paper.match(located, LOOSE_OVERLAP) for row, (_, _, located) in found.items()}
    show(
        "Table 2: localisation",
        ["Row", "Configuration", "Words", "AP50", "Missed, %", "AP20", "Missed at 20, %"],
        (
            [row, name, words, *_both(strict[row]), *_both(loose[row])]
            for row, (name, words, _) in found.items()
        ),
    )
    pairs = [(3, 2), (4, 3), (5, 4), (6, 5), (7, 5), (8, 5)]
    rows = ([f"{a} over {b}", *(gain([r[a]], [r[b]]) for r in (strict, loose))] for a, b in pairs)
    show("Table 2: differences", ["Rows", "AP50", "AP20"], rows)


def _both(outcomes: Outcomes) -> tuple[str, str]:
    return ap(outcomes), percent(1 - outcomes.recall(-np.inf))


def speed(paper: Experiment) -> None:
    model = paper.model()
    images = [paper.study.near(example, model.selected) for example in paper.test[:20]]
    rows = []
    for rule in "direct", "gradient":
        scorer = replace(model, patch_score=rule)
        scorer.filter_assigned(*images[0])
        start = time.thread_time()
        count = sum(scorer.filter_assigned(*image)[1] for image in images)
        rows.append(
            [f"Scoring a patch, {rule}", f"{1e6 * (time.thread_time() - start) / count:.2f} µs"]
        )
    rows.append(["G + SFV, a picture", f"{cpu_ms(paper.detector(), paper.test):.0f} ms"])
    show("Speed", ["Work", "CPU time"], rows)
