"""Vary a drawing of a sign as countries and makers do."""

import math

import cv2
import numpy as np

from tsdetect.stages.kernel import kernel

DEPTH_BANDS = 30


def restyle(pictogram: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same sign as another country might draw it.

    The symbol's size, proportions and stroke change, and a red-bordered sign may swap its white
    ground for yellow or the reverse. The outline stays.
    """
    height, width = pictogram.shape[:2]
    depth = depths(pictogram)
    colours = np.ascontiguousarray(pictogram[..., :3])
    border = border_depth(colours, depth)
    colours = _swap_ground(colours, depth, rng)
    _change_inks(colours.reshape(-1, 3), rng.uniform((-0.08, -0.1, 0, -0.1), (0.35, 0.4, 0.2, 0.6)))

    # Drawings fill their plate more than real signs do.
    zoom = rng.uniform(0.7, 1.1) * np.exp(rng.normal(0, 0.075, 2))
    wobble = width * (rng.normal(0, rng.uniform(0, 0.018), (6, 6, 2)) + rng.normal(0, 0.015, 2))
    places = cv2.resize(wobble.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    new_border = min(border * rng.uniform(0.8, 1.35), max(border, 0.42))
    _rearrange(places, depth, centroid(pictogram), border, new_border, zoom)
    colours = cv2.remap(
        colours, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )

    return np.dstack([_change_stroke(colours, rng.normal(0, 0.007 * width)), pictogram[..., 3]])


def depths(pictogram: np.ndarray) -> np.ndarray:
    """How far in each pixel lies: 0 at the outline, and 1 in the middle."""
    solid = np.pad(pictogram[..., 3] > 127, 1).astype(np.uint8)
    depth = cv2.distanceTransform(solid, cv2.DIST_L2, 5)[1:-1, 1:-1]
    return depth / depth.max()


def _change_stroke(colours: np.ndarray, growth: float) -> np.ndarray:
    """Dark shapes grow by about `growth` pixels. A thinned line fades rather than vanishes."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
    steps = max(math.ceil(abs(growth) / 0.7), 1)
    share = abs(growth) / steps
    for _ in range(steps):
        changed = (cv2.erode if growth > 0 else cv2.dilate)(colours, disc)
        colours = cv2.addWeighted(changed, share, colours, 1 - share, 0)
    return colours


def border_depth(colours: np.ndarray, depth: np.ndarray) -> float:
    """How far in the border reaches."""
    colours, depth = colours[::2, ::2], depth[::2, ::2]
    ground = np.median(colours[(depth > 0.33) & (depth < 0.55)], axis=0)
    differs = cv2.inRange(colours, ground - 70, ground + 70) == 0
    bands = (depth * DEPTH_BANDS).astype(int).ravel()
    in_border = np.bincount(bands, differs.ravel()) > 0.65 * np.bincount(bands)
    return (np.flatnonzero(in_border[: DEPTH_BANDS // 2]).max(initial=0) + 1) / DEPTH_BANDS


@kernel
def _rearrange(
    places: np.ndarray,
    depth: np.ndarray,
    centre: tuple[float, float],
    border: float,
    new_border: float,
    zoom: np.ndarray,
) -> None:
    """Turn the wobble in `places` into where each pixel comes from.

    The border is stretched to its new width. The symbol is zoomed, and where that would bring in
    the border again, the edge of the ground repeats instead.
    """
    height, width = depth.shape
    for y in range(height):
        for x in range(width):
            u, v = x - centre[0], y - centre[1]
            if depth[y, x] < new_border:
                stretch = (1 - depth[y, x] * border / new_border) / (1 - depth[y, x])
            else:
                u, v = u / zoom[0] + places[y, x, 0], v / zoom[1] + places[y, x, 1]
                # Measured half way out, because the place itself may lie beyond the outline.
                row = min(max(round(centre[1] + v / 2), 0), height - 1)
                column = min(max(round(centre[0] + u / 2), 0), width - 1)
                stretch = min((0.91 - border) / (2 * (1 - depth[row, column]) + 1e-6), 1.0)
            places[y, x, 0], places[y, x, 1] = centre[0] + u * stretch, centre[1] + v * stretch


@kernel
def _change_inks(pixels: np.ndarray, amounts: np.ndarray) -> None:
    """In place: blue towards violet, blue brighter, yellow towards orange, grey darker."""
    for i in range(len(pixels)):
        blue, green, red = float(pixels[i, 0]), float(pixels[i, 1]), float(pixels[i, 2])
        blueness, yellowness = max(blue - red, 0.0), max(min(green, red) - blue, 0.0)
        light = 1.0
        if max(blue, green, red) - min(blue, green, red) < 30:
            light -= amounts[3] * min((255 - green) / 100, 1.0)
        green -= amounts[0] * blueness + amounts[2] * yellowness
        blue += amounts[1] * blueness
        for c, value in enumerate((blue, green, red)):
            pixels[i, c] = min(max(value * light + 0.5, 0.0), 255.0)


def _swap_ground(colours: np.ndarray, depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    some, depth = colours[::3, ::3], depth[::3, ::3]
    border, inside = some[(depth > 0.05) & (depth < 0.2)], some[depth > 0.3].astype(int)
    ground = inside[(inside[:, 1] > 140) & (inside[:, 2] > 200)]
    if not len(border) or len(ground) < 0.33 * len(inside):
        return colours
    _, border_green, border_red = np.median(border, axis=0)
    if border_red < border_green + 80:
        return colours
    blue, green, _ = np.median(ground, axis=0)
    if blue < 120 and rng.random() < 0.7:
        colours = colours.copy()
        colours[..., :2] = np.minimum(colours[..., 1] * (255 / green), colours[..., 2])[..., None]
    elif blue >= 120 and rng.random() < 0.15:
        colours = (colours * (rng.uniform(0, 0.25), rng.uniform(0.68, 0.9), 1)).astype(np.uint8)
    return colours


def centroid(pictogram: np.ndarray) -> tuple[float, float]:
    moments = cv2.moments(np.ascontiguousarray(pictogram[..., 3]))
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
