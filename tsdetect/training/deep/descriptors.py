"""Learn the dense features: a small network that every level of the pyramid shares.

It is trained to tell, at each patch, whether a sign is there and where its box lies. Those two
outputs are then thrown away; the appearance filter works on the descriptor that fed them.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tsdetect.stages import geometry
from tsdetect.stages.deep.features import LearntFeatures
from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.training.deep.fitting import box_loss, float_type, half_precision
from tsdetect.training.deep.graph import Graph, Step
from tsdetect.training.deep.quantising import fold, quantise
from tsdetect.training.deep.scenes import IGNORED, Scene, sizes, view
from tsdetect.training.deep.targets import LARGEST, PATCH, SMALLEST, STRIDE, owners
from tsdetect.training.synthesis.damage import damage

CROP, BATCH = 160, 24
DESCRIBED = 768  # Patches of a batch that get a descriptor: so many on signs, so many off.
MEAN = 110.0
GATE_FLOOR = -2.6
BACKGROUND_WEIGHT = 2.0
REPLAYED = 4096  # Places that raised a false alarm, which are shown again.

TRUNK = (
    Step(0, 16, 4, 4),
    Step(1, 32, 3, 2, 1),
    Step(2, 32, 3, 1, 1),
    Step(3, 64, 3, 2, 1),
    Step(4, 64, 3, 1, 1),
    Step(5, 64, 3, 1, 1, skip=4),
    Step(6, 32, 1),
    Step(3, 32, 1, skip=7),
)
HEAD = Step(0, 128, 1), Step(1, 64, 1), Step(2, 32, 1, rectified=False)


class Describer(nn.Module):
    alarms: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.trunk, self.head = Graph(TRUNK), Graph(HEAD, 9 * TRUNK[-1].channels)
        self.gate = nn.Linear(TRUNK[-1].channels, 1)
        self.outputs = nn.Linear(HEAD[-1].channels, 5)
        nn.init.constant_(self.gate.bias, -4)
        nn.init.zeros_(self.outputs.weight)
        self.register_buffer("alarms", torch.full((REPLAYED, 4), -1.0))

    def cells(self, images: np.ndarray) -> list[Tensor]:
        return self.trunk(torch.from_numpy(images).to(float_type()).sub_(MEAN))

    def describe(self, cells: Tensor, chosen: Tensor) -> list[Tensor]:
        """`chosen` has rows of image, y and x."""
        padded = functional.pad(cells, (0, 0, 1, 1, 1, 1))
        _, rows, columns, depth = padded.shape
        corners = (chosen[:, 0] * rows + chosen[:, 1]) * columns + chosen[:, 2]
        around = (torch.arange(3)[:, None] * columns + torch.arange(3)).ravel()
        patches = padded.reshape(-1, depth).index_select(0, (corners[:, None] + around).ravel())
        return self.head(patches.view(-1, 1, 1, 9 * depth))

    def export(self, images: np.ndarray) -> LearntFeatures:
        maps = self.cells(images)
        trunk, coding = quantise(self.trunk, maps, (1, MEAN))
        gate = fold(Step(1, 1, 1), self.gate.weight, self.gate.bias, [None, coding, None])
        passed = (self.gate(maps[-1])[..., 0] > GATE_FLOOR).nonzero()
        head, _ = quantise(self.head, self.describe(maps[-1], passed), coding, real=True)
        networks = IntegerNetwork(tuple(trunk)), gate, IntegerNetwork(tuple(head))
        return LearntFeatures(*networks, STRIDE, GATE_FLOOR)


class Objective:
    """The loss on one batch of crops: around signs, at random, and where false alarms were.

    A share of them is `dimmed`, as a sign in shadow is by a camera that exposes for the sky.
    """

    def __init__(
        self, network: Describer, scenes: Sequence[Scene], shares: np.ndarray, dimmed: float = 0.0
    ) -> None:
        self._network, self._scenes, self._dimmed = network, scenes, dimmed
        signs = [
            (index, *box)
            for index, scene in enumerate(scenes)
            for box, label in zip(scene.boxes, scene.labels, strict=True)
            if label != IGNORED and min(box[2:] - box[:2]) >= 13
        ]
        self._signs = np.array(signs)
        self._sign_odds = np.cumsum(shares[self._signs[:, 0].astype(int)])
        real = [scene.exhaustive and scene.source != "rendered" for scene in scenes]
        self._frame_odds = np.cumsum(shares * real)
        grid = (np.indices((CROP // STRIDE,) * 2)[::-1].reshape(2, -1).T + 0.5) * STRIDE
        self._centres = grid.astype(np.float32)

    def images(self, rng: np.random.Generator) -> np.ndarray:
        return np.stack([self._crop(self._place(rng), rng)[0] for _ in range(8 * BATCH)])

    def __call__(self, rng: np.random.Generator) -> Tensor:
        places = [self._place(rng) for _ in range(BATCH)]
        crops = [self._crop(place, rng) for place in places]
        images, *targets = map(np.stack, zip(*crops, strict=True))
        labels, truth, weights = map(torch.from_numpy, targets)
        network, side = self._network, CROP // STRIDE
        with half_precision():
            cells = network.cells(images)[-1]
            gate = network.gate(cells).float().flatten(1)
            # Descriptors cost too much to build everywhere, so their loss is sampled: background
            # as often as it passes the gate, and weighted to make up for that.
            odds = torch.stack([(labels == 0) * (gate.detach().sigmoid() ** 2 + 1e-3), weights])
            hard, on_signs = (_sample(some.ravel(), rng) for some in odds)
            chosen = torch.cat([hard, on_signs])
            where = torch.stack(torch.unravel_index(chosen, (BATCH, side, side)), dim=1)
            descriptors = network.describe(cells, where)[-1].flatten(1)
        outputs = network.outputs(descriptors.float())
        counted = torch.where(labels == 1, weights, BACKGROUND_WEIGHT * (labels == 0))
        dense = counted * _focal(gate, (labels == 1).float())
        each = odds.sum(dim=(1, 2)) / DESCRIBED
        weights = torch.cat([torch.zeros(DESCRIBED), each[1].expand(DESCRIBED)])
        counted = torch.cat(
            [BACKGROUND_WEIGHT * each[0] / odds[0].ravel()[hard], weights[DESCRIBED:]]
        )
        labels = labels.ravel()[chosen]
        middles = (where[:, [2, 1]] + 0.5) * STRIDE + PATCH * outputs[:, 1:3]
        halves = PATCH / 2 * outputs[:, 3:].clamp(-3, 3).exp()
        boxes = torch.cat([middles - halves, middles + halves], dim=1)
        misplaced, overlaps = box_loss(boxes, truth.flatten(0, 1)[chosen])
        logits = outputs[:, 0] - 2
        sparse = counted * (labels >= 0) * _focal(logits, (labels == 1) * overlaps.sqrt())
        for crop in where[(labels == 0) & (logits > -0.3), 0].unique().tolist():
            network.alarms[rng.integers(REPLAYED)] = torch.tensor(places[crop])
        return (0.5 * dense.sum() + sparse.sum() + 1.5 * (weights * misplaced).sum()) / (8 * BATCH)

    def _place(self, rng: np.random.Generator) -> tuple[float, float, float, float]:
        """A scene's index, a centre in it and a zoom."""
        chance = rng.random()
        if chance < 0.6:
            sign = self._signs[_draw(self._sign_odds, rng)]
            size = float(sizes(sign[None, 1:])[0])
            wanted = math.exp(rng.uniform(math.log(SMALLEST + 1), math.log(LARGEST - 4)))
            zoom = min(wanted / size, rng.uniform(1, 1.4))
            x, y = geometry.centres(sign[1:]) + rng.uniform(-0.35, 0.35, 2) * CROP / zoom
            return sign[0], x, y, zoom
        index, x, y, zoom = self._network.alarms[rng.integers(REPLAYED)].tolist()
        if chance < 0.78 and index >= 0:
            return index, x, y, zoom * math.exp(rng.normal(0, 0.1))
        index, zoom = _draw(self._frame_odds, rng), 1.25 * 2 ** -min(rng.exponential(0.8), 2.5)
        limits = np.array(self._scenes[index].image.shape[1::-1])
        margin = np.minimum(0.4 * CROP / zoom, limits / 2)
        x, y = rng.uniform(margin, limits - margin)
        return index, x, y, zoom

    def _crop(self, place: Sequence[float], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """An image and, for each patch, its label, its box and its weight as a part of a sign."""
        crop = view(self._scenes[int(place[0])], np.array(place[1:3]), place[3], (CROP, CROP), rng)
        crop.boxes[:] = crop.boxes.clip(-8, CROP + 8)
        owner, labels = owners(self._centres, np.ones(len(self._centres)), crop)
        boxes = np.vstack([crop.boxes, [0, 0, 1, 1]], dtype=np.float32)[owner]
        # A large sign has many patches, and must not drown a small one.
        weights = (owner >= 0) * (9 / np.bincount(owner + 1)[owner + 1]) ** 0.6
        image = damage(crop.image, rng, 0.5) if rng.random() < 0.75 else crop.image
        if self._dimmed and rng.random() < self._dimmed and image.mean() > 60:
            image = cv2.convertScaleAbs(
                image, alpha=rng.uniform(0.12, 0.4), beta=rng.uniform(0, 15)
            )
        return image, labels, boxes, weights.astype(np.float32)


def _draw(cumulative_odds: np.ndarray, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_odds, rng.random() * cumulative_odds[-1]))


def _sample(weights: Tensor, rng: np.random.Generator) -> Tensor:
    """Patches drawn evenly in proportion to their weight."""
    marks = (torch.arange(DESCRIBED) + rng.uniform(0.01, 0.99)) / DESCRIBED * weights.sum()
    return torch.searchsorted(weights.cumsum(0), marks).clamp(max=len(weights) - 1)


def _focal(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy that counts for less the nearer the answer is."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy * (logits.sigmoid() - targets).abs()
