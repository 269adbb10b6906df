"""Train a `Network` with AdamW and batch normalisation, under any loss the caller supplies."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tsdetect.stages.kernel import kernel
from tsdetect.stages.network import Layer, Network, unfolded

WARM_UP = 0.04
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
STATISTICS_MEMORY = 0.98
VARIANCE_FLOOR = 1e-5


class Parameter:
    """An array that AdamW updates in place."""

    def __init__(self, values: np.ndarray, decay: float = 0.0) -> None:
        self.values = np.ascontiguousarray(values, np.float32)
        self.gradient = np.zeros_like(self.values)
        self.moments = np.zeros((2, self.values.size), np.float32)
        self.decay = decay

    def update(self, rate: float, step: int) -> None:
        unbias = math.sqrt(1 - SQUARE_MOMENTUM**step) / (1 - MOMENTUM**step)
        gradient = np.ascontiguousarray(self.gradient, np.float32).reshape(-1)
        _adam(self.values.reshape(-1), gradient, self.moments, rate * unbias, rate * self.decay)


class _Convolution:
    """One layer. A hidden one is followed by batch normalisation and a ReLU."""

    def __init__(self, weights: np.ndarray, stride: int, hidden: bool, decay: float) -> None:
        channels = weights.shape[3]
        self.stride, self.hidden = stride, hidden
        self.weights = Parameter(weights, decay)
        self.gain, self.bias = Parameter(np.ones(channels)), Parameter(np.zeros(channels))
        self.statistics = np.zeros((2, channels))
        self.statistics_weight = 0.0

    def forward(self, maps: np.ndarray) -> np.ndarray:
        self.input_shape = maps.shape
        self.patches, shape = unfolded(maps, self.weights.values, self.stride)
        self.raw = (self.patches @ self.weights.values.reshape(-1, shape[3])).reshape(shape)
        if not self.hidden:
            return self.raw + self.bias.values
        self.mean, variance = _moments(self.raw)
        self.precision = 1 / np.sqrt(variance + np.float32(VARIANCE_FLOOR))
        self.statistics = STATISTICS_MEMORY * self.statistics + (self.mean, variance)
        self.statistics_weight = STATISTICS_MEMORY * self.statistics_weight + 1
        self.scale = self.gain.values * self.precision
        self.shift = self.bias.values - self.mean * self.scale
        output = np.empty_like(self.raw)
        _activate(self.raw, self.scale, self.shift, output)
        return output

    def backward(self, gradient: np.ndarray, to_input: bool) -> np.ndarray:
        """Store the parameters' gradients and return the input's. Overwrites `gradient`."""
        gradient = gradient.reshape(self.raw.shape)
        weights = self.weights.values
        size, _, _, channels = weights.shape
        if self.hidden:
            self.gain.gradient, self.bias.gradient = _activate_backward(
                self.raw, self.mean, self.precision, self.scale, self.shift, gradient
            )
        else:
            self.bias.gradient = gradient.sum(axis=(0, 1, 2))
        flat = gradient.reshape(-1, channels)
        self.weights.gradient = (self.patches.T @ flat).reshape(weights.shape)
        if not to_input:
            return gradient
        transposed = weights.reshape(-1, channels).T
        if self.patches.size == math.prod(self.input_shape) and size in (1, self.input_shape[1]):
            return flat @ transposed
        # The patches are spent, and their memory is already mapped.
        np.matmul(flat, transposed, out=self.patches)
        result = np.zeros(self.input_shape, np.float32)
        _fold(self.patches, size, self.stride, result)
        return result

    def freeze(self) -> Layer:
        weights, bias = self.weights.values, self.bias.values
        if self.hidden:
            mean, variance = self.statistics / max(self.statistics_weight, 1)
            scale = self.gain.values / np.sqrt(variance + VARIANCE_FLOOR)
            weights, bias = weights * scale, bias - mean * scale
        return Layer(weights.astype(np.float32), bias.astype(np.float32), self.stride)


class Trainer:
    """`layers` are (kernel, stride, channels); a kernel of 0 covers the whole square map.

    The rate rises for the first few of `steps` and falls to zero along a cosine. `extra` are
    parameters of the loss, whose `gradient` the loss function sets.
    """

    def __init__(
        self,
        input_shape: tuple[int, int, int],
        layers: Sequence[tuple[int, int, int]],
        steps: int,
        rng: np.random.Generator,
        rate: float = 4e-3,
        decay: float = 0.05,
        extra: Sequence[Parameter] = (),
    ) -> None:
        self.steps, self.rate, self.done = steps, rate, 0
        self.layers: list[_Convolution] = []
        self.parameters = list(extra)
        height, width, depth = input_shape
        for index, (size, stride, channels) in enumerate(layers):
            size = size or height
            hidden = index < len(layers) - 1
            spread = (1.0 if hidden else 0.3) / math.sqrt(size * size * depth)
            weights = rng.normal(0, spread, (size, size, depth, channels))
            layer = _Convolution(weights, stride, hidden, decay)
            self.layers.append(layer)
            self.parameters += [layer.weights, layer.gain, layer.bias]
            height, width = (height - size) // stride + 1, (width - size) // stride + 1
            depth = channels

    def step(self, maps: np.ndarray, gradient_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Learn from one batch and return its (n, outputs) outputs.

        `gradient_of(outputs)` is the gradient of the batch's loss with respect to them.
        """
        outputs = self.forward(maps)
        self.backward(gradient_of(outputs))
        self.done += 1
        progress = min(self.done / (self.steps + 1), 1)
        rate = self.rate * min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
        for parameter in self.parameters:
            parameter.update(rate, self.done)
        return outputs

    def forward(self, maps: np.ndarray) -> np.ndarray:
        maps = np.ascontiguousarray(maps, np.float32)
        for layer in self.layers:
            maps = layer.forward(maps)
        return maps.reshape(len(maps), -1)

    def backward(self, gradient: np.ndarray) -> None:
        gradient = np.array(gradient, np.float32, order="C")
        for layer in reversed(self.layers):
            gradient = layer.backward(gradient, to_input=layer is not self.layers[0])

    def freeze(self) -> Network:
        """The network so far, with the normalisation folded into its weights."""
        return Network(tuple(layer.freeze() for layer in self.layers))


