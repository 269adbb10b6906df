"""From labelled images to a model: the order in which the learners run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from msgspec import structs
from scipy.optimize import minimize

from tsdetect.config import Config
from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.finder import Finder
from tsdetect.model import Lesson, Model
from tsdetect.results import Detection
from tsdetect.training import metrics
from tsdetect.training.crops import BACKGROUND, SIDE, Crops
from tsdetect.training.dataset import Example, Sign, families_of, label_matrix, split
from tsdetect.training.discovery import Discovery, discover
from tsdetect.training.evaluation import detect_all, image_scores
from tsdetect.training.first_round import FirstRound
from tsdetect.training.material import DOUBTFUL, Material, cut_signs
from tsdetect.training.rendered import cut_grounds, render, render_letters
from tsdetect.training.second_round import learn_finder
from tsdetect.training.spatial import Bags, learn_verifiers, whole_bag
from tsdetect.training.workshop import Workshop

FEWEST_IMAGES = 3
DRAFT = 3  # The draft, which only relabels the training images, gets this many times less of all.
SURE, LIKELY = 0.35, 0.02
CALIBRATION_PRIOR = 2.0


@dataclass(frozen=True)
class Extras:
    """What a model may learn from beside its data set."""

    drawings: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    decoys: Sequence[Path] = ()  # Drawings of signs that belong to no family.
    positives: Sequence[Example] = ()  # Boxed signs in images whose background cannot be trusted.


def train(
    examples: Sequence[Example], config: Config, shop: Workshop, extras: Extras | None = None
) -> Model:
    """Learn from image labels, or from boxes if the examples carry them."""
    extras, labelled = extras or Extras(), families_of(examples)
    families = tuple(sorted({*labelled, *extras.drawings}))
    _check(examples, extras, config)
    training, validation = split(examples, config.train.validation_share, shop.rng("split"))
    if config.train.boxes == "components":
        first = FirstRound(training, config.features, config.train.images, shop)
        return finish(learn_paper_finder(first, families), None, training, validation, config, shop)
    if labelled and not any(example.signs for example in examples):
        scenes, held = _self_train(training, validation, labelled, config, shop)
    else:
        scenes, held = [replace(example, labels=()) for example in training], validation
    material = gather(scenes, held, families, config, shop, extras)
    finder = learn_finder(material, config.train.signs)
    return finish(finder, material.signs, training, validation, config, shop)


def gather(
    scenes: Sequence[Example],
    held: Sequence[Example],
    families: tuple[str, ...],
    config: Config,
    shop: Workshop,
    extras: Extras,
) -> Material:
    signs = cut_signs([*scenes, *extras.positives], families, shop)
    held_out, decoys = cut_signs(held, families, shop), None
    if extras.drawings:
        grounds, count = cut_grounds(scenes, shop), config.train.signs.renders

        def draw(family: str) -> Crops:
            files = extras.drawings[family]
            index, rng = families.index(family), shop.rng(f"draw {family}")
            return render(files, index, len(families), count, grounds, rng)

        drawn = Crops.join(shop.map(draw, list(extras.drawings), "Rendering signs"))
        # Real signs are repeated until they weigh about as much as the drawn ones.
        signs = Crops.join([*[signs] * max(len(drawn) // max(len(signs), 1), 1), drawn])
        held_out = Crops.join([held_out, drawn.take(np.arange(0, len(drawn), 50))])
        if extras.decoys:
            rng = shop.rng("decoys")
            decoys = render(extras.decoys, BACKGROUND, len(families), 3 * count, grounds, rng)
            decoys = Crops.join([decoys, render_letters(len(families), 2 * count, grounds, rng)])
    if not len(signs):
        raise TsdetectError(
            "no family converged: nothing that looks alike recurs in its images; "
            "label more images, and give each family one shape"
        )
    return Material(families, scenes, signs, held_out or signs, config.features, shop, decoys)


def learn_paper_finder(first: FirstRound, families: tuple[str, ...]) -> Finder:
    """The paper's model: appearance, then layout, both with whole images as bags."""
    appearance = first.learn_appearance(families)

    def bag(example: Example) -> Bags:
        return whole_bag(first.positive_patches(appearance, example), bool(example.labels))

    bags = list(first.shop.map(bag, first.examples, "Positive patches"))
    verifiers = learn_verifiers(bags, len(appearance.selected), first.settings.folds, first.shop)
    salient = first.settings.salient_patches
    return Finder(families, first.features.colour, appearance, verifiers, salient_patches=salient)


