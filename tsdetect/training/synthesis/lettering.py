"""Write on a sign, in the typefaces of road signs."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tsdetect.training.synthesis import faces
from tsdetect.training.synthesis.boards import BLACK, Colour, pick

HEIGHT, DESCENT = 48, 10  # Pixels of a digit, and of what hangs below the line.
FONTS = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "cmss10.ttf", "")  # The last is Pillow's own.
NUMBERED = re.compile(
    r"--(?:(?:maximum|night|truck)-speed-limit(?:-led)?|minimum-speed)-(\d+)--(?!g2)"
)
SMALL = "\N{SOFT HYPHEN}"  # What follows it in a text is set smaller.


class Pen:
    """Most digits are cut out of the `drawings` whose names end in their number."""

    def __init__(self, drawings: Mapping[str, np.ndarray]) -> None:
        self.digits: dict[str, list[np.ndarray]] = defaultdict(list)
        for stem, drawing in drawings.items():
            number = NUMBERED.search(stem)
            if number and len(marks := _tall_marks(drawing)) == len(number[1]):
                for digit, mark in zip(number[1], marks, strict=True):
                    self.digits[digit].append(mark)

    def ink(self, text: str, rng: np.random.Generator) -> np.ndarray:
        """One line. Its digits are HEIGHT high, with DESCENT to spare above and below."""
        large, _, small = text.partition(SMALL)
        font, gap = pick(FONTS, rng), np.zeros((HEIGHT + 2 * DESCENT, rng.integers(3, 11)), "u1")
        parts, is_cut = [gap[:, :2]], rng.random() < 0.8
        for character in large:
            known = is_cut and self.digits.get(character)
            parts += [pick(known, rng) if known else glyph(character, font), gap]
        if small:
            rest, scale = self.ink(small, rng), rng.uniform(0.5, 0.9)
            rest = cv2.resize(rest, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            below = round(DESCENT * (1 - scale))
            parts += [np.pad(rest, ((len(gap) - len(rest) - below, below), (0, 0))), gap]
        ink = np.hstack([*parts[:-1], gap[:, :2]])
        growth = pick((-2, 1, 1, 1, 2, 3) if is_cut and text[0].isdigit() else (1, 2, 3), rng)
        return (cv2.dilate if growth > 0 else cv2.erode)(ink, np.ones((abs(growth),) * 2, np.uint8))

    def write(
        self,
        face: np.ndarray,
        text: str,
        rng: np.random.Generator,
        y: float,
        height: float,
        widest: float,
        colour: Colour = BLACK,
        x: float = 0.5,
        stretch: float = 1.0,
    ) -> None:
        """A line about `height` of the face high, narrowed if need be."""
        ink = self.ink(text, rng)
        height *= rng.uniform(0.88, 1.1)
        width = height * len(face) / face.shape[1] * ink.shape[1] / HEIGHT * rng.uniform(0.72, 1.15)
        size = min(width * stretch, widest * rng.uniform(0.9, 1.04)), height * len(ink) / HEIGHT
        faces.stamp(face, ink, colour, (rng.normal(x, 0.008), rng.normal(y, 0.008)), size)


@cache
def glyph(character: str, font: str) -> np.ndarray:
    typeface = _typeface(font if character.isalnum() else FONTS[0])
    line = Image.new("L", (3 * HEIGHT, HEIGHT + 2 * DESCENT))
    ImageDraw.Draw(line).text((HEIGHT // 2, HEIGHT + DESCENT), character, 255, typeface, "ls")
    left, _, width, _ = cv2.boundingRect(np.asarray(line))
    return np.asarray(line)[:, left : left + (width or HEIGHT // 6)]


@cache
def _typeface(font: str) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    size = round(HEIGHT / 0.72)
    if not font:
        return ImageFont.load_default(size)
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", font), size)


def _tall_marks(drawing: np.ndarray) -> list[np.ndarray]:
    red = drawing[..., 2]
    rows, columns = red.shape
    ground = np.median(red[rows // 5 : -(rows // 5), columns // 8 : -(columns // 8)])
    contrast = np.abs(red - ground) * (drawing[..., 3] > 250)
    ink = np.clip(2 * contrast - 100, 0, 255).astype(np.uint8)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((ink > 127).astype(np.uint8))
    marks = []
    for label in np.argsort(boxes[:, 0]):
        left, top, width, height, _ = boxes[label]
        if label and 0.26 < height / rows < 0.65 and width < height:
            mark = (ink * (labels == label))[top : top + height, left : left + width]
            mark = cv2.resize(mark, (round(width * HEIGHT / height), HEIGHT))
            marks.append(np.pad(mark, ((DESCENT, DESCENT), (0, 0))))
    return marks
