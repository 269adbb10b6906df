"""Blank signs of the usual shapes, and the strokes, symbols and tape that go on them.

A face is a BGRA picture. Places on it are shares of its width and height.
"""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from tsdetect.training.synthesis.boards import BLACK, ORANGE, RED, WHITE, YELLOW, Colour, pick

SIZE = 96
CORNERS = {"triangle": 3, "diamond": 4, "disc": 24}
SHIFT = 4  # Bits of a coordinate that OpenCV takes for a fraction of a pixel.

type Shape = str | float  # A key of CORNERS, or a rectangle's width over its height.
type Band = tuple[Colour, float]  # Its colour, and the depth where it ends: the middle is at 1.


def blank(shape: Shape, ground: Colour, *bands: Band) -> np.ndarray:
    """`bands` run from the outline inwards."""
    depth, alpha = _depths(shape if isinstance(shape, str) else round(shape * 20) / 20)
    table = np.full((256, 1, 3), ground, np.float32)
    for colour, end in reversed(bands):
        table += (colour - table) * np.clip((end - _LEVELS) / 0.025 + 0.5, 0, 1)
    return cv2.merge([cv2.applyColorMap(depth, table.astype(np.uint8)), alpha])


def ring(rng: np.random.Generator) -> np.ndarray:
    ground = YELLOW if rng.random() < 0.1 else WHITE
    return blank("disc", ground, (RED, rng.uniform(0.14, 0.27)))


