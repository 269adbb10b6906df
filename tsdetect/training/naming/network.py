"""The namer's network in PyTorch, from the first three stages of a pretrained ResNet-18."""

from collections.abc import Sequence

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.stages.deep.refiner import ZERO
from tsdetect.stages.naming.reading import SLOTS
from tsdetect.stages.windows import LIMIT, normalise
from tsdetect.training.deep.fitting import half_precision
from tsdetect.training.deep.graph import Graph, Step
from tsdetect.training.deep.quantising import fold, quantise
from tsdetect.training.deep.refining import PRETRAINED
from tsdetect.training.naming.batches import UNKNOWN, Batch, Batches

BLOCKS = ("layer1.0", "layer2.0", "layer3.0")
HIDDEN, DIRECTION = 384, 192
SCALE, MARGIN = 20.0, 0.1
REAL_PRIOR = 4.0
READING, TAPE = 1.0, 1.0  # The weights of these losses.


def plan(blocks: Sequence[str], size: int) -> dict[Step, tuple[str, str] | None]:
    """Each step, and the pretrained layers that it starts from."""
    steps: dict[Step, tuple[str, str] | None] = {Step(0, 64, 7, 2, pooled=True): ("conv1", "bn1")}
    side = (size - 5) // 4
    for block in blocks:
        source = skip = len(steps)
        channels, stride = 32 << int(block[5]), 1 + (block in ("layer2.0", "layer3.0"))
        steps[Step(source, channels, 3, stride, 1)] = f"{block}.conv1", f"{block}.bn1"
        if stride > 1:
            shortcut = f"{block}.downsample.0", f"{block}.downsample.1"
            steps[Step(source, channels, 1, 2, rectified=False)] = shortcut
            skip, side = len(steps), (side + 1) // 2
        steps[Step(source + 1, channels, 3, 1, 1, skip)] = f"{block}.conv2", f"{block}.bn2"
    return steps | {Step(len(steps), HIDDEN, side): None}


class Network(nn.Module):
    """Its outputs are a direction, the slots of a number, and the log-odds of tape."""

    def __init__(self, size: int, subjects: int, pretrained: bool = True) -> None:
        super().__init__()
        steps = plan(BLOCKS, size)
        self.graph = Graph(list(steps))
        self.outputs = nn.Linear(HIDDEN, DIRECTION + sum(SLOTS) + 1)
        self.axes = nn.Parameter(0.05 * torch.randn(subjects, DIRECTION))
        if pretrained:
            state = timm.create_model(PRETRAINED, pretrained=True).state_dict()
            start_from(self.graph, list(steps.values()), state)

    @torch.no_grad()
    def export(self, windows: np.ndarray) -> IntegerNetwork:
        maps = self.graph(torch.from_numpy(normalise(windows)))
        layers, coding = quantise(self.graph, maps, (LIMIT / (ZERO - 1), ZERO))
        last = Step(len(layers), self.outputs.out_features, 1)
        codings = [*[coding] * (last.source + 1), None]
        return IntegerNetwork(
            (*layers, fold(last, self.outputs.weight, self.outputs.bias, codings))
        )


@torch.no_grad()
def start_from(graph: Graph, layers: Sequence[tuple[str, str] | None], state: dict) -> None:
    for names, weights, norm in zip(layers, graph.weights, graph.norms, strict=True):
        if names:
            filters, gains = state[f"{names[0]}.weight"], state[f"{names[1]}.weight"]
            filters = filters.flip(1) if filters.shape[1] == 3 else filters  # Ours is BGR.
            filters = functional.normalize(filters.permute(0, 2, 3, 1).flatten(1))
            weights.copy_(2 * filters * gains.sign()[:, None])
            norm.load_state_dict({"weight": gains.abs(), "bias": state[f"{names[1]}.bias"]}, False)


class Objective:
    """A softmax over cosines with a margin (CosFace), with one axis for each subject. A rendered
    sign must match its own subject, and a real one any subject of its name."""

    def __init__(self, network: Network, batches: Batches) -> None:
        self._network = network
        names = np.array([subject.name or str(i) for i, subject in enumerate(batches.subjects)])
        self._namesakes = torch.tensor(names[:, None] == names)
        # Real crops only ever show a few of the names. Granting them that knowledge here leaves
        # the network nothing to gain from telling a photograph from a rendering.
        has_crops = np.any([np.zeros(len(names)), *batches.subjects_of.values()], axis=0)
        self._real_prior = REAL_PRIOR * torch.tensor(has_crops)

    def __call__(self, batch: Batch) -> Tensor:
        parts = normalise(batch.windows), batch.right, batch.slots, batch.taped
        return self.loss(batch.real, *map(torch.from_numpy, parts))

    def loss(
        self, real: int, pixels: Tensor, right: Tensor, slots: Tensor, taped: Tensor
    ) -> Tensor:
        with half_precision():
            hidden = self._network.graph(pixels)[-1].flatten(1)
        direction, *read, tape = self._network.outputs(hidden.float()).split(
            [DIRECTION, *SLOTS, 1], 1
        )
        cosines = functional.normalize(direction) @ functional.normalize(self._network.axes).T
        logits = SCALE * (cosines - MARGIN * right)
        logits[:real] += self._real_prior
        # Another look of the same name is no mistake.
        logits = logits.masked_fill(self._namesakes[right.byte().argmax(dim=1)] & ~right, -30)
        confused = logits.logsumexp(dim=1) - logits.masked_fill(~right, -30).logsumexp(dim=1)
        misread = sum(
            functional.cross_entropy(slot, wanted, ignore_index=UNKNOWN, reduction="sum")
            for slot, wanted in zip(read, slots.T, strict=True)
        )
        missed = functional.binary_cross_entropy_with_logits(tape[:, 0], taped)
        return confused.mean() + READING * misread / len(slots) + TAPE * missed
