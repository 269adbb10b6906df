"""The paper's learning: words and layouts from whole images and their labels."""

from collections.abc import Sequence

import numpy as np

from tsdetect.config import FeatureSettings, ImageSettings
from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.stages import features, salience
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.features import Level, Sift
from tsdetect.stages.vocabulary import Assignment, Vocabulary
from tsdetect.training.context import Context
from tsdetect.training.learners import words
from tsdetect.video.images import read_image

VOCABULARY_IMAGES = 300


class FirstRound:
    """A vocabulary over the training images, and each image as assigned patches."""

    def __init__(
        self,
        examples: Sequence[Example],
        feature_settings: FeatureSettings,
        settings: ImageSettings,
        context: Context,
    ) -> None:
        self.examples, self.features, self.settings = examples, Sift.of(feature_settings), settings
        self.context = context
        self.key = [[example.path for example in examples], feature_settings]
        self.key += [settings.salient_patches, settings.words, settings.dimensions]
        self.key += [settings.samples, settings.em_rounds]
        self.vocabulary = context.cached("vocabulary", self.key, Vocabulary, self._learn_vocabulary)
        self._assigned: dict[Example, tuple[np.ndarray, np.ndarray, Assignment]] = {}

    def assigned(self, example: Example) -> tuple[np.ndarray, np.ndarray, Assignment]:
        """Boxes, projected descriptors and words of an image's patches."""
        if example in self._assigned:
            boxes, points, assignment = self._assigned[example]
            return boxes, points.astype(np.float32), assignment
        boxes, points = self.vocabulary.gather(*self.read(example), self.features.colour)
        if not self.settings.salient_patches:  # All patches of all images would not fit in memory.
            return boxes, points, self.vocabulary.assign(points, self.settings.soft)
        points = points.astype(np.float16)
        assignment = self.vocabulary.assign(points.astype(np.float32), self.settings.soft)
        self._assigned[example] = boxes, points, assignment
        return self.assigned(example)

    def learn_appearance(self, families: Sequence[str]) -> Appearance:
        labels = label_matrix(self.examples, families)

        def encode(example: Example) -> tuple[np.ndarray, np.ndarray]:
            _, points, assignment = self.assigned(example)
            return words.encode_bag(
                self.vocabulary, points, assignment, self.settings.normalisation
            )

        def learn() -> Appearance:
            bags = list(self.context.map(encode, self.examples, "Fisher vectors"))
            blocks = words.stack_bags(bags, len(self.vocabulary.priors))
            bags.clear()
            return words.select_words(self.vocabulary, blocks, labels, self.settings, self.context)

        return self.context.cached(
            "image-words", [self.key, self.settings, labels], Appearance, learn
        )

    def positive_patches(self, appearance: Appearance, example: Example) -> Patches:
        return appearance.filter_assigned(*self.assigned(example))[0]

    def read(self, example: Example) -> tuple[list[Level], list[np.ndarray]]:
        """An image's levels, and the positions of its bag's patches in each."""
        levels = self.features.extract(read_image(example.path))
        return levels, salience.choose(levels, self.settings.salient_patches)

    def _learn_vocabulary(self) -> Vocabulary:
        rng = self.context.rng("vocabulary")
        chosen = rng.permutation(len(self.examples))[:VOCABULARY_IMAGES]
        each = -(-self.settings.samples // len(chosen))

        def sample(index: int) -> np.ndarray:
            levels, positions = self.read(self.examples[index])
            drawn = self.context.rng("sample", index).permutation(sum(map(len, positions)))[:each]
            positions = salience.pick(positions, np.sort(drawn))
            descriptors = features.gather(levels, positions, self.features.colour)[1]
            return descriptors[drawn.argsort().argsort()]

        samples = np.concatenate(
            list(self.context.map(sample, chosen.tolist(), "Sampling patches"))
        )
        return words.learn_vocabulary(samples, self.settings, rng, self.context)
