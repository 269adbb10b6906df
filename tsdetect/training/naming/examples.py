"""Small pictures of one sign each, real or rendered, and the windows a namer learns from."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tsdetect.datasets.labels import read_classes
from tsdetect.errors import TsdetectError
from tsdetect.results import Box
from tsdetect.stages.windows import Window, box_affines, cut
from tsdetect.training.synthesis.damage import through_colour_filter
from tsdetect.training.synthesis.rendered import BoxedImage, cut_grounds, render

WINDOW = Window(40, margin=0.0)
RENDERED_SIZES = (16, 58)


@dataclass(frozen=True)
class Crop:
    """A real sign. Crops of one `track` show the same physical sign."""

    image: np.ndarray
    box: Box
    family: str
    name: str
    track: str = ""


def read_crops(folder: Path) -> list[Crop]:
    """A set laid out as GTSRB: a folder for each id of the nearest `classes.csv`."""
    crops = []
    meanings = {label.lstrip("0"): meaning for label, meaning in read_classes(folder).items()}
    for path in sorted(folder.glob("[!.]*/[!.]*")):
        if path.suffix.lower() not in (".webp", ".png", ".ppm", ".jpg", ".jpeg"):
            continue
        label = path.parent.name
        family, name = meanings.get(label.lstrip("0"), ("", None))
        if not name:
            raise TsdetectError(
                f"{path.parent} has no name; give its id, family and name in classes.csv"
            )
        image = cv2.imread(str(path))
        if image is None:
            raise TsdetectError(f"{path} is not a picture; remove it")
        height, width = image.shape[:2]
        # GTSRB leaves a tenth of the sign's size around it, and at least five pixels.
        x, y = (min(max(5.0, side / 12), side / 4) for side in (width, height))
        track = f"{label}/{path.stem.split('_')[0]}"
        crops.append(Crop(image, (x, y, width - x, height - y), family, name, track))
    if not crops:
        raise TsdetectError(f"{folder} has no crops; give a folder with a folder for each class")
    return crops


def cut_scenes(backgrounds: Iterable[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    scenes = [cut_grounds(image, np.empty((0, 4)), rng) for image in backgrounds]
    if not scenes:
        raise TsdetectError("no background pictures; give a folder of road scenes")
    return np.concatenate(scenes)


def as_crop(drawing: np.ndarray, scenes: np.ndarray, rng: np.random.Generator) -> BoxedImage:
    """The drawing in a random scene, at the sizes and with the border that real crops have."""
    low, high = RENDERED_SIZES
    size = low * (high / low) ** rng.random()
    shade, mosaic, glare = rng.random(3).tolist()
    # Signs reflect: they often stand out from dark trees, or in headlights.
    side, light = math.ceil(size + 10), min(0.2 + 2 * shade, 1)
    image, box = render(drawing, scenes, size, rng, side=side, light=light, softness=0.6)
    if glare < 0.12:
        image = cv2.convertScaleAbs(image, alpha=1.3 + 10 * glare)
    return (through_colour_filter(image) if mosaic < 0.4 else image), box


def jittered_windows(
    pictures: Sequence[BoxedImage], window: Window, copies: int, rng: np.random.Generator
) -> np.ndarray:
    """`copies` uint8 windows of each picture in turn, framed as loosely as a detector might."""
    affines = box_affines(np.array([box for _, box in pictures]), window.margin).repeat(
        copies, axis=0
    )
    count = len(affines)
    change = np.tile(np.eye(3), (count, 1, 1))
    change[:, :2] += rng.normal(0, [[0.035, 0.02, 0.04], [0.02, 0.035, 0.04]], (count, 2, 3))
    angle = rng.normal(0, 0.045, count)
    change[:, 0, 1] -= angle
    change[:, 1, 0] += angle
    change[:, :2, :2] *= np.exp(rng.normal(0.02, 0.075, (count, 1, 1)))
    groups = (affines @ change).reshape(-1, copies, 2, 3)
    return np.concatenate(
        [cut(image, group, window.size) for (image, _), group in zip(pictures, groups, strict=True)]
    )