def finish(
    finder: Finder,
    signs: Crops | None,
    training: Sequence[Example],
    validation: Sequence[Example],
    config: Config,
    shop: Workshop,
) -> Model:
    """Calibrate on the validation images' labels, and note what was learnt."""
    families = finder.families
    labels = label_matrix(validation, families)
    scores = image_scores(_detect(finder, validation, config, shop, "Validating"), families)
    lessons = {}
    for index, family in enumerate(families):
        own = signs.pixels[signs.families == index] if signs else np.empty((0, SIDE, SIDE, 3))
        held = int(labels[:, index].sum())
        ranked = metrics.rank_images(scores[:, index], labels[:, index])
        lessons[family] = Lesson(
            images=sum(family in example.labels for example in training),
            signs=len(own),
            words=int(finder.appearance.uses[index].sum()),
            validation_images=held,
            validation_ap=ranked.average_precision() if held else None,
            average=own[:, 12:-12, 12:-12].mean(axis=0).astype(np.uint8) if len(own) else None,
        )
    slope, offset = calibrate(scores, labels)
    calibration = slope * finder.calibration[0], slope * finder.calibration[1] + offset
    return Model(config, (replace(finder, calibration=calibration),), lessons=lessons)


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


def _check(examples: Sequence[Example], extras: Extras, config: Config) -> None:
    families, boxed = families_of(examples), any(example.signs for example in examples)
    if not families and not extras.drawings:
        raise TsdetectError("no image has a label; put the images of each family in its own folder")
    if config.train.boxes == "learnt" and config.features.stride != 4:
        raise UsageError("`train.boxes: learnt` needs `features.stride: 4`")
    if config.train.boxes == "components" and extras.drawings:
        raise UsageError("learning from pictograms needs `train.boxes: learnt`")
    for family, column in zip(families, label_matrix(examples, families).T, strict=True):
        if column.all() and not boxed:
            raise TsdetectError(
                f"no negatives: every image shows `{family}`; add images without it, "
                "in a folder `negatives` or as rows with no label"
            )
        if column.sum() < FEWEST_IMAGES and family not in extras.drawings:
            raise TsdetectError(
                f"`{family}` has {column.sum()} of the {FEWEST_IMAGES} images needed; "
                "add more, or choose other families with --only"
            )


def _self_train(
    training: Sequence[Example],
    validation: Sequence[Example],
    families: tuple[str, ...],
    config: Config,
    shop: Workshop,
) -> tuple[list[Example], list[Example]]:
    """Boxes from labels: align what the first round finds, then let a draft find the rest."""
    settings = config.train.images

    def first_round() -> Discovery:
        return discover(FirstRound(training, config.features, settings, shop), families)

    key = [training, config.features, settings]
    aligned = shop.step("discovery", key, Discovery, first_round).boxed(training)
    full = config.train.signs
    sizes = ("examples", "frames", "sparse_trees", "network_steps", "samples")
    small = structs.replace(full, **{name: -(-getattr(full, name) // DRAFT) for name in sizes})
    small = structs.replace(small, lambdas=(min(full.lambdas),))
    draft = learn_finder(gather(aligned, [], families, config, shop, Extras()), small)
    examples = [*training, *validation]
    found = _detect(draft, examples, config, shop, "Relabelling")
    boxed = [_relabel(example, signs) for example, signs in zip(examples, found, strict=True)]
    return boxed[: len(training)], boxed[len(training) :]


def _relabel(example: Example, found: list[Detection]) -> Example:
    """Keep what agrees with the image's labels: each family's best find, and all sure ones."""
    signs: list[Sign] = []
    for sign in found:
        if sign.family in example.labels and sign.score >= LIKELY:
            sure = sign.score >= SURE or all(other.family != sign.family for other in signs)
            signs.append(Sign(sign.box, sign.family if sure else DOUBTFUL))
    return replace(example, signs=tuple(signs))


def _detect(
    finder: Finder, examples: Sequence[Example], config: Config, shop: Workshop, title: str
) -> list[list[Detection]]:
    return detect_all(Detector(Model(config, (finder,))), examples, shop, title)
