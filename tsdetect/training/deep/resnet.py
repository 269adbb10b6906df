"""A network on levelled windows, from the first block of three stages of a pretrained ResNet-18."""

from functools import cache

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.stages.deep.refiner import ZERO
from tsdetect.stages.windows import LIMIT
from tsdetect.training.deep.fitting import half_precision
from tsdetect.training.deep.graph import Graph, Step
from tsdetect.training.deep.quantising import fold, quantise

PRETRAINED = "resnet18.a1_in1k"
BLOCKS = {"layer1.0": (64, 1), "layer2.0": (128, 2), "layer3.0": (256, 2)}  # Channels, stride.

type Origin = tuple[str, str]  # The pretrained convolution and normalisation of a step.


class WindowNetwork(nn.Module):
    """Windows of `size` pixels become `hidden` values, and those become `outputs`."""

    def __init__(self, size: int, hidden: int, outputs: int, pretrained: bool = True) -> None:
        super().__init__()
        steps, side = _plan(size)
        self.graph = Graph([*steps, Step(len(steps), hidden, side)])
        self.outputs = nn.Linear(hidden, outputs)
        if pretrained:
            self._start_from(list(steps.values()), _pretrained())

    def forward(self, pixels: Tensor) -> Tensor:
        with half_precision():
            hidden = self.graph(pixels)[-1].flatten(1)
        return self.outputs(hidden.float())

    @torch.no_grad()
    def integers(self, pixels: Tensor) -> IntegerNetwork:
        """The same network on bytes, scaled for windows like these."""
        layers, coding = quantise(self.graph, self.graph(pixels), (LIMIT / (ZERO - 1), ZERO))
        last = Step(len(layers), self.outputs.out_features, 1)
        codings = [*[coding] * (last.source + 1), None]
        head = fold(last, self.outputs.weight, self.outputs.bias, codings)
        return IntegerNetwork((*layers, head))

    @torch.no_grad()
    def _start_from(self, origins: list[Origin], state: dict[str, Tensor]) -> None:
        for names, weights, norm in zip(
            origins, self.graph.weights, self.graph.norms, strict=False
        ):
            filters, gains = state[f"{names[0]}.weight"], state[f"{names[1]}.weight"]
            filters = filters.flip(1) if filters.shape[1] == 3 else filters  # Ours is BGR.
            # Normalisation cancels a filter's length; one length gives all one learning rate.
            filters = functional.normalize(filters.permute(0, 2, 3, 1).flatten(1))
            weights.copy_(2 * filters * gains.sign()[:, None])
            norm.load_state_dict({"weight": gains.abs(), "bias": state[f"{names[1]}.bias"]}, False)


@cache  # The hub is asked at the start of a long run, and not again in its middle.
def _pretrained() -> dict[str, Tensor]:
    return timm.create_model(PRETRAINED, pretrained=True).state_dict()


def _plan(size: int) -> tuple[dict[Step, Origin], int]:
    """The pretrained steps, and the side of their last map."""
    steps, side = {Step(0, 64, 7, 2, pooled=True): ("conv1", "bn1")}, (size - 5) // 4
    for block, (channels, stride) in BLOCKS.items():
        source = skip = len(steps)
        steps[Step(source, channels, 3, stride, 1)] = f"{block}.conv1", f"{block}.bn1"
        if stride > 1:
            shortcut = f"{block}.downsample.0", f"{block}.downsample.1"
            steps[Step(source, channels, 1, stride, rectified=False)] = shortcut
            skip, side = len(steps), (side + 1) // 2
        steps[Step(source + 1, channels, 3, 1, 1, skip)] = f"{block}.conv2", f"{block}.bn2"
    return steps, side
