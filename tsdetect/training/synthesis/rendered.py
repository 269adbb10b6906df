"""Drawn signs and decoys, pasted into real backgrounds."""

from collections.abc import Sequence
from copy import replace
from pathlib import Path

import cv2
import numpy as np

from tsdetect.datasets.pictograms import load_pictogram
from tsdetect.results import Box
from tsdetect.stages import geometry, windows
from tsdetect.training.synthesis.crops import BACKGROUND, SIDE, SIGN, Crops
from tsdetect.training.synthesis.pasting import paste
from tsdetect.training.synthesis.restyling import restyle

type BoxedImage = tuple[np.ndarray, Box]

GROUND, PASTED = 112, 44  # Pixels across a piece of background, and across the sign put on it.
GROUNDS_PER_FRAME = 24
DRAWING = 96
PER_STYLE = 4
LETTERS = "AABCDDEGHMOOOPQRSUVWabcdeeegnoooprs006889"  # Mostly those shaped like signs.
INKS = ((30, 30, 200), (30, 30, 200), (170, 70, 20), (25, 25, 25), (30, 200, 240), (40, 130, 30))
STACKED = 0.2  # The share of signs with a neighbour on their pole.


def cut_grounds(image: np.ndarray, signs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pieces of a frame, at the heights where signs stand, that touch none of these `signs`."""
    height, width = image.shape[:2]
    centres = rng.uniform((0.05, 0.1), (0.95, 0.75), (GROUNDS_PER_FRAME, 2)) * (width, height)
    boxes = geometry.squares(centres, GROUND * rng.uniform(0.6, 2, (GROUNDS_PER_FRAME, 1)))
    boxes = boxes[~geometry.intersections(boxes, signs).any(axis=1)]
    return windows.cut(image, windows.box_affines(boxes), GROUND)


def render(
    drawing: np.ndarray,
    grounds: np.ndarray,
    size: float,
    rng: np.random.Generator,
    *,
    side: int = GROUND,
    light: float = 1.0,
    softness: float = 0.8,
    neighbour: np.ndarray | None = None,
) -> BoxedImage:
    """The drawing, `size` pixels across, amid `side` pixels of a background dimmed to `light`."""
    ground, x, y = rng.integers((len(grounds), GROUND - side + 1, GROUND - side + 1))
    image = cv2.convertScaleAbs(grounds[ground, y : y + side, x : x + side], alpha=light)
    x, y = (side / 2 + rng.uniform(-0.5, 0.5, 2)).tolist()
    if neighbour is not None:
        paste(image, neighbour, (x, y + rng.choice([-1, 1]) * size * 1.03), size, rng)
    return image, paste(image, drawing, (x, y), size, rng, softness)


def render_crops(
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
            other = drawings[chosen[rng.integers(len(chosen))]] if rng.random() < STACKED else None
            scene, box = render(styled, grounds, PASTED, rng, neighbour=other)
            boxes = np.array([box], np.float32)
            parts.append(Crops.cut(scene, boxes, [family], np.zeros(family_count, bool)))
    return Crops.join(parts)


def paint_yellow(crops: Crops, drawing: Path, rng: np.random.Generator) -> Crops:
    """Real signs as if their white ground were yellow. `drawing` gives their outline.

    A yellow filter leaves red and black as they are, and keeps the camera's own blur and fading.
    Many get a thin border too, as Polish signs have, by magnifying them within their outline.
    """
    outline, pixels = load_pictogram(drawing, DRAWING)[..., 3], crops.pixels.copy()
    for picture, shape in zip(pixels, crops.shapes, strict=True):
        width, height = 2 * np.round(0.46 * SIGN * shape).astype(int).clip(1)
        margins = [[(SIDE - height) // 2] * 2, [(SIDE - width) // 2] * 2]
        mask = np.pad(cv2.resize(outline, (width, height), interpolation=cv2.INTER_AREA), margins)
        mask = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.5, 1.5))[..., None] / 255
        centre = [np.average(axis, weights=mask[..., 0]) for axis in np.indices((SIDE, SIDE))[::-1]]
        zoom = cv2.getRotationMatrix2D(centre, 0, max(rng.uniform(0.7, 1.4), 1))
        picture[:] = mask * cv2.warpAffine(picture, zoom, (SIDE, SIDE)) + (1 - mask) * picture
        picture[:] = picture * (1 - mask * rng.uniform((0.5, 0.0, 0.0), (0.95, 0.28, 0.1)))
    return replace(crops, pixels=pixels)


def render_letters(
    family_count: int, count: int, grounds: np.ndarray, rng: np.random.Generator
) -> Crops:
    """Decoys from shop fronts and lorries: one letter of a word, on a board or a wall."""
    parts, font = [], cv2.FONT_HERSHEY_DUPLEX
    for _ in range(count):
        ink = np.array(INKS[rng.integers(len(INKS))]) + rng.normal(0, 20, 3)
        ink, board = rng.permutation([ink, np.full(3, rng.uniform(170, 255))])
        letter, before, after = (
            "".join(rng.choice([*LETTERS], n)) for n in (1, *rng.integers(3, size=2))
        )
        weight, shape = int(rng.integers(1, 7)), np.zeros((3, GROUND, GROUND), np.uint8)
        scale, origin = rng.uniform(1.4, 2.2), (GROUND // 3, 2 * GROUND // 3)
        lead = cv2.getTextSize(before, font, scale, weight)[0][0] if before else 0
        cv2.putText(shape[0], letter, origin, font, scale, 255, weight)
        cv2.putText(shape[1], before, (origin[0] - lead, origin[1]), font, scale, 255, weight)
        cv2.putText(shape[2], letter + after, origin, font, scale, 255, weight)
        left, top, width, height = cv2.boundingRect(shape[0])
        scene = grounds[rng.integers(len(grounds))].astype(np.float32)
        if rng.random() < 0.8:
            margin = int(rng.integers(4, 40))
            scene[max(top - margin, 0) : top + height + margin] = board
        bold = np.ones((int(rng.integers(1, 5)),) * 2, np.uint8)
        scene += (ink - scene) * (cv2.dilate(shape.max(axis=0), bold)[..., None] / 255)
        picture = cv2.convertScaleAbs(scene, alpha=rng.uniform(0.4, 1))
        box = np.array([[left, top, left + width, top + height]], np.float32)
        parts.append(Crops.cut(picture, box, [BACKGROUND], np.zeros(family_count, bool)))
    return Crops.join(parts)
