"""What the second round learns from: mosaics of signs, and varied frames for their background."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tsdetect.datasets.dataset import Example
from tsdetect.results import may_mirror
from tsdetect.stages import geometry
from tsdetect.stages.features import Level, Sift
from tsdetect.stages.pyramid import Part
from tsdetect.training.context import Context
from tsdetect.training.synthesis.crops import Crops, augment
from tsdetect.video.images import read_image

IGNORED = "?"  # The family of a box that is neither a sign to learn nor background.
MOSAIC = 144
SIGN_PIXELS = (15.0, 38.0)  # Larger signs look like these on a coarser level.
SMALLEST_SIGN, LARGEST_FRAME = 12, 1300


@dataclass(frozen=True)
class TrainingImage:
    """An image, its features, and the boxes and family indices of its signs (-1: ignored)."""

    image: np.ndarray
    levels: list[Level]
    boxes: np.ndarray
    families: np.ndarray
    possible: np.ndarray
    rng: np.random.Generator

    def clear(self, boxes: np.ndarray) -> np.ndarray:
        """Which boxes touch no sign to speak of."""
        return geometry.containments(boxes, self.boxes).max(axis=1, initial=0) < 0.25

    def owners(self, patches: np.ndarray, slack: float = 1.0) -> np.ndarray:
        """For each patch, the sign that it is centred on and shows most of, or -1."""
        owners = np.full(len(patches), -1)
        centres, sides = geometry.centres(patches), geometry.sides(patches)[:, 0]
        order = np.argsort(centres[:, 1])
        rows = centres[order, 1]
        for index, box in enumerate(self.boxes):
            near = order[slice(*np.searchsorted(rows, box[[1, 3]]))]
            offset = np.abs(centres[near] - geometry.centres(box)).max(axis=1) / sides[near]
            octaves = np.abs(np.log2(sides[near] / geometry.sides(box) / 0.82))
            owners[near[(offset < 0.2 * slack) & (octaves < 0.4 * slack)]] = index
        return owners


@dataclass(frozen=True)
class TrainingSet:
    """In `scenes`, `labels` are the families that may be present without a box."""

    families: tuple[str, ...]
    scenes: Sequence[Example]
    signs: Crops
    held_out: Crops
    features: Sift
    context: Context
    decoys: Crops | None = None  # Signs of no family.

    @property
    def mirror(self) -> bool:
        return may_mirror(self.families)

    def mosaics[R](
        self, use: Callable[[TrainingImage], R], count: int, title: str, held_out: bool = False
    ) -> Iterator[R]:
        """`use` applied to mosaics that hold `count` views of signs in all."""
        crops = self.held_out if held_out else self.signs
        chances = crops.balance()

        def make(index: int) -> R:
            rng = self.context.rng(title, index)
            chosen = crops.take(rng.choice(len(crops), MOSAIC, p=chances))
            image, boxes = chosen.mosaic(
                np.exp(rng.uniform(*np.log(SIGN_PIXELS))), self.mirror, rng
            )
            levels = self.features.extract(image, Part(levels=slice(0, 4)))
            return use(
                TrainingImage(image, levels, boxes, chosen.families, chosen.possible[0], rng)
            )

        return self.context.map(make, range(-(-count // MOSAIC)), title)

    def frames[R](self, use: Callable[[TrainingImage], R], count: int, title: str) -> Iterator[R]:
        """`use` applied to `count` scenes, each zoomed and varied."""
        order = np.resize(self.context.rng(title).permutation(len(self.scenes)), count)

        def make(index: int) -> R:
            scene, rng = self.scenes[order[index]], self.context.rng(title, index)
            image = read_image(scene.path)
            zoom = rng.uniform(0.65, 1.15) * min(1, LARGEST_FRAME / min(image.shape[:2]))
            image, boxes = cv2.resize(image, None, fx=zoom, fy=zoom), scene.boxes * zoom
            image, boxes = _vary(image, boxes, self.mirror, rng)
            levels = self.features.extract(image)
            known = family_indices(scene, self.families)
            possible = np.isin(self.families, scene.labels)
            return use(TrainingImage(image, levels, boxes, known, possible, rng))

        return self.context.map(make, range(count), title)


def _vary(
    image: np.ndarray, boxes: np.ndarray, mirrored: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Turned over or recoloured, a frame is no road any more, but holds new look-alikes."""
    mirror, invert, transpose, recolour, augmented = rng.random(5) < (0.5, 0.2, 0.2, 0.25, 0.6)
    if transpose:
        image, boxes = cv2.transpose(image), boxes[:, [1, 0, 3, 2]]
    for axis in np.flatnonzero([mirror and mirrored, invert]).tolist():
        image = cv2.flip(image, 1 - axis)
        boxes[:, [axis, axis + 2]] = image.shape[1 - axis] - boxes[:, [axis + 2, axis]]
    if recolour:
        vivid = 1 / 3 + rng.uniform(1, 1.8) * (np.eye(3)[rng.permutation(3)] - 1 / 3)
        image = cv2.transform(image, vivid)
    return augment(image, rng) if augmented else image, boxes


def family_indices(example: Example, families: Sequence[str]) -> np.ndarray:
    found = [families.index(s.family) if s.family in families else -1 for s in example.signs]
    return np.array(found, np.int64)


def cut_signs(examples: Sequence[Example], families: Sequence[str], context: Context) -> Crops:
    """A crop of every boxed sign of these families."""

    nothing = np.zeros(len(families), bool)

    def cut(example: Example) -> Crops:
        known = family_indices(example, families)
        wanted = (known >= 0) & (geometry.sides(example.boxes)[:, 0] >= SMALLEST_SIGN)
        return Crops.cut(read_image(example.path), example.boxes[wanted], known[wanted], nothing)

    parts = context.map(
        cut, [example for example in examples if example.signs], "Cutting out signs"
    )
    return Crops.join(
        [Crops.cut(np.zeros((1, 1, 3), np.uint8), np.empty((0, 4)), [], nothing), *parts]
    )
