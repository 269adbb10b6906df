"""Put a drawing of a sign into a real picture, so that it looks photographed."""

import math

import cv2
import numpy as np

from tsdetect.results import Box
from tsdetect.stages.kernel import kernel
from tsdetect.training.synthesis.restyling import centroid

TAPS = 2


def paste(
    background: np.ndarray,
    pictogram: np.ndarray,
    centre: tuple[float, float],
    size: float,
    rng: np.random.Generator,
    softness: float = 0.8,
    mounted: bool = True,
) -> Box:
    """Draw the sign into `background`, about `size` pixels across, and return its tight box.

    The box takes in the sign's white rim, if it got one, and ends at the picture's edge.
    `softness` is the most blur that the sign gets, in pixels. A `mounted` sign may get a pole.
    """
    while max(pictogram.shape[:2]) >= 3 * size and min(pictogram.shape[:2]) >= 4:
        pictogram = cv2.resize(pictogram, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if max(pictogram.shape[:2]) < size:
        zoom = 1.5 * size / max(pictogram.shape[:2])
        pictogram = cv2.resize(pictogram, None, fx=zoom, fy=zoom)
    height, width = background.shape[:2]
    x, y = centre
    left, right = (min(max(round(x + side * size), 0), width) for side in (-0.75, 0.75))
    top, bottom = (min(max(round(y + side * size), 0), height) for side in (-0.75, 0.75))
    if left == right or top == bottom:
        raise ValueError(f"a sign at {centre} is outside a picture of {width}x{height}")
    scene = background[top:bottom, left:right]
    paint, white = _paint(np.array(cv2.mean(scene)[:3]), rng)
    if mounted:
        _mount(background, centre, size, white, rng)

    rim = rng.uniform(1.02, 1.1) if rng.random() < 0.65 else 1.0
    view = _view(pictogram, (x - left, y - top), size / rim, rng)
    middle = np.array(centroid(pictogram)) + 0.5
    box = _draw(scene, np.ascontiguousarray(pictogram), view, middle, rim, paint, _shade(rng))
    # The lens that softened the scene must soften the sign, or sharpness would give it away.
    x0, y0, x1, y1 = (max(round(edge), 0) for edge in box)
    sign = scene[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1]
    sign[:] = cv2.GaussianBlur(sign, (5, 5), rng.uniform(0.3, softness))
    return box[0] + left, box[1] + top, box[2] + left, box[3] + top


def _view(
    pictogram: np.ndarray, centre: tuple[float, float], size: float, rng: np.random.Generator
) -> np.ndarray:
    """The homography from the scene to the drawing, for a sign that is turned and leans."""
    height, width = pictogram.shape[:2]
    turn, lean, skew, near, low = rng.standard_normal(5).clip(-2.5, 2.5).tolist()
    angle, narrow = 0.055 * lean, math.cos(0.35 * turn)
    cos, sin = math.cos(angle), math.sin(angle)
    pose = np.array([[cos * narrow, -sin, 0], [sin + 0.04 * skew, cos, 0], [0, 0, 1]])
    pose[2, :2] = 0.05 * near, 0.03 * low
    unit = max(height, width)
    from_drawing = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, unit]])
    to_scene = np.array([[size, 0, centre[0]], [0, size, centre[1]], [0, 0, 1]])
    return cv2.invert(to_scene @ pose @ from_drawing)[1]


