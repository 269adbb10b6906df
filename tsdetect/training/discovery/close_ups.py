"""Learn the words again from close-ups of what the first round found.

A sign is a thousandth of a frame, so few words describe it and little of their blocks is its own.
In a close-up it is a tenth. No box is needed: the first round says where to look.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.config import CloseUpSettings
from tsdetect.datasets.dataset import label_matrix
from tsdetect.results import may_mirror
from tsdetect.stages import boxes, features, geometry, salience
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.boxes import Found
from tsdetect.training.discovery.first_round import FirstRound
from tsdetect.training.learners import words
from tsdetect.video.images import read_image

TOP_PATCHES = 100
TRIM = 0.12  # Of a component's score, beyond each side of its box.
ALARMS, ELSEWHERE = 2, 3  # Close-ups of a negative image.
ZOOM, SHIFT = 0.35, 1 / 16  # At most: as a log, and as a share of the side.
SIGN_SAMPLES = 2.5  # How much more a positive close-up gives to the vocabulary.


class CloseUp(NamedTuple):
    """For each family, whether it is in the picture, and whether that is known."""

    picture: np.ndarray
    shown: np.ndarray
    known: np.ndarray


def rough_boxes(patches: Patches) -> Found:
    """Best first."""
    found = boxes.components(patches, patches.scores, TOP_PATCHES, TRIM)
    return found.take(np.argsort(-found.logits))


def learn_from_close_ups(
    first: FirstRound, rough: Appearance, families: Sequence[str], settings: CloseUpSettings
) -> Appearance:
    context, labels = first.context, label_matrix(first.examples, families)

    def cut(index: int) -> list[CloseUp]:
        example, rng = first.examples[index], context.rng("close-ups", index)
        image, found = read_image(example.path), rough_boxes(first.positive_patches(rough, example))
        return [
            CloseUp(_view(image, centre, settings.side, may_mirror(families), rng), shown, known)
            for centre, shown in _places(found, labels[index], image.shape, settings.views, rng)
            for known in [shown | ~labels[index]]
        ]

    def describe(one: CloseUp) -> np.ndarray:
        levels = first.features.extract(one.picture)
        return features.gather(levels, salience.choose(levels, 0), first.features.colour)[1]

    cuts = context.map(cut, range(len(labels)), "Close-ups")
    close_ups = [one for some in cuts for one in some]
    shown, known = (np.array(column) for column in [*zip(*close_ups, strict=True)][1:])
    shares = np.where(shown.any(axis=1), SIGN_SAMPLES, 1)
    counts = np.ceil(settings.samples * shares / shares.sum()).astype(int)

    def sample(index: int) -> np.ndarray:
        rng = context.rng("close-up patches", index)
        return rng.permutation(describe(close_ups[index]))[: counts[index]].copy()

    samples = np.concatenate(list(context.map(sample, range(len(counts)), "Sampling patches")))
    vocabulary = words.learn_vocabulary(samples, settings, context.rng("close-up words"), context)

    def encode(one: CloseUp) -> tuple[np.ndarray, np.ndarray]:
        points = vocabulary.project(describe(one))
        assignment = vocabulary.assign(points, settings.soft)
        return words.encode_bag(vocabulary, points, assignment, settings.normalisation)

    bags = list(context.map(encode, close_ups, "Fisher vectors"))
    blocks = words.stack_bags(bags, len(vocabulary.priors))
    bags.clear()
    return words.select_words(vocabulary, blocks, shown, settings, context, known.astype(float))


def _places(
    found: Found, labels: np.ndarray, shape: tuple[int, ...], views: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Where to look in an image with these labels, and which families are there."""
    centres, nothing = geometry.centres(found.boxes), np.zeros_like(labels)
    places = [(centre, nothing) for centre in centres[~labels[found.families]][:ALARMS]]
    if not labels.all():
        places += [(rng.uniform(0, shape[1::-1]), nothing) for _ in range(ELSEWHERE)]
    for family in np.flatnonzero(labels):
        for centre in centres[found.families == family][:1]:
            places += views * [(centre, np.arange(len(labels)) == family)]
    return places


def _view(
    image: np.ndarray, centre: np.ndarray, side: int, mirror: bool, rng: np.random.Generator
) -> np.ndarray:
    zoom = np.exp(rng.uniform(-ZOOM, ZOOM))
    linear = np.diag([zoom * rng.choice((-1, 1)) if mirror else zoom, zoom])
    shift = side * (0.5 + rng.uniform(-SHIFT, SHIFT, 2)) - linear @ centre
    matrix = np.column_stack([linear, shift])
    return cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
