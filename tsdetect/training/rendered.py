"""Crops of drawn signs, pasted into real backgrounds."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from tsdetect.stages import geometry, windows
from tsdetect.training.crops import Crops
from tsdetect.training.dataset import Example
from tsdetect.training.pasting import paste, restyle
from tsdetect.training.pictograms import load_pictogram
from tsdetect.training.workshop import Workshop
from tsdetect.video.images import read_image

GROUND, SIGN = 112, 44  # Pixels across a piece of background, and across the sign put on it.
GROUND_FRAMES, GROUNDS_PER_FRAME = 200, 24
DRAWING = 96
PER_STYLE = 4
STACKED = 0.2  # The share of signs with a neighbour on their pole.


def cut_grounds(scenes: Sequence[Example], shop: Workshop) -> np.ndarray:
    """Pieces of background that touch no boxed sign."""

    def cut(index: int) -> np.ndarray:
        image, rng = read_image(scenes[index].path), shop.rng("grounds", index)
        height, width = image.shape[:2]
        centres = rng.uniform((0.05, 0.1), (0.95, 0.75), (GROUNDS_PER_FRAME, 2)) * (width, height)
        boxes = geometry.squares(centres, GROUND * rng.uniform(0.6, 2, (GROUNDS_PER_FRAME, 1)))
        boxes = boxes[~geometry.intersections(boxes, scenes[index].boxes).any(axis=1)]
        return windows.cut(image, windows.box_affines(boxes), GROUND)

    chosen = shop.rng("grounds").permutation(len(scenes))[:GROUND_FRAMES].tolist()
    return np.concatenate(list(shop.map(cut, chosen, "Cutting backgrounds")))


def render(
    files: Sequence[Path],
    family: int,
    family_count: int,
    count: int,
    grounds: np.ndarray,
    rng: np.random.Generator,
) -> Crops:
    """About `count` crops of a family, or of decoys. A file listed twice is drawn twice as much."""
    chosen = [
        files[i] for i in np.resize(rng.permutation(len(files)), -(-count // PER_STYLE)).tolist()
    ]
    drawings = {file: load_pictogram(file, DRAWING) for file in set(chosen)}
    parts = []
    for file in chosen:
        styled = restyle(drawings[file], rng)
        for _ in range(PER_STYLE):
            scene = cv2.flip(grounds[rng.integers(len(grounds))], 1)
            middle = GROUND / 2
            if rng.random() < STACKED:
                other = drawings[chosen[rng.integers(len(chosen))]]
                paste(scene, other, (middle, middle + rng.choice([-1, 1]) * SIGN * 1.03), SIGN, rng)
            box = np.array([paste(scene, styled, (middle, middle), SIGN, rng)], np.float32)
            parts.append(Crops.cut(scene, box, [family], np.zeros(family_count, bool)))
    return Crops.join(parts)
