"""The visual n-gram image classifier, and its file."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, field

from tsdetect.model import archive, upgrades
from tsdetect.scoring import probability
from tsdetect.stages import features, fisher, ngrams, salience
from tsdetect.stages.features import Sift
from tsdetect.stages.ngrams import Trees
from tsdetect.stages.vocabulary import Vocabulary
from tsdetect.stored import Stored, expect, require

KIND = "classifier"

Side = Annotated[int, Meta(ge=16, le=4096)]


class Bag(NamedTuple):
    """An image's patches. `around` is as `ngrams.surroundings` gives it; `places` lie in 0..1."""

    descriptors: np.ndarray
    around: np.ndarray
    places: np.ndarray


class Sampler(Stored, frozen=True):
    """Reads the patches of a BGR image stretched to `size`, which is width and height."""

    size: tuple[Side, Side]
    features: Sift
    salient_patches: Annotated[int, Meta(ge=0)]
    spacing: ngrams.Spacing

    def __call__(self, image: np.ndarray) -> Bag:
        shrinks = image.shape[0] * image.shape[1] > self.size[0] * self.size[1]
        method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
        levels = self.features.extract(cv2.resize(image, self.size, interpolation=method))
        positions = salience.choose(levels, self.salient_patches)
        boxes, descriptors = features.gather(levels, positions, self.features.colour)
        return Bag(descriptors, *_arrangement(boxes.tobytes(), self.size, self.spacing))


@lru_cache(1)  # Without salience every image has the same boxes.
def _arrangement(
    raw: bytes, size: tuple[int, int], spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.frombuffer(raw, np.float32).reshape(-1, 4).copy()
    return ngrams.surroundings(boxes, spacing), (boxes[:, :2] + boxes[:, 2:]) / 2 / size


class NgramCoder(Stored, frozen=True):
    """Counts of every n-gram in every cell of a spatial pyramid, rooted, of length `weight`."""

    codebook: Vocabulary
    trees: Trees
    pyramid: Annotated[int, Meta(ge=1, le=3)]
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
        return indices, self.weight * np.sqrt(counts / max(int(counts.sum()), 1))


class FisherCoder(Stored, frozen=True):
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


class Encoder(Stored, frozen=True):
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


class Classifier(Stored, frozen=True):
    """`weights` is (feature, class). With `biases` they give each class's log-odds."""

    classes: tuple[str, ...]
    sampler: Sampler
    encoder: Encoder
    weights: np.ndarray
    biases: np.ndarray
    validation_ap: dict[str, float] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)  # Its settings, for the record only.

    def check(self) -> None:
        length, coders = self.sampler.features.check(), self.encoder
        if coders.ngrams:
            coders.ngrams.trees.check(coders.ngrams.codebook.check(length)[0])
        if coders.fisher:
            coders.fisher.mixture.check(length)
        require(coders.length and self.classes, "it has no coder or no class")
        expect("weights", self.weights, (coders.length, len(self.classes)))
        expect("biases", self.biases, (len(self.classes),))

    def scores(self, image: np.ndarray) -> np.ndarray:
        """The chance that a BGR image shows each class."""
        indices, values = self.encoder(self.sampler(image))
        return probability(np.einsum("i,ik->k", values, self.weights[indices]) + self.biases)

    def summary(self) -> str:
        width, height = self.sampler.size
        line = f"{len(self.classes)} classes, images read at {width}x{height}"
        if not self.validation_ap:
            return f"{line}; too few images to hold any out"
        worst = min(self.validation_ap, key=self.validation_ap.__getitem__)
        mean = 100 * np.mean([*self.validation_ap.values()])
        lowest = 100 * self.validation_ap[worst]
        return f"{line}; AP on held-out images: mean {mean:.1f}, lowest `{worst}` {lowest:.1f}"

    def save(self, path: Path) -> None:
        archive.save(path, self, KIND, upgrades.CLASSIFIER)

    @classmethod
    def load(cls, path: str | Path) -> Classifier:
        return archive.load(Path(path), cls, KIND, upgrades.CLASSIFIER, cls.check)
