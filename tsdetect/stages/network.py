"""A tiny convolutional network: unpadded convolutions, each one matrix product.

Maps are float32 (n, height, width, channels). A dense layer is a convolution that covers its map.
"""

from functools import cached_property

import numpy as np

from tsdetect.stages.kernel import kernel
from tsdetect.stages.matrix import Matrix
from tsdetect.stored import Stored, expect, require

# Larger batches push the unfolded patches out of the processor's cache.
CHUNK = 16


class Layer(Stored, frozen=True):
    """`weights` is (kernel, kernel, channels in, channels out)."""

    weights: np.ndarray
    bias: np.ndarray
    stride: int

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix(self.weights.reshape(-1, len(self.bias)))


class Network(Stored, frozen=True):
    """Layers with a ReLU after each but the last."""

    layers: tuple[Layer, ...]

    def check(self, side: int, depth: int = 3) -> int:
        """The count of outputs, if square maps of this `side` and `depth` fit."""
        for layer in self.layers:
            size, *_, channels = expect("a layer's weights", layer.weights, (None,) * 4)
            expect("a layer's weights", layer.weights, (size, size, depth, channels))
            expect("a layer's bias", layer.bias, (channels,))
            require(channels and layer.stride > 0 and 0 < size <= side, "a layer does not fit")
            side, depth = (side - size) // layer.stride + 1, channels
        return side * side * depth

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """The (n, outputs) values of the last layer, flattened."""
        if len(maps) > CHUNK:
            return np.concatenate([self(maps[i : i + CHUNK]) for i in range(0, len(maps), CHUNK)])
        maps = np.ascontiguousarray(maps, np.float32)
        for layer in self.layers:
            patches, shape = unfolded(maps, layer.weights, layer.stride)
            maps = layer.matrix.apply(patches).reshape(shape)
            add_bias(maps, layer.bias, -np.inf if layer is self.layers[-1] else 0.0)
        count, height, width, channels = maps.shape
        return maps.reshape(count, height * width * channels)


def unfolded(maps: np.ndarray, weights: np.ndarray, stride: int) -> tuple[np.ndarray, tuple]:
    """A row for each patch that a convolution reads, and the shape of its output."""
    size, _, depth, channels = weights.shape
    count, height, width, _ = maps.shape
    if maps.shape[3] != depth or min(height, width) < size:
        raise ValueError(f"maps of {maps.shape} do not fit weights of {weights.shape}")
    rows, columns = (height - size) // stride + 1, (width - size) // stride + 1
    if size == height == width or size == stride == 1:
        patches = maps.reshape(-1, size * size * depth)
    else:
        patches = np.empty((count * rows * columns, size * size * depth), np.float32)
        unfold(maps, size, stride, patches)
    return patches, (count, rows, columns, channels)


@kernel
def unfold(maps: np.ndarray, size: int, stride: int, patches: np.ndarray) -> None:
    """Copy every size x size patch into one row of `patches`."""
    count, height, width, depth = maps.shape
    source, target = maps.reshape(-1), patches.reshape(-1)
    # Unsigned indices spare numba its test for negative ones, so the copy vectorises.
    run, to = np.uint64(size * depth), np.uint64(0)
    for n in range(count):
        for y in range(0, height - size + 1, stride):
            for x in range(0, width - size + 1, stride):
                for row in range(y, y + size):
                    start = np.uint64(((n * height + row) * width + x) * depth)
                    for i in range(run):
                        target[to + i] = source[start + i]
                    to += run


@kernel
def add_bias(maps: np.ndarray, bias: np.ndarray, floor: float) -> None:
    """In place: max(maps + bias, floor)."""
    pixels, low = maps.reshape(-1, len(bias)), np.float32(floor)
    for p in range(len(pixels)):
        for c in range(len(bias)):
            pixels[p, c] = max(pixels[p, c] + bias[c], low)
