"""Lift the symbol off a drawing, and put it on the sign that another country would use."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from tsdetect.training.synthesis import faces
from tsdetect.training.synthesis.boards import BLACK, BLUE, LIME, ORANGE, RED, WHITE, YELLOW, pick
from tsdetect.training.synthesis.restyling import border_depth, depths

# How far in a symbol begins at the least, where the middle of the sign is at 1.
BORDERS = {"danger": 0.2, "diamond": 0.15, "prohibitory": 0.18, "mandatory": 0.12}
LINES = (
    np.ones((19, 1), "u1"),
    np.ones((1, 19), "u1"),
    *(np.eye(15, dtype="u1")[::way].copy() for way in (1, -1)),
)
SHAPES = {"danger": "triangle", "diamond": "diamond", "prohibitory": "disc", "mandatory": "disc"}


@dataclass(frozen=True)
class Symbol:
    """`colours` are None for a symbol of one ink. It was `struck` through with a red bar."""

    ink: np.ndarray
    colours: np.ndarray | None = None
    struck: bool = False
    _circles: dict[str, tuple[np.ndarray, float]] = field(default_factory=dict)

    def circle(self, shape: str) -> tuple[np.ndarray, float]:
        """The circle inscribed in the smallest sign of this shape that holds it: how far its
        centre is from the symbol's, and its radius."""
        if shape not in self._circles:
            points = np.argwhere(self.ink > 127)[:, ::-1] + 0.5 - np.divide(self.ink.shape[::-1], 2)
            normals = faces.normals(shape)
            reach = (points @ normals.T).max(axis=0)
            centre = np.linalg.lstsq(normals, reach - reach.mean())[0]
            self._circles[shape] = centre, float((reach - normals @ centre).max())
        return self._circles[shape]


def lift(drawing: np.ndarray, family: str) -> Symbol | None:
    """None if the drawing is not simply a symbol on its family's ground."""
    colours, depth = np.ascontiguousarray(drawing[..., :3]), depths(drawing)
    blue, green, red = colours.astype(int).transpose(2, 0, 1)
    is_red = (red > green + 70) & (red > blue + 70) & (green < 110)
    border = border_depth(colours, depth) if family in ("danger", "prohibitory") else 0
    inside = depth > max(border + 0.04, BORDERS[family])
    is_ground = inside & (blue > red + 50 if family == "mandatory" else (red > 190) & ~is_red)
    if is_ground.sum() < 0.3 * inside.sum():
        return None
    contrast = np.abs(colours - np.median(colours[is_ground], axis=0)).max(axis=2)
    ink = (np.clip(2 * contrast - 100, 0, 255) * inside).astype(np.uint8)
    reds = (is_red & inside).sum() / inside.sum()
    struck = bool(family == "prohibitory" and reds > 0.06)
    if family == "prohibitory":
        hidden = cv2.dilate((is_red | ~inside).astype(np.uint8), np.ones((3, 3)))
        ink = ink * (1 - hidden)
        if struck:  # What runs into the bar from both sides goes on under it.
            joined = np.max(
                [cv2.morphologyEx(ink, cv2.MORPH_CLOSE, line) for line in LINES], axis=0
            )
            ink = np.where(hidden, joined, ink)
    left, top, width, height = cv2.boundingRect((ink > 127).astype(np.uint8))
    if max(width, height) < 12 or (family == "mandatory" and reds > 0.03):
        return None
    part = np.s_[top : top + height, left : left + width]
    brightest = colours.max(axis=2)[ink > 250]
    is_plain = family == "mandatory" or struck or (brightest > 130).sum() < 0.1 * len(brightest)
    return Symbol(ink[part], None if is_plain else colours[part].copy(), struck)


def mount(symbol: Symbol, family: str, struck: float, rng: np.random.Generator) -> np.ndarray:
    """A sign of this family with the symbol on it; `struck` is the chance of a red bar."""
    if family == "danger":
        face, border = faces.triangle(rng)
    elif family == "diamond":
        ground = pick((YELLOW, YELLOW, YELLOW, (20, 175, 250), ORANGE, LIME), rng)
        face, border = faces.lined("diamond", ground, BLACK, rng), 0.12
    elif family == "prohibitory":
        face, border = faces.ring(rng), 0.22
    else:
        face, border = faces.blank("disc", BLUE, (WHITE, rng.uniform(-0.03, 0.07))), 0.08
    (centre, radius), (offset, reach) = (
        faces.inscribed(SHAPES[family]),
        symbol.circle(SHAPES[family]),
    )
    zoom = (
        radius * (1 - border) / reach * rng.uniform(0.8, 1.05) * np.exp(rng.normal(-0.02, 0.05, 2))
    )
    place = centre - offset * zoom + rng.normal(0, 0.01, 2)
    bar = pick((45, 45, 45, -45), rng) + rng.normal(0, 3), rng.uniform(0.06, 0.11), RED
    is_struck, on_top = rng.random(2) < (struck, 0.65)
    if is_struck and not on_top:
        faces.bar(face, *bar)
    ink = symbol.ink
    colour = WHITE if family == "mandatory" else BLACK if symbol.colours is None else symbol.colours
    faces.stamp(face, ink, colour, tuple(place), tuple(zoom * ink.shape[::-1]))
    if is_struck and on_top:
        faces.bar(face, *bar)
    return face
