"""What a model learnt, as a table and as a picture."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill

import cv2
import numpy as np
from matplotlib.figure import Figure
from rich import box
from rich.table import Table
from rich.text import Text

from tsdetect.model.finder import Finder
from tsdetect.model.model import Model
from tsdetect.stages import spatial
from tsdetect.stages.vocabulary import Vocabulary

WORDS_SHOWN, LAYOUTS_SHOWN = 6, 3
CELL_PIXELS = 32


def table(model: Model, families: Sequence[str]) -> Table:
    result = Table("Family", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Images", "Sign examples", "Words kept", "Validation image AP"):
        result.add_column(heading, justify="right")
    for family in families:
        lesson = model.lessons[family]
        held = lesson.validation_ap
        score = "-" if held is None else f"{100 * held:.1f} ({lesson.validation_images} images)"
        result.add_row(Text(family), *map(str, (lesson.images, lesson.signs, lesson.words)), score)
    return result


def draw(model: Model, families: Sequence[str], path: Path) -> None:
    """A row a family: its averaged sign, its strongest words, and layouts between its words."""
    columns = 1 + WORDS_SHOWN + LAYOUTS_SHOWN
    figure = Figure((1.15 * columns, 1.3 * len(families) + 0.5), dpi=100, layout="constrained")
    figure.suptitle(
        "Averaged sign  |  strongest words  |  where a second word counts for (red) or against "
        "(blue) the first",
        fontsize=10,
    )
    for family, row in zip(
        families, figure.subplots(len(families), columns, squeeze=False), strict=True
    ):
        finder = next(finder for finder in model.finders if family in finder.families)
        appearance = finder.appearance
        strength = np.linalg.norm(appearance.weights[finder.families.index(family)], axis=1)
        words = np.argsort(-strength)[: np.count_nonzero(strength)]
        for axes in row:
            axes.set_axis_off()
        row[0].set_title(fill(family, 12), fontsize=9, fontweight="bold", parse_math=False)
        if (average := model.lessons[family].average) is not None:
            row[0].imshow(average[..., ::-1], interpolation="bicubic")
        for axes, word in zip(row[1:], words[:WORDS_SHOWN], strict=False):
            axes.imshow(_glyph(appearance.vocabulary, appearance.selected[word]))
            axes.set_title(f"word {word}", fontsize=8)
        for axes, (pair, heat) in zip(
            row[1 + WORDS_SHOWN :], _layouts(finder, words), strict=False
        ):
            axes.imshow(heat, cmap="RdBu_r", vmin=-np.abs(heat).max(), vmax=np.abs(heat).max())
            axes.plot(*[(spatial.TABLE_SIDE - 1) / 2] * 2, "k+")
            axes.set_title(pair, fontsize=8)
    figure.savefig(path, format="png")


def _layouts(finder: Finder, words: np.ndarray) -> list[tuple[str, np.ndarray]]:
    weights = finder.verifiers.fisher.weights[np.ix_(words, words)]
    sizes = np.linalg.norm(weights, axis=2) * (1 - np.eye(len(words)))
    best = np.argsort(-sizes, axis=None)[: min(np.count_nonzero(sizes), LAYOUTS_SHOWN)]
    table = spatial.displacement_table("fisher").reshape(spatial.TABLE_SIDE, spatial.TABLE_SIDE, -1)
    pairs = [divmod(index, len(words)) for index in best]
    return [(f"{words[j]} around {words[i]}", table @ weights[i, j]) for i, j in pairs]


def _glyph(vocabulary: Vocabulary, word: int) -> np.ndarray:
    """A word's mean descriptor as RGB: each cell's colour, and a stroke along each edge in it."""
    descriptor = vocabulary.centre + vocabulary.basis @ vocabulary.means[word]
    red, blue = descriptor[128:].reshape(2, 4, 4) if len(descriptor) > 128 else np.zeros((2, 4, 4))
    colours = 190 + 420 * np.stack([red / 2 - blue / 3, -red / 2 - blue / 3, 2 * blue / 3], axis=2)
    picture = cv2.resize(colours.clip(0, 255).astype(np.uint8), (4 * CELL_PIXELS, 4 * CELL_PIXELS))
    edges = (descriptor[:128].clip(0) ** 2).reshape(4, 4, 2, 4).sum(axis=2)
    edges -= edges.min(axis=2, keepdims=True)  # What all directions share is only texture.
    for (y, x, direction), share in np.ndenumerate(edges / max(edges.max(), 1e-9)):
        angle = direction * np.pi / 4
        reach = 0.5 * CELL_PIXELS * np.sqrt(share) * np.array([-np.sin(angle), np.cos(angle)])
        centre = (np.array([x, y]) + 0.5) * CELL_PIXELS
        if share > 0.15:
            ends = [tuple(np.round(centre + way * reach).astype(int).tolist()) for way in (-1, 1)]
            cv2.line(picture, ends[0], ends[1], (30, 30, 30), 1 + int(share > 0.5), cv2.LINE_AA)
    return picture
