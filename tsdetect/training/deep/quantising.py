"""From a trained graph to an integer network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tsdetect.stages.deep.byte_products import MOST_LOAD, loads
from tsdetect.stages.deep.integer_network import Convolution
from tsdetect.training.deep.graph import Graph, Step

CLIPPED = 2e-5  # The share of a map's values that may lie beyond a byte's range.

type Coding = tuple[float, float]  # A byte b stands for unit * (b - zero).


def quantise(
    graph: Graph, maps: Sequence[Tensor], first: Coding, real: bool = False
) -> tuple[list[Convolution], Coding]:
    """The layers and the last map's coding. `maps` are the graph's own on typical inputs, and
    `first` is the input's coding. With `real`, the last map stays in floats."""
    codings, layers = [first], []
    for step, weights, norm, made in zip(
        graph.steps, graph.weights, graph.norms, maps[1:], strict=True
    ):
        assert isinstance(norm, nn.BatchNorm1d)
        assert norm.running_mean is not None and norm.running_var is not None
        reach = float(np.quantile(made.abs().float().numpy(force=True), 1 - CLIPPED))
        coding = (reach / 255, 0.0) if step.rectified else (reach / 127, 128.0)
        codings.append(None if real and made is maps[-1] else coding)  # type: ignore[arg-type]
        gains = norm.weight / (norm.running_var + norm.eps).sqrt()
        biases = norm.bias - gains * norm.running_mean
        layers.append(fold(step, weights * gains[:, None], biases, codings))
    return layers, coding


@torch.no_grad()
def fold(
    step: Step, weights: Tensor, biases: Tensor, codings: Sequence[Coding | None]
) -> Convolution:
    """One layer. `codings` are those of all maps up to its output, where None means floats."""
    (unit, zero), (out_unit, out_zero) = codings[step.source] or (1, 0), codings[-1] or (1, 0)
    skip_unit, skip_zero = (step.skip is not None and codings[step.skip]) or (0, 0)
    filters = weights.numpy(force=True).reshape(len(weights), step.size, step.size, -1)
    scales, rounded = map(torch.from_numpy, to_integers(filters))
    biases = biases - unit * zero * scales * rounded.sum(dim=(1, 2, 3))
    return Convolution(
        rounded.numpy(),
        (scales * unit / out_unit).numpy(force=True),
        ((biases - skip_unit * skip_zero) / out_unit + out_zero).numpy(force=True),
        step.source,
        step.stride,
        step.padding,
        step.skip,
        skip_unit / out_unit,
        step.pooled,
        real=codings[-1] is None,
    )


def to_integers(filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each filter, the finest unit that the kernels can bear, and its weights in that unit."""
    scales = np.maximum(loads(filters) / (MOST_LOAD - 1), np.float32(1e-12))
    while True:
        rounded = _round_in_turn(filters.reshape(len(filters), -1) / scales[:, None])
        too_fine = loads(rounded.reshape(filters.shape)) >= MOST_LOAD
        if not too_fine.any():
            return scales, rounded.astype(np.int8).reshape(filters.shape)
        scales[too_fine] *= 1.01


def _round_in_turn(weights: np.ndarray) -> np.ndarray:
    """Each row keeps its sum: inputs are all positive, so errors of one sign would add up."""
    rounded = weights.round()
    for row, exact in zip(rounded, weights, strict=True):
        excess = round((row - exact).sum())
        row[np.argsort((exact - row) * np.sign(excess))[: abs(excess)]] -= np.sign(excess)
    return rounded
