"""Labelled frames, decoded once into one mapped file, and augmented views of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from tsdetect.stages import geometry

# Labels beside a family's index.
ANY_FAMILY = -1  # A sign whose family is not known.
IGNORED = -2  # Perhaps a sign: it counts neither way.
DECOY = -3  # Like a sign, but none.


@dataclass(frozen=True)
class Scene:
    """Unless it is `exhaustive`, signs may be unboxed, so it gives no background."""

    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    source: str
    exhaustive: bool = True


def store(scenes: Iterable[Scene], path: Path) -> list[Scene]:
    """Write the pixels to `path`. The scenes returned hold their shape in place of an image."""
    index = []
    with path.open("wb") as file:
        for scene in scenes:
            file.write(scene.image.tobytes())
            index.append(replace(scene, image=np.array(scene.image.shape)))
    return index


def mapped(index: Sequence[Scene], path: Path) -> list[Scene]:
    """The inverse of `store`."""
    ends = np.cumsum([scene.image.prod() for scene in index])
    images = np.split(np.asarray(np.memmap(path, mode="r")), ends[:-1])
    return [
        replace(scene, image=image.reshape(scene.image))
        for scene, image in zip(index, images, strict=True)
    ]


def view(
    scene: Scene, centre: np.ndarray, zoom: float, size: tuple[int, int], rng: np.random.Generator
) -> Scene:
    """`size` pixels around `centre`, magnified, and a little turned, squeezed or mirrored."""
    squeeze = math.exp(min(rng.normal(-0.03, 0.11), 0.2))
    lean, slant = rng.normal(0, (0.025, 0.035))
    linear = zoom * np.array([[squeeze * rng.choice((-1, 1)), lean], [slant, 1]])
    shift = np.array(size) / 2 - linear @ centre
    # Halving first does what the pyramid does, and keeps bilinear sampling from aliasing.
    step = 2 ** max(math.floor(math.log2(1.35 / zoom)), 0)
    reach = np.abs(np.linalg.inv(linear)) @ size / 2 + 2 * step
    limits = np.array(scene.image.shape[1::-1])
    corner = np.clip(centre - reach, 0, limits - step).astype(int)
    width, height = np.maximum((np.minimum(centre + reach, limits) - corner) // step, 1).astype(int)
    part = scene.image[corner[1] :, corner[0] :][: height * step, : width * step]
    while len(part) > height:
        part = cv2.resize(part, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    matrix = np.column_stack([linear * step, linear @ (corner + step / 2) + shift - 0.5])
    image = cv2.warpAffine(part, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    middles = geometry.centres(scene.boxes) @ linear.T + shift
    halves = (scene.boxes[:, 2:] - scene.boxes[:, :2]) @ np.abs(linear.T) / 2
    boxes = np.hstack([middles - halves, middles + halves], dtype=np.float32)
    shown = (boxes[:, 2:] > 0).all(axis=1) & (boxes[:, :2] < size).all(axis=1)
    return replace(scene, image=image, boxes=boxes[shown], labels=scene.labels[shown])


def sizes(boxes: np.ndarray) -> np.ndarray:
    """The side of a square of each box's area."""
    return np.sqrt(geometry.areas(boxes))
