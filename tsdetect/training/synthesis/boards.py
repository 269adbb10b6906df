"""Draw the lettered signs that a pictogram set lacks, and the things that are taken for them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

type Colour = tuple[int, int, int]  # Blue first.

WHITE, BLACK, RED = (245, 245, 245), (25, 25, 25), (35, 30, 200)
YELLOW, ORANGE, LIME = (20, 200, 250), (20, 125, 250), (50, 240, 205)
GREEN, BLUE, BROWN = (70, 115, 10), (165, 75, 15), (35, 60, 105)
LINE = 40  # Pixels that a line of lettering takes.
ALPHABETS = ("aabcdeeefghiiklmnnooprrssttuvwz", "аабвгдеезиийклмнноопррссттуцчшя")
DIRECTION_COLOURS = (
    *((YELLOW, BLACK), (YELLOW, BLACK), (WHITE, BLACK), (ORANGE, BLACK)),
    *((GREEN, WHITE), (GREEN, WHITE), (BLUE, WHITE), (BLUE, WHITE), (BROWN, WHITE)),
)


def pick[T](options: Sequence[T], rng: np.random.Generator) -> T:
    return options[int(rng.integers(len(options)))]


def direction_board(rng: np.random.Generator) -> np.ndarray:
    """A street name, a finger post, or a board of several places."""
    ground, ink = pick(DIRECTION_COLOURS, rng)
    forms = ("{}", "{}", "← {}", "{} →", "↑ {}", "{} ↗", f"{{}} {rng.integers(1, 99)}")
    lines = [pick(forms, rng).format(_word(rng)) for _ in range(pick((1, 1, 1, 2, 2, 3, 4), rng))]
    if len(lines) > 2 and rng.random() < 0.5:
        lines.append(pick(("↓     ↓", "↑", "↰  ↱", "↗"), rng))
    pointed = len(lines) < 3 and rng.random() < 0.3
    return _board(lines, ground, ink, rng.uniform(3.5, 6) / len(lines) ** 0.9, rng, pointed)


def plate(rng: np.random.Generator) -> np.ndarray:
    hours = f"{rng.integers(5, 12)} - {rng.integers(13, 23)} h"
    distance = f"{50 * rng.integers(1, 17)} m"
    forms = (distance, f"↑ {distance} ↑", hours, _word(rng), _word(rng), "⟷", "⟶", "⟵")
    lines = [pick(forms, rng) for _ in range(pick((1, 1, 2, 2, 3), rng))]
    ground, ink = pick((*5 * [(WHITE, BLACK)], (YELLOW, BLACK), (BLUE, WHITE)), rng)
    return _board(lines, ground, ink, rng.uniform(2, 3.2) / len(lines) ** 0.55, rng)


def written_rule(rng: np.random.Generator) -> np.ndarray:
    """An upright American rectangle: a speed limit, or a few words."""
    if rng.random() < 0.5:
        lines = ["SPEED", "LIMIT", str(5 * rng.integers(2, 16))]
        return _board(lines, WHITE, BLACK, rng.uniform(0.75, 0.85), rng, last_line=2.2)
    lines = [_word(rng).upper() for _ in range(rng.integers(3, 6))]
    ground, ink = pick(((WHITE, BLACK), (WHITE, RED), (WHITE, GREEN), (RED, WHITE)), rng)
    return _board(lines, ground, ink, rng.uniform(0.6, 1), rng)


def lit_limit(rng: np.random.Generator) -> np.ndarray:
    """A red ring and white digits of light, on black."""
    drawing = np.zeros((128, 128, 4), np.uint8)
    cv2.circle(drawing, (64, 64), 64, (*BLACK, 255), cv2.FILLED)
    glow = int(rng.integers(30, 120))
    cv2.circle(drawing, (64, 64), 57, (glow, glow, 255, 255), int(rng.integers(6, 13)))
    digits = cv2.resize(_lettering(str(10 * rng.integers(3, 13)), pick(_fonts(), rng)), (72, 60))
    drawing[34:94, 28:100, :3] = np.maximum(digits[..., None], BLACK)
    return drawing


def backing(rng: np.random.Generator, dark: bool) -> np.ndarray:
    """A plain board that a sign is printed on."""
    ground = BLACK if dark else pick((LIME, YELLOW, WHITE, WHITE), rng)
    return np.full((64, 64, 4), (*ground, 255), np.uint8)


def back_of(drawing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bare metal of the same outline, with its post and rails."""
    back, (height, width) = drawing.copy(), drawing.shape[:2]
    grey = rng.uniform(50, 190)
    back[..., :3] = grey
    for y in (height // 3, 2 * height // 3)[: rng.integers(3)]:
        back[y : y + 4, :, :3] = grey * 0.7
    back[:, width // 2 - 4 : width // 2 + 4, :3] = grey * rng.uniform(0.5, 1.3)
    return back


def number_plate(rng: np.random.Generator) -> np.ndarray:
    text = f"{_word(rng)[:2]} {_word(rng)[:2]} {rng.integers(100, 9999)}".upper()
    drawing = _board([text], pick((WHITE, WHITE, YELLOW), rng), BLACK, 4.6, rng)
    drawing[:, : drawing.shape[1] // 11, :3] = BLUE
    return drawing


def advert(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Words in any colours, beside a part of `photo`."""
    ground, ink = (tuple(rng.integers(0, 256, 3).tolist()) for _ in range(2))
    words = _board([_word(rng) for _ in range(rng.integers(2, 4))], ground, ink, 1.3, rng)
    side = len(words)
    y, x = (rng.integers(length - 96) for length in photo.shape[:2])
    picture = cv2.cvtColor(photo[y : y + 96, x : x + 96], cv2.COLOR_RGB2BGRA)
    return np.concatenate([words, cv2.resize(picture, (side, side))][:: pick((1, -1), rng)], 1)


def _word(rng: np.random.Generator) -> str:
    letters = ALPHABETS[rng.random() < 0.15]
    word = "".join(pick(letters, rng) for _ in range(rng.integers(4, 11)))
    return word.upper() if rng.random() < 0.3 else word.title()


@cache
def _fonts() -> list[ImageFont.FreeTypeFont]:
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    return [ImageFont.truetype(folder / f"DejaVuSans{cut}.ttf", 30) for cut in ("", "-Bold")]


def _lettering(text: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    line = Image.new("L", (int(font.getlength(text)) + 2, LINE))
    ImageDraw.Draw(line).text((1, LINE / 2), text, 255, font, "lm")
    return np.asarray(line)


def _board(
    lines: Sequence[str],
    ground: Colour,
    ink: Colour,
    aspect: float,
    rng: np.random.Generator,
    pointed: bool = False,
    last_line: float = 1.0,
) -> np.ndarray:
    """A BGRA board `aspect` times as wide as high. The last line is `last_line` times as tall."""
    font, zooms = pick(_fonts(), rng), [*(len(lines) - 1) * [1.0], last_line]
    rows = [
        cv2.resize(_lettering(line, font), None, fx=zoom, fy=zoom)
        for line, zoom in zip(lines, zooms, strict=True)
    ]
    margin, widest = int(rng.integers(6, 20)), max(row.shape[1] for row in rows)
    across, lead = widest + 2 * margin + 8, pick((0, 0.5, 0.5), rng)
    lefts = [margin + 4 + int(lead * (widest - row.shape[1])) for row in rows]
    rows = [
        np.pad(row, ((0, 0), (left, across - left - row.shape[1])))
        for row, left in zip(rows, lefts, strict=True)
    ]
    height = round(110 / aspect**0.5)
    width = round(height * aspect)
    text = np.pad(np.vstack(rows), ((margin // 2, margin // 2), (0, 0)))
    cover = cv2.resize(text, (width, height), interpolation=cv2.INTER_AREA)
    tip = height // 2 * pointed
    corners = [(0, 0), (width - 1, 0), (width - 1 + tip, height // 2), (width - 1, height - 1)]
    outline = np.array([*corners, (0, height - 1)])
    cover = np.pad(cover, ((0, 0), (0, tip)))
    cv2.polylines(cover, [outline], True, 255, int(rng.integers(1, 7)))
    if pointed and rng.random() < 0.5:
        outline[:, 0], cover = width + tip - 1 - outline[:, 0], cover[:, ::-1]
    alpha = cv2.fillConvexPoly(np.zeros(cover.shape, np.uint8), outline, 255)
    colours = np.add(ground, cover[..., None] / 255 * np.subtract(ink, ground))
    return np.dstack([colours.astype(np.uint8), alpha])
