"""Learn the n-gram image classifier: codebook, trees, mixture, SVM."""

from collections.abc import Callable, Sequence
from copy import replace

import numpy as np
from msgspec import to_builtins

from tsdetect.config import ClassifierSettings, Config, WordSettings
from tsdetect.datasets.dataset import Example, families_of, label_matrix, split
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.evaluation import metrics
from tsdetect.model.classifier import (
    Bag,
    Classifier,
    Encoder,
    FisherCoder,
    NgramCoder,
    Sampler,
    quantise,
)
from tsdetect.stages.features import Sift
from tsdetect.stages.vocabulary import Vocabulary
from tsdetect.training.context import Context
from tsdetect.training.learners.ngrams import learn_trees
from tsdetect.training.learners.words import learn_vocabulary
from tsdetect.training.solvers import platt, svm
from tsdetect.video.images import read_image

Reader = Callable[[Example], Bag]

SMALLEST_SIDE = 48
DIMENSIONS = 64
WORD_SAMPLES, TREE_SAMPLES = 60_000, 600_000
SAMPLED_IMAGES = 1000
MOST_WEIGHTS = 2**27
MARGIN_LOGIT = 4.0  # The log-odds of an image on the margin, until held-out ones say otherwise.


def train_classifier(examples: Sequence[Example], config: Config, context: Context) -> Classifier:
    """Held-out images calibrate and measure a first SVM; the final one learns from them too."""
    settings, classes = config.train.classifier, families_of(examples)
    _check(label_matrix(examples, classes), classes, settings)
    training, held = split(examples, config.train.validation_share, context.rng("split"))
    sampler = fit_sampler(training, settings, context)

    def read(example: Example) -> Bag:
        return sampler(read_image(example.path))

    encoder = learn_encoder(training, read, settings, context)
    ordered, count = [*training, *held], len(training)
    vectors = context.map(lambda example: encoder(read(example)), ordered, "Encoding images")
    rows, labels = svm.stack(vectors, encoder.length), label_matrix(ordered, classes)
    first, (weights, biases) = (
        svm.fit(rows, labels[:end], settings.cost, context.rng("svm"))
        for end in context.track([count, len(ordered)], "SVM")
    )
    truth, margins = labels[count:], rows[count:] @ first[0] + first[1]
    measured = {
        name: metrics.rank_images(margins[:, k], truth[:, k]).average_precision()
        for k, name in enumerate(classes)
        if truth[:, k].any()
    }
    slope, offset = platt.fit(MARGIN_LOGIT * margins, truth)
    slope *= MARGIN_LOGIT
    line = slope * weights, slope * biases + offset
    return Classifier(classes, sampler, encoder, *line, measured, to_builtins(settings))


def fit_sampler(
    examples: Sequence[Example], settings: ClassifierSettings, context: Context
) -> Sampler:
    """It reads images at the width and height of a typical one, within the limits."""
    some = _some(examples, 50, context)
    size = np.median([read_image(example.path).shape[1::-1] for example in some], axis=0)
    size *= min(settings.largest_side / size.max(), 1)
    width, height = (max(2 * round(side / 2), SMALLEST_SIDE) for side in size)
    if min(width, height) < settings.features.patch_sizes[0]:
        raise UsageError(f"no patch fits in {width}x{height}; give the classifier smaller patches")
    sift = Sift.of(settings.features)
    return Sampler((width, height), sift, settings.salient_patches, settings.spacing)


def learn_encoder(
    examples: Sequence[Example], read: Reader, settings: ClassifierSettings, context: Context
) -> Encoder:
    some = _some(examples, SAMPLED_IMAGES, context)

    def sample(index: int) -> np.ndarray:
        descriptors = read(some[index]).descriptors
        return descriptors[_draw(len(descriptors), WORD_SAMPLES / len(some), index, context)]

    samples = np.concatenate(list(context.map(sample, range(len(some)), "Sampling patches")))

    def vocabulary(words: int, em_rounds: int) -> Vocabulary:
        wanted = WordSettings(words, DIMENSIONS, em_rounds=em_rounds)
        return learn_vocabulary(samples, wanted, context.rng("classifier words"), context)

    fisher = FisherCoder(vocabulary(settings.fisher_words, 4)) if settings.fisher_words else None
    if not settings.trees:
        return Encoder(None, fisher)
    fitted = vocabulary(settings.words, 0)
    # With equal priors and variances, the likeliest word is the nearest mean.
    even = np.ones_like(fitted.priors), np.ones_like(fitted.variances)
    codebook = replace(fitted, priors=even[0], variances=even[1])
    return Encoder(_learn_ngrams(examples, read, codebook, settings, context), fisher)


def _learn_ngrams(
    examples: Sequence[Example],
    read: Reader,
    codebook: Vocabulary,
    settings: ClassifierSettings,
    context: Context,
) -> NgramCoder:
    def sample(index: int) -> tuple[np.ndarray, ...]:
        words, vectors = quantise(codebook, read(examples[index]))
        drawn = _draw(len(words), TREE_SAMPLES / len(examples), index, context)
        return words[drawn], vectors[drawn], np.full(len(drawn), index)

    rows = context.map(sample, range(len(examples)), "Co-occurrences")
    anchors, vectors, owners = map(np.concatenate, zip(*rows, strict=True))
    labels = label_matrix(examples, families_of(examples))[owners]
    shape = len(codebook.priors), settings.trees, settings.depth
    trees, _ = learn_trees(anchors, vectors, labels, np.ones(len(anchors)), *shape)
    weight = settings.weight if settings.fisher_words else 1.0
    return NgramCoder(codebook, trees, settings.pyramid, weight)


def _some(examples: Sequence[Example], most: int, context: Context) -> list[Example]:
    return [examples[i] for i in context.rng("some images").permutation(len(examples))[:most]]


def _draw(count: int, most: float, index: int, context: Context) -> np.ndarray:
    return context.rng("some patches", index).permutation(count)[: int(most) + 1]


def _check(labels: np.ndarray, classes: Sequence[str], settings: ClassifierSettings) -> None:
    if not classes:
        raise TsdetectError("no image has a label; put the images of each class in its own folder")
    for name, column in zip(classes, labels.T, strict=True):
        if column.all():
            raise TsdetectError(
                f"every image shows `{name}`; add a folder for another class, or one of `negatives`"
            )
    paths = settings.words * settings.trees * 2**settings.depth * (4**settings.pyramid - 1) // 3
    if (paths + 2 * DIMENSIONS * settings.fisher_words) * len(classes) > MOST_WEIGHTS:
        raise UsageError(
            f"{len(classes)} classes would need over {MOST_WEIGHTS >> 18} MB of weights; lower "
            "`words`, `trees`, `depth` or `pyramid` under `train.classifier`"
        )