def triangle(rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """A warning triangle of Europe or Asia, and the depth of its border."""
    ground, border = pick(((WHITE, RED), (WHITE, RED), (YELLOW, RED), (YELLOW, BLACK)), rng)
    depth = rng.uniform(0.25, 0.4) if ground == WHITE else rng.uniform(0.16, 0.33)
    rim = (ground, rng.uniform(0, 0.06) * (border == BLACK))
    return blank("triangle", ground, rim, (border, depth)), depth


def lined(shape: Shape, ground: Colour, ink: Colour, rng: np.random.Generator) -> np.ndarray:
    """With a thin line just inside its outline."""
    rim = rng.uniform(0, 0.05)
    return blank(shape, ground, (ground, rim), (ink, rim + rng.uniform(0.02, 0.06)))


def stamp(
    face: np.ndarray,
    ink: np.ndarray,
    colour: Colour | np.ndarray,
    centre: tuple[float, float],
    size: tuple[float, float],
) -> None:
    """Paint where `ink` is, at this width and height. `colour` may be a picture like `ink`."""
    height, width = face.shape[:2]
    columns, rows = (min(max(round(size[i] * n), 1), n) for i, n in enumerate((width, height)))
    left = min(max(round(centre[0] * width - columns / 2), 0), width - columns)
    top = min(max(round(centre[1] * height - rows / 2), 0), height - rows)
    if isinstance(colour, np.ndarray):
        colour = cv2.resize(colour, (columns, rows))
    if ink.shape[0] > 2 * rows:
        ink = cv2.blur(ink, (2, 2))
    cover = cv2.resize(ink, (columns, rows))[..., None] * np.float32(1 / 255)
    area = face[top : top + rows, left : left + columns, :3]
    area[:] = area + (np.asarray(colour, np.float32) - area) * cover


def fill(face: np.ndarray, corners: Sequence[Sequence[float]] | np.ndarray, colour: Colour) -> None:
    points = (np.multiply(corners, face.shape[1::-1]) - 0.5) * 2**SHIFT
    cv2.fillPoly(face, [points.astype(np.int32)], (*colour, 255), cv2.LINE_AA, SHIFT)


def box(face: np.ndarray, centre: Sequence[float], size: Sequence[float], colour: Colour) -> None:
    fill(face, centre + np.multiply(((-1, -1), (1, -1), (1, 1), (-1, 1)), size) / 2, colour)


def bar(
    face: np.ndarray,
    degrees: float,
    width: float,
    colour: Colour,
    offset: float = 0.0,
    length: float = 0.96,
) -> None:
    """A stripe across the face, `offset` from its middle. At 45 degrees it falls to the right."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    along = np.array([-1, 1, 1, -1]) * length / 2
    across = np.array([-1, -1, 1, 1]) * max(width - 1 / SIZE, 0) / 2 + offset  # Edges add a pixel.
    fill(face, 0.5 + np.stack([along * cos - across * sin, along * sin + across * cos], 1), colour)


def strike_out(face: np.ndarray, rng: np.random.Generator, length: float = 0.92) -> None:
    """The black band, or the thin lines, that end a restriction."""
    lines, span = pick((1, 1, 3, 4, 5, 5, 5), rng), rng.uniform(0.14, 0.24)
    degrees, width = rng.uniform(-62, -42), span / lines * rng.uniform(0.35, 0.65)
    for line in range(lines):
        bar(face, degrees, width, BLACK, span * ((line + 0.5) / lines - 0.5), length)


def taped(face: np.ndarray, rng: np.random.Generator, any_way: bool) -> np.ndarray:
    """Crossed out with tape. With `any_way`, a single strip may do: on most signs, one stripe or a
    red cross would make another sign."""
    face = face.copy()
    red = (RED, RED, (25, 25, 230)) if any_way else ()
    colour = pick((BLACK, BLACK, BLACK, ORANGE, ORANGE, YELLOW, WHITE, (130, 130, 130), *red), rng)
    width, length, degrees = rng.uniform(0.05, 0.17), rng.uniform(0.85, 1.4), rng.uniform(33, 60)
    strips = [degrees, rng.normal(-degrees, 5)]
    if any_way and colour in (BLACK, ORANGE) and rng.random() < 0.3:
        strips, width = [rng.normal(pick((*strips, 0), rng), 4)], width + 0.03
    for angle in strips:
        offset = rng.normal(0, 0.025)
        if colour == ORANGE and int(degrees) % 3 == 0:  # Some orange tape has black edges.
            bar(face, angle, 1.5 * width, BLACK, offset, length)
        bar(face, angle, width, colour, offset, length)
    return face


def normals(shape: str) -> np.ndarray:
    """The outward direction of each side."""
    angles = (np.arange(CORNERS[shape]) + 0.5) * math.tau / CORNERS[shape]
    return np.stack([np.sin(angles), -np.cos(angles)], axis=1)


@cache
def inscribed(shape: str) -> tuple[np.ndarray, np.ndarray]:
    """The centre of the largest circle within a blank, and its radius across and down."""
    depth = _depths(shape)[0]
    y, x = np.argwhere(depth >= depth.max() - 2).mean(axis=0) + 0.5
    radius = {"triangle": len(depth) - y, "diamond": 0.375 * SIZE, "disc": SIZE / 2}[shape]
    return np.divide((x, y), depth.shape[::-1]), np.divide(radius, depth.shape[::-1])


_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None, None]


@cache
def _depths(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """How far in each pixel lies, up to 255, and the alpha."""
    side = 4 * SIZE
    if shape == "disc":
        solid = cv2.circle(np.zeros((side, side), np.uint8), (side // 2,) * 2, side // 2, 1, -1)
    elif isinstance(shape, str):
        corners = [(1, 0), (2, 1.732), (0, 1.732)]
        corners = corners if shape == "triangle" else [(1, 0), (2, 1), (1, 2), (0, 1)]
        solid = np.zeros((side, side), np.uint8)
        cv2.fillConvexPoly(solid, (np.array(corners) * (side // 2 - 1)).astype(np.int32), 1)
    else:
        solid = np.ones((round(side / max(shape, 1)), round(side * min(shape, 1))), np.uint8)
    solid = cv2.morphologyEx(  # Rounds the corners.
        np.pad(solid, 1), cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (29, 29))
    )
    left, top, width, height = cv2.boundingRect(solid)
    depth = cv2.distanceTransform(solid, cv2.DIST_L2, 0)[top : top + height, left : left + width]
    size = [round(SIZE * length / max(width, height)) for length in (width, height)]
    depth, alpha = (
        cv2.resize(plane.astype(np.uint8), size, interpolation=cv2.INTER_AREA)
        for plane in (255 * depth / depth.max(), 255 * (depth > 0))
    )
    return depth, alpha
