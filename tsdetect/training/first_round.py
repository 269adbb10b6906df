"""The paper's learning: words and layouts from whole images and their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tsdetect.config import FeatureSettings, ImageSettings
from tsdetect.stages import features, gate
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.features import Level
from tsdetect.stages.vocabulary import Assignment, Vocabulary
from tsdetect.training import words
from tsdetect.training.dataset import Example, label_matrix
from tsdetect.training.workshop import Workshop
from tsdetect.video.images import read_image

VOCABULARY_IMAGES = 300


@dataclass(frozen=True)
class Bag:
    """The patches of one image."""

    boxes: np.ndarray
    descriptors: np.ndarray


def salience(level: Level) -> np.ndarray:
    """For each patch, how far its chromas stray from their surroundings. Needs no labels."""
    chromas = gate.normalise(level.cells)[8:10].astype(np.float32) - 128
    span = 3 * features.CELL // level.stride + 1
    summed = cv2.blur(np.abs(chromas).sum(axis=0), (span, span), anchor=(0, 0))
    return summed.ravel()[level.positions()]


def read_bag(image: np.ndarray, settings: FeatureSettings, salient: int) -> Bag:
    """All patches of an image, or its `salient` most colourful ones."""
    levels = features.extract(image, settings)
    positions = [level.positions() for level in levels]
    if salient:
        positions = gate.keep_best(
            list(zip(positions, map(salience, levels), strict=True)), salient
        )
    return Bag(*features.gather(levels, positions, settings.colour))


class FirstRound:
    """A vocabulary over the training images, and each image as assigned patches."""

    def __init__(
        self,
        examples: Sequence[Example],
        feature_settings: FeatureSettings,
        settings: ImageSettings,
        shop: Workshop,
    ) -> None:
        self.examples, self.features, self.settings = examples, feature_settings, settings
        self.shop = shop
        self.key = [[example.path for example in examples], feature_settings]
        self.key += [settings.salient_patches, settings.words, settings.dimensions]
        self.key += [settings.samples, settings.em_rounds]
        self.vocabulary = shop.step("vocabulary", self.key, Vocabulary, self._learn_vocabulary)
        self._assigned: dict[Example, tuple[np.ndarray, np.ndarray, Assignment]] = {}

    def assigned(self, example: Example) -> tuple[np.ndarray, np.ndarray, Assignment]:
        """Boxes, projected descriptors and words of an image's patches."""
        if example in self._assigned:
            boxes, points, assignment = self._assigned[example]
            return boxes, points.astype(np.float32), assignment
        bag = self._read(example)
        points = self.vocabulary.project(bag.descriptors).astype(np.float16)
        assignment = self.vocabulary.assign(points.astype(np.float32), self.settings.soft)
        if self.settings.salient_patches:  # All the patches of all images would not fit in memory.
            self._assigned[example] = bag.boxes, points, assignment
        return bag.boxes, points.astype(np.float32), assignment

    def learn_appearance(self, families: Sequence[str]) -> Appearance:
        labels = label_matrix(self.examples, families)

        def encode(example: Example) -> tuple[np.ndarray, np.ndarray]:
            _, points, assignment = self.assigned(example)
            return words.encode_bag(
                self.vocabulary, points, assignment, self.settings.normalisation
            )

        def learn() -> Appearance:
            bags = list(self.shop.map(encode, self.examples, "Fisher vectors"))
            blocks = words.stack_bags(bags, len(self.vocabulary.priors))
            bags.clear()
            return words.select_words(self.vocabulary, blocks, labels, self.settings, self.shop)

        return self.shop.step("image-words", [self.key, self.settings, labels], Appearance, learn)

    def positive_patches(self, appearance: Appearance, example: Example) -> Patches:
        return appearance.filter_assigned(*self.assigned(example))[0]

    def _read(self, example: Example) -> Bag:
        return read_bag(read_image(example.path), self.features, self.settings.salient_patches)

    def _learn_vocabulary(self) -> Vocabulary:
        rng = self.shop.rng("vocabulary")
        chosen = rng.permutation(len(self.examples))[:VOCABULARY_IMAGES]
        each = -(-self.settings.samples // len(chosen))

        def sample(index: int) -> np.ndarray:
            descriptors = self._read(self.examples[index]).descriptors
            return descriptors[self.shop.rng("sample", index).permutation(len(descriptors))[:each]]

        samples = np.concatenate(list(self.shop.map(sample, chosen.tolist(), "Sampling patches")))
        return words.learn_vocabulary(samples, self.settings, rng, self.shop)
