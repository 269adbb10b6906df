"""What a model learnt, as a table and as a picture."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from rich import box
from rich.table import Table
from rich.text import Text

from tsdetect.model.explanation import LAYOUTS_SHOWN, WORDS_SHOWN
from tsdetect.model.model import Model


def table(model: Model, families: Sequence[str]) -> Table:
    result = Table("Family", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Images", "Sign examples", "Words kept", "Validation image AP"):
        result.add_column(heading, justify="right")
    for family in families:
        stats = model.stats[family]
        held = stats.validation_ap
        score = "-" if held is None else f"{100 * held:.1f} ({stats.validation_images} images)"
        result.add_row(Text(family), *map(str, (stats.images, stats.signs, stats.words)), score)
    return result


def draw(model: Model, families: Sequence[str], path: Path) -> None:
    """A row a family: its averaged sign, its strongest words, and layouts between its words."""
    columns = 1 + WORDS_SHOWN + LAYOUTS_SHOWN
    figure = Figure((1.15 * columns, height := 1.4 * len(families) + 0.45), dpi=100)
    # Fixed margins and titles, as finding them takes longer than drawing.
    figure.subplots_adjust(0.01, 0.05 / height, 0.99, 1 - 0.8 / height, wspace=0.1, hspace=0.38)
    figure.suptitle(
        "Averaged sign  |  strongest words  |  where a second word counts for (red) or against "
        "(blue) the first",
        fontsize=10,
        y=1 - 0.08 / height,
    )
    for family, row in zip(
        families, figure.subplots(len(families), columns, squeeze=False), strict=True
    ):
        pipeline = next(p for p in model.pipelines if family in p.families)
        _, words, layouts = pipeline.explain(family)
        for axes in row:
            axes.set_axis_off()
        row[0].set_title(fill(family, 12), y=1, fontsize=9, fontweight="bold", parse_math=False)
        if (average := model.stats[family].average) is not None:
            row[0].imshow(average[..., ::-1], interpolation="bicubic")
        for axes, (word, picture) in zip(row[1:], words.items(), strict=False):
            axes.imshow(picture)
            axes.set_title(word, y=1, fontsize=8)
        for axes, (pair, heat) in zip(row[1 + WORDS_SHOWN :], layouts.items(), strict=False):
            axes.imshow(heat, cmap="RdBu_r", vmin=-np.abs(heat).max(), vmax=np.abs(heat).max())
            axes.plot(*[(len(heat) - 1) / 2] * 2, "k+")
            axes.set_title(pair, y=1, fontsize=8)
    figure.savefig(path, format="png")
