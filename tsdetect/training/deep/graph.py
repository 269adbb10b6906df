"""A network as a list of convolutions, in PyTorch, laid out as the integer kernels will run it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Step(NamedTuple):
    """Convolve map `source` and add map `skip`. Map 0 is the input; step i makes map i + 1."""

    source: int
    channels: int
    size: int
    stride: int = 1
    padding: int = 0
    skip: int | None = None
    rectified: bool = True
    pooled: bool = False


class Graph(nn.Module):
    """Each step has batch normalisation. Weights are matrices, which is what Muon updates."""

    def __init__(self, steps: Sequence[Step], channels: int = 3) -> None:
        super().__init__()
        self.steps, depths = steps, [channels, *(step.channels for step in steps)]
        self.weights = nn.ParameterList(
            nn.init.kaiming_normal_(torch.empty(step.channels, step.size**2 * depths[step.source]))
            for step in steps
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(step.channels) for step in steps)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Every map, as (n, height, width, channels)."""
        maps = [images]
        for step, weights, norm in zip(self.steps, self.weights, self.norms, strict=True):
            out = _convolve(maps[step.source], weights, step)
            if step.pooled:
                # Pooling before the normalisation spares three quarters of it. It comes to the
                # same as pooling after, as the kernels do, while the gains are positive.
                norm.get_parameter("weight").data.clamp_(min=1e-3)
                out = functional.max_pool2d(out.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
            out = norm(out.flatten(0, 2)).view(out.shape)
            if step.skip is not None:
                skip = maps[step.skip]
                if skip.shape != out.shape:
                    skip = skip[:, :, None, :, None].expand(-1, -1, 2, -1, 2, -1).reshape(out.shape)
                out = out + skip
            maps.append(out.relu_() if step.rectified else out)
        return maps


def _convolve(maps: Tensor, weights: Tensor, step: Step) -> Tensor:
    count, height, width, _ = maps.shape
    size = step.size
    if not step.padding and size in (step.stride, height):
        # Where windows do not overlap, a plain product is several times as fast.
        windows = maps.reshape(count, height // size, size, width // size, -1).transpose(2, 3)
        return functional.linear(windows.flatten(3), weights)
    filters = weights.view(step.channels, size, size, -1).permute(0, 3, 1, 2)
    out = functional.conv2d(maps.permute(0, 3, 1, 2), filters, None, step.stride, step.padding)
    return out.permute(0, 2, 3, 1)
