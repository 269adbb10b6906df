"""Scenes cut from GTSDB's frames, in which signs have a chosen size and lie anywhere."""

from collections.abc import Sequence
from copy import replace
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.datasets.dataset import Example
from tsdetect.model import archive
from tsdetect.stages import geometry
from tsdetect.training.context import Context
from tsdetect.video.images import read_image

SPREAD = 0.4  # Of the signs' log size, either way.
FRAME = np.array([1360, 800])


class Shape(NamedTuple):
    width: int
    height: int
    sign: int


def cut_scenes(
    frames: Sequence[Example],
    shape: Shape,
    positives: int | None,
    negatives: int | None,
    context: Context,
) -> list[Example]:
    """So many scenes around signs, and of frames with none; by default, one of each. A negative is
    zoomed and placed as for some sign, or its blur would give it away."""
    signs = [(frame, box) for frame in frames for box in frame.boxes]
    empty = [frame for frame in frames if not frame.signs]
    positives, negatives = positives or len(signs), negatives or len(empty)
    key, size = archive.digest([frames, shape, positives]), np.array(shape[:2])
    assert context.cache
    (folder := context.cache / f"scenes-{key}").mkdir(parents=True, exist_ok=True)

    def cut(index: int) -> Example:
        rng, (frame, box) = context.rng("scenes", index), signs[index % len(signs)]
        frame = frame if index < positives else empty[index % len(empty)]
        zoom = shape.sign * np.exp(rng.uniform(-SPREAD, SPREAD)) / geometry.sides(box).item()
        zoom = max(zoom, *size / FRAME)
        corner = rng.uniform(zoom * box[2:] - size, zoom * box[:2]).clip(0, zoom * FRAME - size)
        if not (path := folder / f"{index:04}.jpg").exists():
            image = read_image(frame.path)
            if zoom < 1:
                image = cv2.GaussianBlur(image, (0, 0), 0.4 / zoom)
            matrix = np.column_stack([zoom * np.eye(2), -corner])
            cv2.imwrite(str(path), cv2.warpAffine(image, matrix, shape[:2]))
        boxes = zoom * frame.boxes - np.tile(corner, 2)
        shown = tuple(
            replace(sign, box=tuple(box.tolist()))
            for sign, box in zip(frame.signs, boxes, strict=True)
            if ((geometry.centres(box) > 0) & (geometry.centres(box) < size)).all()
        )
        return Example(path, tuple(sorted({sign.family for sign in shown})), shown)

    return list(context.map(cut, range(positives + negatives)))
