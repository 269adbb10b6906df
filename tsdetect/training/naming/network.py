"""The namer's network in PyTorch, from the first three stages of a pretrained ResNet-18."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.stages.naming.reading import SLOTS
from tsdetect.stages.windows import normalise
from tsdetect.training.deep.resnet import WindowNetwork
from tsdetect.training.naming.batches import UNKNOWN, Batch, Batches

HIDDEN, DIRECTION = 384, 192
SCALE, MARGIN = 20.0, 0.1
REAL_PRIOR = 4.0
READING, TAPE = 1.0, 1.0  # The weights of these losses.


class Network(WindowNetwork):
    """Its outputs are a direction, the slots of a number, and the log-odds of tape."""

    def __init__(self, size: int, subjects: int, pretrained: bool = True) -> None:
        super().__init__(size, HIDDEN, DIRECTION + sum(SLOTS) + 1, pretrained)
        self.axes = nn.Parameter(0.05 * torch.randn(subjects, DIRECTION))

    def export(self, windows: np.ndarray) -> IntegerNetwork:
        return self.integers(torch.from_numpy(normalise(windows)))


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
        direction, *read, tape = self._network(pixels).split([DIRECTION, *SLOTS, 1], 1)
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
