"""Draw the signs that a pictogram set lacks: any number, and signs that mean nothing."""

import re
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

SIZE = 96
GLYPH_HEIGHT = 48
LETTERS = "ACEFHKLMNPRTUVWXY"
PLATE_FAMILIES = ("prohibitory", "danger", "mandatory")


class Digits:
    """Road-sign typefaces, cut out of the drawings whose names end in their number."""

    def __init__(self, drawings: dict[str, np.ndarray]) -> None:
        self.glyphs: dict[str, list[np.ndarray]] = defaultdict(list)
        for stem, drawing in drawings.items():
            number = re.search(r"--(?:maximum-speed-limit|minimum-speed)-(\d+)--", stem)
            if number and len(glyphs := _tall_marks(drawing)) == len(number[1]):
                for digit, glyph in zip(number[1], glyphs, strict=True):
                    self.glyphs[digit].append(glyph)

    def write(self, text: str, rng: np.random.Generator) -> np.ndarray:
        """The ink of one line, GLYPH_HEIGHT high."""
        gap = np.zeros((GLYPH_HEIGHT, rng.integers(2, 9)), np.uint8)
        parts = []
        for character in text:
            known = self.glyphs.get(character)
            parts += [known[rng.integers(len(known))] if known else _plain_glyph(character), gap]
        return np.hstack(parts[:-1])


def _ink(drawing: np.ndarray) -> np.ndarray:
    """What contrasts with the commonest brightness in the middle of a drawing."""
    red = drawing[..., 2]
    height, width = red.shape
    ground = np.median(red[height // 5 : -(height // 5), width // 5 : -(width // 5)])
    contrast = np.abs(red - ground) * (drawing[..., 3] > 250)
    return np.clip(2 * contrast - 100, 0, 255).astype(np.uint8)


def _tall_marks(drawing: np.ndarray) -> list[np.ndarray]:
    ink = _ink(drawing)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((ink > 127).astype(np.uint8))
    marks = []
    for label in np.argsort(boxes[:, 0]):
        left, top, width, height, _ = boxes[label]
        if label and 0.24 < height / len(ink) < 0.65 and width < height:
            mark = (labels[top : top + height, left : left + width] == label).astype(np.uint8) * 255
            marks.append(cv2.resize(mark, (round(width * GLYPH_HEIGHT / height), GLYPH_HEIGHT)))
    return marks


def _plain_glyph(character: str) -> np.ndarray:
    canvas = np.zeros((128, 128), np.uint8)
    cv2.putText(canvas, character, (16, 96), cv2.FONT_HERSHEY_SIMPLEX, 2.5, 255, 7, cv2.LINE_AA)
    mark = _trim(canvas)
    height = round(GLYPH_HEIGHT * {",": 0.25, "m": 0.5, "t": 0.65}.get(character, 1))
    mark = cv2.resize(mark, (max(height * mark.shape[1] // len(mark), 1), height))
    return np.pad(mark, ((GLYPH_HEIGHT - height, 0), (0, 0)))


def _trim(ink: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect((ink > 127).astype(np.uint8))
    return ink[top : top + height, left : left + width] if width else ink


def speed_limit(digits: Digits, speed: int, rng: np.random.Generator) -> np.ndarray:
    text = str(speed)
    widest = (0.33, 0.6, 0.68)[len(text) - 1]
    width, height = widest * rng.uniform(0.85, 1.03), rng.uniform(0.38, 0.48)
    return _plate("prohibitory", digits.write(text, rng), width, height, rng)


def measure_limit(digits: Digits, kind: str, rng: np.random.Generator) -> np.ndarray:
    """A `weight`, `height` or `width` limit: at a distance, "3,5 t" is easily read as 35."""
    whole = rng.integers(2, 5) if kind != "weight" else rng.choice([2, 3, 5, 7, 8, 10, 12, 20, 30])
    fraction = (
        f",{rng.choice([5, int(rng.integers(10))])}" if whole < 8 and rng.random() < 0.7 else ""
    )
    ink = digits.write(f"{whole}{fraction}{'t' if kind == 'weight' else 'm'}", rng)
    width = min(0.33 * ink.shape[1] / GLYPH_HEIGHT, 0.46 if kind == "width" else 0.58)
    height = rng.uniform(0.28, 0.38) - 0.06 * (kind != "weight")
    sign = _plate("prohibitory", ink, width, height, rng)
    if kind != "weight":
        for side in (-1, 1):
            arrow = side * np.array([[-0.1, 0.35], [0.1, 0.35], [0, 0.23]])
            corners = (arrow if kind == "height" else arrow[:, ::-1]) * SIZE + SIZE / 2
            cv2.fillConvexPoly(sign, corners.astype(np.int32), (0, 0, 0, 255))
    return sign


def nonsense(digits: Digits, sources: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A family's plate with letters, an odd number, or the tilted symbol of one of `sources`."""
    family = PLATE_FAMILIES[rng.choice(3, p=(0.45, 0.4, 0.15))]
    if rng.random() < 0.3 or not sources:
        odd = str(rng.choice(list(LETTERS + "12471247")))
        text = f"{odd}0" if odd in LETTERS and rng.random() < 0.4 else f"{rng.integers(10)}{odd}"
        ink, width, height = digits.write(text, rng), 0.52, 0.4
    else:
        ink = cv2.resize(_ink(sources[int(rng.integers(len(sources)))]), (SIZE, SIZE))
        ink = ink * cv2.circle(
            np.zeros_like(ink), (SIZE // 2, SIZE // 2), SIZE * 3 // 10, 1, cv2.FILLED
        )
        turn = cv2.getRotationMatrix2D((SIZE / 2, SIZE / 2), rng.uniform(50, 310), 1)
        ink = _trim(cv2.warpAffine(ink, turn, (SIZE, SIZE)))
        height, width = np.array(ink.shape) / max(ink.shape) * rng.uniform(0.48, 0.6)
    shrink = 0.68 if family == "danger" else 1
    return _plate(family, ink, width * shrink, height * shrink, rng)


def _plate(
    family: str, ink: np.ndarray, width: float, height: float, rng: np.random.Generator
) -> np.ndarray:
    """A BGRA ring, triangle or blue disc with `ink` on it, sized in shares of the plate."""
    red, white, blue = (30, 20, rng.uniform(190, 240), 255), (255,) * 4, (165, 85, 10, 255)
    side, inner = SIZE * 2, rng.uniform(0.77, 0.84)
    if family == "danger":
        sign = np.zeros((round(side * 0.88), side, 4), np.uint8)
        corners = np.array([[0.5, 0], [1, 0.88], [0, 0.88]]) * side
        middle = corners.mean(axis=0)
        for scale, colour in ((1.06, red), (inner - 0.03, white)):
            cv2.fillConvexPoly(sign, (middle + scale * (corners - middle)).astype(np.int32), colour)
        centre = 0.56
    else:
        sign = np.zeros((side, side, 4), np.uint8)
        discs = [(1.0, blue)] if family == "mandatory" else [(1.0, red), (inner, white)]
        for scale, colour in discs:
            cv2.circle(sign, (SIZE, SIZE), round(SIZE * scale), colour, cv2.FILLED)
        centre = 0.5
    columns, rows = max(round(width * side), 1), max(round(height * side), 1)
    left, top = (side - columns) // 2, round(centre * side - rows / 2)
    area = sign[top : top + rows, left : left + columns, :3]
    area[cv2.resize(ink, (columns, rows)) > 127] = 255 if family == "mandatory" else 0
    return cv2.resize(sign, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
