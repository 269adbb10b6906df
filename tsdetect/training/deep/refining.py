"""Learn the refiner, from the first block of each stage of a pretrained ResNet-18."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tsdetect.results import FAMILIES
from tsdetect.stages import geometry, windows
from tsdetect.stages.deep.refiner import DeepRefiner, surrounded
from tsdetect.training.deep.fitting import box_loss
from tsdetect.training.deep.resnet import WindowNetwork
from tsdetect.training.deep.scenes import ANY_FAMILY, DECOY, IGNORED, Scene, sizes
from tsdetect.training.synthesis.damage import damage

WINDOW, SURROUND, OFFSET_UNIT = windows.Window(54, 0.0), 0.35, 0.1
SIGNS, BACKGROUND = 56, 72  # In a batch.
REACHABLE = 0.3  # A candidate that overlaps a sign this much should be moved onto it.
SMALLEST = 13


class Windows(NamedTuple):
    """Candidates to learn from. `odds` is how often each is shown; background has DECOY."""

    scenes: np.ndarray
    boxes: np.ndarray
    truth: np.ndarray
    labels: np.ndarray
    odds: np.ndarray


class Network(WindowNetwork):
    def __init__(self, pretrained: bool = True) -> None:
        super().__init__(WINDOW.size, 128, 5 + len(FAMILIES), pretrained)
        nn.init.zeros_(self.outputs.weight)

    def export(self, pixels: Tensor) -> DeepRefiner:
        return DeepRefiner(self.integers(pixels), WINDOW, SURROUND, OFFSET_UNIT)


def label_windows(
    index: int, scene: Scene, candidates: np.ndarray, chances: np.ndarray, share: float
) -> Windows:
    """A scene's candidates, given each one's chance of being a sign, and its own boxes too."""
    signs = (scene.labels >= ANY_FAMILY) & (sizes(scene.boxes) >= SMALLEST)
    given = scene.boxes[signs | (scene.labels == DECOY)]
    boxes = np.vstack([candidates, given], dtype=np.float32)
    chances = np.append(chances, np.full(len(given), 0.2))
    truth = np.vstack([scene.boxes[signs], [0, 0, 1e-3, 1e-3]], dtype=np.float32)
    overlaps = geometry.overlaps(boxes, truth)
    nearest, on_sign = overlaps.argmax(axis=1), overlaps.max(axis=1) >= REACHABLE
    unsure = (scene.labels == IGNORED) | ((scene.labels != DECOY) & ~signs)
    clear = (geometry.overlaps(boxes, scene.boxes[unsure]) < 0.15).all(axis=1) & scene.exhaustive
    labels = np.where(on_sign, np.append(scene.labels[signs], DECOY)[nearest], DECOY)
    # Every sign is shown equally often, and background as often as it is proposed strongly.
    per_sign = np.bincount(nearest, on_sign * chances, len(truth))[nearest]
    odds = share * np.where(on_sign, chances / np.maximum(per_sign, 1e-9), chances**0.6)
    table = np.full(len(boxes), index), boxes, truth[nearest], labels, odds
    return Windows(*(column[on_sign | clear] for column in table))


class Objective:
    def __init__(self, network: Network, scenes: Sequence[Scene], examples: Windows) -> None:
        self._network, self._scenes, self._examples = network, scenes, examples
        signs = examples.labels != DECOY
        self._odds = np.cumsum(examples.odds * signs), np.cumsum(examples.odds * ~signs)

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """Levelled windows and labels; the candidates and their signs, as the windows show them."""
        rows = np.concatenate(
            [
                np.searchsorted(odds, odds[-1] * rng.random(count))
                for odds, count in zip(self._odds, (SIGNS, BACKGROUND), strict=True)
            ]
        )
        scenes, boxes, truth, labels, _ = (column[rows] for column in self._examples)
        shake = rng.normal(0, 1, (len(rows), 4)) * rng.uniform(0, 0.1, (len(rows), 1))
        boxes = boxes + shake.clip(-0.25, 0.25) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        affines = windows.box_affines(surrounded(boxes, SURROUND))
        mirror = rng.choice((-1, 1), len(rows))
        affines[:, 0, 0] *= mirror
        scale = np.tile(affines[:, [0, 1], [0, 1]], 2)
        shown = [(some - np.tile(affines[..., 2], 2)) / scale for some in (boxes, truth)]
        shown = [np.where(mirror[:, None] < 0, some[:, [2, 1, 0, 3]], some) for some in shown]
        affines[:, [0, 1], [1, 0]] = rng.normal(0, 0.03, (len(rows), 2)) * scale[:, :2]
        pixels = np.empty((len(rows), WINDOW.size, WINDOW.size, 3), np.uint8)
        for window, scene, affine in zip(pixels, scenes, affines, strict=True):
            window[:] = windows.cut(self._scenes[scene].image, affine[None], WINDOW.size)[0]
            if rng.random() < 0.7:
                window[:] = damage(window, rng, 0.7)
        arrays = windows.normalise(pixels), labels, *(some.astype(np.float32) for some in shown)
        return tuple(map(torch.from_numpy, arrays))

    def __call__(self, rng: np.random.Generator) -> Tensor:
        pixels, labels, boxes, truth = self.batch(rng)
        outputs = self._network(pixels)
        moved = boxes[:SIGNS] + OFFSET_UNIT * outputs[:SIGNS, :4]
        misplaced, overlaps = box_loss(moved, truth[:SIGNS])
        # The score is for the box where it lands, so a poor box of a sign ranks under a good one.
        wanted = functional.pad(((overlaps - 0.3) / 0.4).clamp(0, 1), (0, BACKGROUND))
        missed = functional.binary_cross_entropy_with_logits(outputs[:, 4], wanted)
        known = labels >= 0
        confused = functional.cross_entropy(outputs[known, 5:], labels[known], label_smoothing=0.02)
        return missed + 0.25 * confused + 1.5 * misplaced.mean()
