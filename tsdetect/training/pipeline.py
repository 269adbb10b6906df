"""From labelled images to a model: the order in which the learners run."""

from collections.abc import Sequence
from copy import replace

from msgspec import structs

from tsdetect.config import Config
from tsdetect.datasets.dataset import Annotation, Example, families_of, label_matrix, split
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.model.model import Model
from tsdetect.results import Detection
from tsdetect.training.context import Context
from tsdetect.training.discovery.discovery import Discovery, discover
from tsdetect.training.discovery.first_round import FirstRound
from tsdetect.training.gathering import Extras, gather
from tsdetect.training.paper import learn_paper
from tsdetect.training.second_round import learn_cascade
from tsdetect.training.training_set import IGNORED
from tsdetect.training.validation import detect_with, finish

FEWEST_IMAGES = 3
DRAFT = 3  # The draft, which only relabels the training images, gets this many times less of all.
SURE, LIKELY = 0.35, 0.02


def train(
    examples: Sequence[Example], config: Config, context: Context, extras: Extras | None = None
) -> Model:
    """Learn from image labels, or from boxes if the examples carry them."""
    extras, labelled = extras or Extras(), families_of(examples)
    families = tuple(sorted({*labelled, *extras.drawings}))
    _check(examples, extras, config)
    training, validation = split(examples, config.train.validation_share, context.rng("split"))
    if config.train.boxes != "learnt":
        first = FirstRound(training, config.features, config.train.images, context)
        paper = learn_paper(first, families, config.train)
        return finish(paper, None, training, validation, config, context)
    if labelled and not any(example.signs for example in examples):
        scenes, held = _self_train(training, validation, labelled, config, context)
    else:
        scenes, held = [replace(example, labels=()) for example in training], validation
    data = gather(scenes, held, families, config, context, extras)
    cascade = learn_cascade(data, config.train.signs)
    return finish(cascade, data.signs, training, validation, config, context)


def _check(examples: Sequence[Example], extras: Extras, config: Config) -> None:
    families, boxed = families_of(examples), any(example.signs for example in examples)
    if not families and not extras.drawings:
        raise TsdetectError("no image has a label; put the images of each family in its own folder")
    if config.train.boxes == "learnt" and config.features.stride != 4:
        raise UsageError("`train.boxes: learnt` needs `features.stride: 4`")
    if config.train.boxes != "learnt" and extras.drawings:
        raise UsageError("learning from pictograms needs `train.boxes: learnt`")
    if config.train.close_ups.side < config.features.patch_sizes[0] * bool(
        config.train.close_ups.views
    ):
        raise UsageError("no patch fits in `train.close_ups.side`")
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
    context: Context,
) -> tuple[list[Example], list[Example]]:
    """Boxes from labels: align what the first round finds, then let a draft find the rest."""
    settings = config.train.images

    def first_round() -> Discovery:
        return discover(FirstRound(training, config.features, settings, context), families)

    key = [training, config.features, settings]
    aligned = context.cached("discovery", key, Discovery, first_round).boxed(training)
    full = config.train.signs
    sizes = ("examples", "frames", "sparse_trees", "network_steps", "samples")
    small = structs.replace(full, **{name: -(-getattr(full, name) // DRAFT) for name in sizes})
    small = structs.replace(small, lambdas=(min(full.lambdas),))
    draft = learn_cascade(gather(aligned, [], families, config, context, Extras()), small)
    examples = [*training, *validation]
    found = detect_with(draft, examples, config, context, "Relabelling")
    boxed = [_relabel(example, signs) for example, signs in zip(examples, found, strict=True)]
    return boxed[: len(training)], boxed[len(training) :]


def _relabel(example: Example, found: list[Detection]) -> Example:
    """Keep what agrees with the image's labels: each family's best find, and all sure ones."""
    signs: list[Annotation] = []
    for sign in found:
        if sign.family in example.labels and sign.score >= LIKELY:
            sure = sign.score >= SURE or all(other.family != sign.family for other in signs)
            signs.append(Annotation(sign.box, sign.family if sure else IGNORED))
    return replace(example, signs=tuple(signs))
