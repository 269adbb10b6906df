"""The visual n-gram image classifier, and its file."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.config import ClassifierSettings
from tsdetect.model import archive
from tsdetect.scoring import probability
from tsdetect.stages import features, fisher, ngrams, salience
from tsdetect.stages.ngrams import Trees
from tsdetect.stages.vocabulary import Vocabulary

KIND, FORMAT = "classifier", 1


class Bag(NamedTuple):
    """An image's patches. `around` is as `ngrams.surroundings` gives it; `places` lie in 0..1."""

    descriptors: np.ndarray
    around: np.ndarray
    places: np.ndarray


def read_bag(image: np.ndarray, size: tuple[int, int], settings: ClassifierSettings) -> Bag:
    """The patches of a BGR image stretched to `size`, which is width and height."""
    shrinks = image.shape[0] * image.shape[1] > size[0] * size[1]
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
    levels = features.extract(image, settings.features)
    positions = salience.choose(levels, settings.salient_patches)
    boxes, descriptors = features.gather(levels, positions, settings.features.colour)
    return Bag(descriptors, *_arrangement(boxes.tobytes(), size, settings.spacing))


@lru_cache(1)  # Without salience every image has the same boxes.
def _arrangement(
    raw: bytes, size: tuple[int, int], spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.frombuffer(raw, np.float32).reshape(-1, 4).copy()
    return ngrams.surroundings(boxes, spacing), (boxes[:, :2] + boxes[:, 2:]) / 2 / size


@dataclass(frozen=True)
class NgramCoder:
    """Counts of every n-gram in every cell of a spatial pyramid, rooted, of length `weight`."""

    codebook: Vocabulary
    trees: Trees
    pyramid: int
    weight: float

    @property
    def length(self) -> int:
        return self.trees.path_count * (4**self.pyramid - 1) // 3

    def __call__(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        paths, keys = self.trees.paths(*quantise(self.codebook, bag)), []
        for level in range(self.pyramid):
            column, row = (bag.places * 2**level).astype(np.int32).T
            cell = (4**level - 1) // 3 + row * 2**level + column
            keys.append(paths + cell[:, None] * self.trees.path_count)
        indices, counts = np.unique(keys, return_counts=True)
        return indices, self.weight * np.sqrt(counts / max(counts.sum(), 1))


@dataclass(frozen=True)
class FisherCoder:
    """The improved Fisher vector: means and variances, rooted and of unit length."""

    mixture: Vocabulary

    @property
    def length(self) -> int:
        return 2 * self.mixture.means.size

    def __call__(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        points = self.mixture.project(bag.descriptors)
        blocks = fisher.encode(self.mixture, points, self.mixture.assign(points, soft=True))
        vector = fisher.normalise(blocks[:, 1:], "global").ravel()
        indices = np.flatnonzero(vector)
        return indices, vector[indices]


def quantise(codebook: Vocabulary, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's word and its co-occurrence vector."""
    words = codebook.assign(codebook.project(bag.descriptors)).words
    return words, ngrams.cooccurrences(words, bag.around)


@dataclass(frozen=True)
class Encoder:
    """The vectors of either coder, or of both, end to end."""

    ngrams: NgramCoder | None
    fisher: FisherCoder | None

    @property
    def length(self) -> int:
        return sum(coder.length for coder in (self.ngrams, self.fisher) if coder)

    def __call__(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        """The indices and values of what is not zero."""
        indices, values, start = [], [], 0
        for coder in (self.ngrams, self.fisher):
            if coder:
                at, part = coder(bag)
                indices.append(at + start)
                values.append(part)
                start += coder.length
        return np.concatenate(indices, dtype=np.int32), np.concatenate(values, dtype=np.float32)


@dataclass(frozen=True)
class Classifier:
    """`weights` is (feature, class). With `biases` they give each class's log-odds."""

    classes: tuple[str, ...]
    settings: ClassifierSettings
    size: tuple[int, int]
    encoder: Encoder
    weights: np.ndarray
    biases: np.ndarray
    validation_ap: dict[str, float] = field(default_factory=dict)

    def scores(self, image: np.ndarray) -> np.ndarray:
        """The chance that a BGR image shows each class."""
        indices, values = self.encoder(read_bag(image, self.size, self.settings))
        return probability(values @ self.weights[indices] + self.biases)

    def summary(self) -> str:
        line = f"{len(self.classes)} classes, images read at {self.size[0]}x{self.size[1]}"
        if not self.validation_ap:
            return f"{line}; too few images to hold any out"
        worst = min(self.validation_ap, key=self.validation_ap.__getitem__)
        mean = 100 * np.mean([*self.validation_ap.values()])
        lowest = 100 * self.validation_ap[worst]
        return f"{line}; AP on held-out images: mean {mean:.1f}, lowest `{worst}` {lowest:.1f}"

    def save(self, path: Path) -> None:
        archive.save(path, self, KIND, FORMAT)

    @classmethod
    def load(cls, path: str | Path) -> "Classifier":
        return archive.load(Path(path), cls, KIND, FORMAT)