# These kernels walk whole rows of a map, with per-channel values repeated along the row:
# a loop over 16 channels alone is too short to vectorise well.


@kernel
def _along_row(values: np.ndarray, width: int) -> np.ndarray:
    row = np.empty((width, len(values)), np.float32)
    for x in range(width):
        for c in range(len(values)):
            row[x, c] = values[c]
    return row.reshape(-1)


@kernel
def _moments(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance of each channel."""
    count, height, width, channels = maps.shape
    rows = maps.reshape(count * height, width * channels)
    total, squares = np.zeros(rows.shape[1], np.float32), np.zeros(rows.shape[1], np.float32)
    for r in range(len(rows)):
        for i in range(len(total)):
            total[i] += rows[r, i]
            squares[i] += rows[r, i] * rows[r, i]
    share = np.float32(1 / (count * height * width))
    mean = total.reshape(width, channels).sum(axis=0) * share
    variance = squares.reshape(width, channels).sum(axis=0) * share - mean * mean
    return mean, np.maximum(variance, np.float32(0))


@kernel
def _activate(raw: np.ndarray, scale: np.ndarray, shift: np.ndarray, output: np.ndarray) -> None:
    scale, shift = _along_row(scale, raw.shape[2]), _along_row(shift, raw.shape[2])
    rows, result = raw.reshape(-1, len(scale)), output.reshape(-1, len(scale))
    for r in range(len(rows)):
        for i in range(len(scale)):
            result[r, i] = max(rows[r, i] * scale[i] + shift[i], np.float32(0))


@kernel
def _activate_backward(
    raw: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Carry `gradient` back through ReLU and normalisation, in place; return gain's and bias's."""
    count, height, width, channels = raw.shape
    scale, shift, mean = _along_row(scale, width), _along_row(shift, width), _along_row(mean, width)
    rows, slopes = raw.reshape(-1, len(scale)), gradient.reshape(-1, len(scale))
    total, moment = np.zeros(len(scale), np.float32), np.zeros(len(scale), np.float32)
    for r in range(len(rows)):
        for i in range(len(scale)):
            slope = slopes[r, i] * np.float32(rows[r, i] * scale[i] + shift[i] > 0)
            slopes[r, i] = slope
            total[i] += slope
            moment[i] += slope * (rows[r, i] - mean[i])
    of_bias = total.reshape(width, channels).sum(axis=0)
    of_gain = moment.reshape(width, channels).sum(axis=0) * precision
    share = np.float32(1 / (count * height * width))
    offset = _along_row(of_bias * share, width)
    tilt = _along_row(of_gain * precision * share, width)
    for r in range(len(rows)):
        for i in range(len(scale)):
            slopes[r, i] = scale[i] * (slopes[r, i] - offset[i] - tilt[i] * (rows[r, i] - mean[i]))
    return of_gain, of_bias


@kernel
def _fold(patches: np.ndarray, size: int, stride: int, maps: np.ndarray) -> None:
    """The transpose of `unfold`: add every row of `patches` to its place in `maps`."""
    count, height, width, depth = maps.shape
    source, target = patches.reshape(-1), maps.reshape(-1)
    run, at = np.uint64(size * depth), np.uint64(0)
    for n in range(count):
        for y in range(0, height - size + 1, stride):
            for x in range(0, width - size + 1, stride):
                for row in range(y, y + size):
                    start = np.uint64(((n * height + row) * width + x) * depth)
                    for i in range(run):
                        target[start + i] += source[at + i]
                    at += run


@kernel
def _adam(
    values: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, decay: float
) -> None:
    first, second = moments[0], moments[1]
    step, keep = np.float32(rate), np.float32(1 - decay)
    for i in range(len(values)):
        # The tiny terms keep the moments of an idle weight from turning into slow denormals.
        slope = gradient[i] + np.float32(1e-15)
        first[i] += np.float32(1 - MOMENTUM) * (slope - first[i])
        second[i] += np.float32(1 - SQUARE_MOMENTUM) * (slope * slope - second[i])
        values[i] = keep * values[i] - step * first[i] / (np.sqrt(second[i]) + np.float32(1e-8))
