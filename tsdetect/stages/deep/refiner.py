"""A network that moves each candidate onto its sign, scores it, and picks its family."""

import numpy as np

from tsdetect.stages import geometry
from tsdetect.stages.boxes import Found
from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.stages.windows import Window
from tsdetect.stored import Stored, require

ZERO = 128  # The byte that stands for a levelled pixel of zero.
UNLIKELY, STAYED = -2.0, 0.7  # Log-odds, and the overlap of a box with where it came from.


class DeepRefiner(Stored, frozen=True):
    """The network gives four offsets, the log-odds of a sign, and a logit for each family."""

    network: IntegerNetwork
    window: Window
    surround: float
    offset_unit: float  # Of the window's sides, per unit of network output.

    def check(self, families: int) -> None:
        shape = self.network.check((self.window.size, self.window.size, 3), real=True)
        require(shape == (1, 1, 5 + families), "the refiner's outputs do not fit the families")

    def __call__(self, image: np.ndarray, candidates: np.ndarray) -> Found:
        frames = surrounded(candidates, self.surround)
        pixels = self.window(image, frames)
        pixels *= (ZERO - 1) / self.window.limit
        pixels += ZERO + 0.5
        outputs = self.network(pixels.astype(np.uint8))[:, 0, 0]
        sides = np.tile(frames[:, 2:] - frames[:, :2], 2)
        boxes = candidates + self.offset_unit * outputs[:, :4] * sides
        return Found(boxes, outputs[:, 5:].argmax(axis=1), outputs[:, 4])

    def settled(self, image: np.ndarray, candidates: np.ndarray) -> Found:
        """A likely sign that was moved far gets a second look, where it landed."""
        found = self(image, candidates)
        again = np.flatnonzero(found.logits > UNLIKELY)
        again = again[geometry.overlaps(found.boxes[again], candidates[again]).diagonal() < STAYED]
        if len(again):
            for column, second in zip(found, self(image, found.boxes[again]), strict=True):
                column[again] = second
        return found


def surrounded(boxes: np.ndarray, surround: float) -> np.ndarray:
    """Boxes with one margin all round, so that a long sign still looks long in a square window."""
    margins = surround * np.sqrt(geometry.areas(boxes))
    return boxes + margins[:, None] * np.array([-1, -1, 1, 1], np.float32)
