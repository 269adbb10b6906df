"""Small pictures of one sign each, real or rendered, and the windows a namer learns from."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.results import Box
from tsdetect.stages.naming.reading import Number
from tsdetect.stages.windows import Window, box_affines, cut
from tsdetect.training.synthesis.damage import damage, through_colour_filter, through_h264
from tsdetect.training.synthesis.rendered import BoxedImage, cut_grounds, render

RENDERED_SIZES = (18, 68)
TILE = 80  # The room that a picture gets in a frame of video.


@dataclass(frozen=True)
class Crop:
    """A real sign. It has one of `names`; crops of one `track` show the same physical sign."""

    image: np.ndarray
    box: Box
    family: str
    names: tuple[str, ...]
    number: Number | None = None
    track: str = ""
    folder: Path = Path()


def cut_scenes(backgrounds: Iterable[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    scenes = [cut_grounds(image, np.empty((0, 4)), rng) for image in backgrounds]
    if not scenes:
        raise TsdetectError("no background pictures; give a folder of road scenes")
    return np.concatenate(scenes)


def photograph(
    face: np.ndarray, scenes: np.ndarray, rng: np.random.Generator, smallest: float = 0
) -> BoxedImage:
    """The face in a random scene, at the sizes and with the border that real crops have."""
    low, high = max(RENDERED_SIZES[0], smallest), RENDERED_SIZES[1]
    size = low * (high / low) ** rng.random()
    shade, mosaic, glare, oblique, tight = rng.random(5).tolist()
    if oblique < 0.15:
        face = cv2.resize(face, None, fx=0.45 + 3 * oblique, fy=1, interpolation=cv2.INTER_AREA)
    # Signs reflect: they often stand out from dark trees, or in headlights.
    side, light = math.ceil(size + 10), min(0.3 + 3 * shade, 1)
    image, box = render(face, scenes, size, rng, side=side, light=light, softness=0.7)
    if glare < 0.08:
        image = cv2.convertScaleAbs(image, alpha=1.2 + 10 * glare)
    if mosaic < 0.15:
        image = through_colour_filter(image)
    if tight < 0.4:  # As some sets' crops are, whose smeared edges would otherwise mark them.
        left, top, right, bottom = (max(round(edge), 0) for edge in box)
        image = image[top : max(bottom, top + 4), left : max(right, left + 4)]
        box = 0, 0, image.shape[1], len(image)
    return image, box


def worn(pictures: Sequence[BoxedImage], rng: np.random.Generator) -> list[BoxedImage]:
    """As other cameras would show them. Small signs are spared, or none would be legible."""
    images = []
    for image, box in pictures:
        image = damage(image, rng, 0.7 * min((box[3] - box[1]) / 40, 1.4) ** 1.5)
        if rng.random() < 0.07:  # Night leaves little colour.
            grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
            colour = max(rng.uniform(-0.3, 0.4), 0)
            image = cv2.addWeighted(image, colour, grey, 1 - colour, 0)
        if rng.random() < 0.08:
            _hide_part(image, rng)
        images.append(image)
    filmed = [i for i, one in enumerate(images) if max(one.shape) <= TILE and rng.random() < 0.15]
    if filmed:  # One frame for all: opening an encoder costs more than encoding.
        tiles = [
            cv2.copyMakeBorder(
                one, 0, TILE - len(one), 0, TILE - one.shape[1], cv2.BORDER_REPLICATE
            )
            for one in (images[i] for i in filmed)
        ]
        frame = through_h264(np.vstack(tiles), qp=str(rng.integers(24, 38)), preset="superfast")
        for i, tile in zip(filmed, np.split(frame, len(filmed)), strict=True):
            images[i] = tile[: len(images[i]), : images[i].shape[1]]
    return [(image, box) for image, (_, box) in zip(images, pictures, strict=True)]


def framed(
    pictures: Sequence[BoxedImage], window: Window, rng: np.random.Generator, slack: float = 1.0
) -> np.ndarray:
    """A uint8 window of each picture, framed as loosely as a detector might, or seen askew."""
    affines = box_affines(np.array([box for _, box in pictures]), window.margin)
    count = len(affines)
    change = np.zeros((count, 3, 3))
    change[:, :2] = rng.normal(0, [[0.04, 0.02, 0.035], [0.03, 0.04, 0.035]], (count, 2, 3))
    change[:, 1, 0] += rng.normal(0, 0.16, count) * (rng.random(count) < 0.2)
    angle = rng.normal(0, 0.045, count)
    change[:, 0, 1] -= angle
    change[:, 1, 0] += angle
    change[:, [0, 1], [0, 1]] += rng.normal(0.01, 0.06, (count, 1))
    affines = affines @ (np.eye(3) + slack * change)
    return np.concatenate(
        [
            cut(image, affine[None], window.size)
            for (image, _), affine in zip(pictures, affines, strict=True)
        ]
    )


def _hide_part(image: np.ndarray, rng: np.random.Generator) -> None:
    """A twig, a wire or a sticker, none of which puts a sign out of force."""
    size = np.array(image.shape[1::-1])
    start, end = (rng.random((2, 2)) * size).astype(int).tolist()
    colour = (image.mean() * rng.uniform(0.2, 1.2) * rng.uniform(0.7, 1.2, 3)).tolist()
    if rng.random() < 0.5:
        cv2.line(image, start, end, colour, 1, cv2.LINE_AA)
    else:
        axes = (size * rng.uniform(0.03, 0.13, 2)).astype(int).tolist()
        cv2.ellipse(image, start, axes, rng.uniform(0, 180), 0, 360, colour, -1, cv2.LINE_AA)