def _paint(scene: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The 3x4 map from the drawing's colours to the scene's, and the colour that white takes."""
    light, backlit, fade, dull = rng.random(4).tolist()
    level = scene.mean() + 10
    tint = ((scene + 10) / level) ** 0.3 * np.exp(rng.normal((0.03, 0, -0.02), 0.035))
    if backlit < 0.08 + 0.25 * (level > 150):
        white = tint * (30 + 70 * light) * (1.12, 1.0, 0.92)
    else:
        white = tint * min(25 + level * 0.75 * 3.6**light, 200 + 130 * light**2)
    # Inks differ and fade; every row still sums to one, so white stays white.
    pale, veil = 0.55 * fade**2, 0.03 + 0.35 * dull**2.5
    mix = rng.normal(0, 0.055, (3, 3))
    mix += (1 - pale) * np.eye(3) + (pale - mix.sum(axis=1, keepdims=True)) / 3
    paint = np.empty((3, 4))
    paint[:, :3], paint[:, 3] = mix * ((1 - veil) / 255), veil
    return paint * white[:, None], white


def _shade(rng: np.random.Generator) -> np.ndarray:
    """Light across the sign: slope in x and y, then a shadow's depth, wave vector and phase."""
    shade = rng.normal(0, (0.15, 0.15, 1, 6, 6, 3))
    shade[2] = rng.uniform(0.15, 0.6) if rng.random() < 0.2 else 0
    return shade


def _mount(
    picture: np.ndarray,
    centre: tuple[float, float],
    size: float,
    white: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """A pole, and sometimes the plate that hangs under a sign."""
    pole, length, grey, above, plate = rng.random(5).tolist()

    def bar(half_width: float, top: float, bottom: float, brightness: float) -> None:
        x, y = centre
        first = round(x - half_width * size), round(y + top * size)
        last = round(x + half_width * size), round(y + bottom * size)
        cv2.rectangle(picture, first, last, (white * brightness).tolist(), cv2.FILLED)

    if pole < 0.7:
        bar(0.02 + 0.06 * pole, -1.5 if above < 0.25 else 0, 1.5 + 2 * length, 0.15 + 0.6 * grey)
    if plate < 0.15:
        bar(0.3 + plate, 0.55, 0.95, 0.9)
        bar(0.2 + plate, 0.7, 0.8, 0.4)


@kernel
def _draw(
    scene: np.ndarray,
    pictogram: np.ndarray,
    view: np.ndarray,
    middle: np.ndarray,
    rim: float,
    paint: np.ndarray,
    shade: np.ndarray,
) -> Box:
    """Blend a few samples a pixel. The rim is the outline grown `rim` times about `middle`."""
    height, width = pictogram.shape[:2]
    left, top, right, bottom = float(scene.shape[1]), float(scene.shape[0]), 0.0, 0.0
    for row in range(scene.shape[0]):
        for column in range(scene.shape[1]):
            blue = green = red = cover = u = v = 0.0
            for tap in range(TAPS * TAPS):
                x, y = column + (tap % TAPS + 0.5) / TAPS, row + (tap // TAPS + 0.5) / TAPS
                scale = 1 / (view[2, 0] * x + view[2, 1] * y + view[2, 2])
                u = (view[0, 0] * x + view[0, 1] * y + view[0, 2]) * scale
                v = (view[1, 0] * x + view[1, 1] * y + view[1, 2]) * scale
                ru, rv = middle[0] + (u - middle[0]) / rim, middle[1] + (v - middle[1]) / rim
                if not (0 <= ru < width and 0 <= rv < height):
                    continue
                if pictogram[int(rv), int(ru), 3] < 128:
                    continue
                cover += 1
                left, right = min(left, x), max(right, x)
                top, bottom = min(top, y), max(bottom, y)
                if 0 <= u < width and 0 <= v < height and pictogram[int(v), int(u), 3] >= 128:
                    blue += pictogram[int(v), int(u), 0]
                    green += pictogram[int(v), int(u), 1]
                    red += pictogram[int(v), int(u), 2]
                else:
                    blue, green, red = blue + 240, green + 240, red + 240
            if not cover:
                continue
            u, v = u / width - 0.5, v / height - 0.5
            light = 1 + shade[0] * u + shade[1] * v
            if shade[2]:
                wave = math.sin(shade[3] * u + shade[4] * v + shade[5])
                light *= 1 - shade[2] * min(max(3 * wave, 0.0), 1.0)
            for c in range(3):
                ink = paint[c, 0] * blue + paint[c, 1] * green + paint[c, 2] * red
                value = (ink + paint[c, 3] * cover) * light
                value += scene[row, column, c] * (TAPS * TAPS - cover)
                scene[row, column, c] = min(max(value / (TAPS * TAPS) + 0.5, 0.0), 255.0)
    half = 0.5 / TAPS
    return min(left, right) - half, min(top, bottom) - half, right + half, bottom + half
