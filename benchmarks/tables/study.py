"""The paper's learning with each image assigned once, so that a table's rows share the work."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

from tsdetect.config import FeatureSettings, ImageSettings
from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.stages import fisher, salience
from tsdetect.stages.appearance import Appearance
from tsdetect.stages.features import Level
from tsdetect.stages.vocabulary import Assignment
from tsdetect.training.context import Context
from tsdetect.training.discovery.first_round import FirstRound
from tsdetect.training.learners import words

FAMILY = "danger"


class Study(FirstRound):
    def vector(self, example: Example) -> np.ndarray:
        """The image's raw Fisher vector. Computing it also stores the image's assignment."""

        def encode() -> np.ndarray:
            _, points, assignment = self.assigned(example)
            patches, found, posteriors = assignment
            lean = Assignment(patches.astype(np.int32), found.astype(np.uint16), posteriors)
            self.context.cached("assignment", self._key(example), Assignment, lambda: lean)
            return fisher.encode(self.vocabulary, points, assignment)

        return self.context.cached("vector", self._key(example), np.ndarray, encode)

    def near(
        self, example: Example, selected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Assignment]:
        """`assigned`, less the patches that add nothing to the selected words' blocks."""
        whole = self.context.cached(
            "assignment", self._key(example), Assignment, lambda: self.assigned(example)[2]
        )
        levels, positions = self.read(example)
        wanted = np.zeros(sum(map(len, positions)), bool)
        wanted[whole.patches[np.isin(whole.words, selected, kind="table")]] = True
        positions = salience.pick(positions, np.flatnonzero(wanted))
        boxes, points = self.vocabulary.gather(levels, positions, self.features.colour)
        kept = np.flatnonzero(wanted[whole.patches])
        patches = (np.cumsum(wanted) - 1)[whole.patches[kept]]
        part = Assignment(patches, whole.words[kept].astype(np.int32), whole.posteriors[kept])
        return boxes, points, part

    def model(self, settings: ImageSettings, examples: Sequence[Example]) -> Appearance:
        """The appearance model under another penalty or normalisation."""
        labels = label_matrix(examples, [FAMILY])

        def learn() -> Appearance:
            every = np.arange(len(self.vocabulary.priors))
            vectors = self.context.map(self.vector, examples, "Fisher vectors")
            bags = [(every, fisher.normalise(raw, settings.normalisation)) for raw in vectors]
            blocks = words.stack_bags(bags, len(every))
            bags.clear()
            return words.select_words(self.vocabulary, blocks, labels, settings, self.context)

        key = [self.key, type(self).__name__, settings, examples]
        return self.context.cached("appearance", key, Appearance, learn)

    def logits(self, model: Appearance, examples: Sequence[Example]) -> np.ndarray:
        return np.array([model.logits(raw)[0] for raw in self.context.map(self.vector, examples)])

    def _key(self, example: Example) -> list:
        bag = self.features, self.settings.salient_patches, self.settings.soft
        return [example.path, self.vocabulary.means, *bag]


class WholePrior(Study):
    """The first entry of each block less its usual constant, for whole images. Patches are
    still scored without it."""

    def vector(self, example: Example) -> np.ndarray:
        raw, roots = super().vector(example).copy(), np.sqrt(self.vocabulary.priors)
        raw[:, 0] -= (raw[:, 0] @ roots) * roots
        return raw


class PlainSift(Study):
    """SIFT of unit length, as the paper has it, in place of RootSIFT."""

    def __init__(
        self,
        examples: Sequence[Example],
        features: FeatureSettings,
        settings: ImageSettings,
        context: Context,
    ) -> None:
        assert context.cache
        apart = replace(context, cache=context.cache / "plain")
        super().__init__(examples, features, settings, apart)

    def read(self, example: Example) -> tuple[list[Level], list[np.ndarray]]:
        levels, positions = super().read(example)
        return [_PlainLevel(*astuple(level)) for level in levels], positions


class _PlainLevel(Level):
    def describe(self, positions: np.ndarray, colour: bool) -> np.ndarray:
        sums = np.square(super().describe(positions, colour))
        return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-6)
