"""Teach the dense features to give up early on sky, road and whatever else cannot pass the gate.

A sieve is a small network on an early map of the trunk. It learns from the gate, not from labels,
where the later layers are needed. Each of its channels covers those places with a wider margin,
since a layer must also work around the cells that the next one reads.
"""

from collections.abc import Sequence
from copy import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tsdetect.stages.deep.byte_products import LANES
from tsdetect.stages.deep.features import LearntFeatures
from tsdetect.stages.deep.integer_network import Convolution, IntegerNetwork
from tsdetect.training.deep.graph import Graph, Step
from tsdetect.training.deep.quantising import fold, quantise

HIDDEN = Step(0, 16, 3, 2, 1), Step(1, 16, 3, 1, 1)
MARGINS = 1, 2, 3  # Of each channel, in cells around a patch's middle one.
NEEDED, STEEPNESS = -0.3, 4.0  # The gate's score from which a patch counts, and how sharply.
MISS_COST = 4.0
BATCH = 48


class Place(NamedTuple):
    """A sieve follows so many `layers` of the plain trunk, and passes what has the log-odds
    `floor`. The next layers follow these `channels` of it, and the rest the last of them."""

    layers: int
    floor: float
    channels: Sequence[int]


PLACES = Place(2, -3.0, (2, 1)), Place(3, -3.0, (2, 1, 0))


class Sieve(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.hidden, self.out = Graph(HIDDEN, depth), nn.Conv2d(16, len(MARGINS), 3, padding=1)

    def export(self, maps: np.ndarray, floor: float) -> list[Convolution]:
        """Its last map is zero just where the log-odds are under the `floor`."""
        layers, coding = quantise(self.hidden, self.hidden(torch.tensor(maps).float()), (1, 0))
        repeated = torch.arange(LANES) % len(MARGINS)
        weights, biases = self.out.weight.permute(0, 2, 3, 1).flatten(1), self.out.bias
        assert biases is not None
        step, codings = Step(len(layers), LANES, 3, 1, 1), [*len(layers) * [None], coding, (1, 0.5)]
        return [*layers, fold(step, weights[repeated], biases[repeated] - floor, codings)]


class Objective:
    """`maps` are what the sieve reads of some crops, and `scores` the plain gate's of the same."""

    def __init__(self, sieve: Sieve, maps: np.ndarray, scores: np.ndarray) -> None:
        self._sieve, self._maps = sieve, maps
        needed = torch.sigmoid(STEEPNESS * (torch.from_numpy(scores)[:, None] - NEEDED))
        self._targets = torch.cat(
            [functional.max_pool2d(needed, 2 + 2 * margin, 2, margin) for margin in MARGINS], dim=1
        )

    def __call__(self, rng: np.random.Generator) -> Tensor:
        chosen = rng.integers(len(self._maps), size=BATCH)
        hidden = self._sieve.hidden(torch.from_numpy(self._maps[chosen]).float())[-1]
        logits, cost = self._sieve.out(hidden.permute(0, 3, 1, 2)), torch.tensor(MISS_COST)
        return functional.binary_cross_entropy_with_logits(
            logits, self._targets[chosen], pos_weight=cost
        )


def stem(features: LearntFeatures, after: int) -> IntegerNetwork:
    return IntegerNetwork(features.trunk.layers[:after])


def inserted(
    features: LearntFeatures, after: int, sieve: Sequence[Convolution], channels: Sequence[int]
) -> LearntFeatures:
    """With a `sieve` on map `after`, which itself works only where the layer after it did."""
    layers, verdict = features.trunk.layers, after + len(sieve)
    outer = layers[after].where

    def moved(index: int) -> int:
        return index + len(sieve) * (index > after)

    own = [replace(one, source=one.source + after, where=outer) for one in sieve]
    later = [
        replace(
            one,
            source=moved(one.source),
            skip=one.skip and moved(one.skip),
            where=(verdict, channels[min(number, len(channels) - 1)]),
        )
        for number, one in enumerate(layers[after:])
    ]
    return replace(features, trunk=IntegerNetwork((*layers[:after], *own, *later)))
