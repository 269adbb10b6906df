"""An evaluation as a table and as precision-recall curves."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.table import Table
from rich.text import Text

PERCENTAGES = {
    "ap50": "AP50",
    "ap50_interval": "95%\ninterval",
    "auc": "AUC",
    "recall": "Recall",
    "miss_rate": "Miss\nrate",
    "image_ap": "Image\nAP",
}


def tables(figures: Mapping[str, Any]) -> Iterator[Table | str]:
    if figures["families"]:
        yield _table("Family", figures["families"] | {"mean": figures["mean"]}, "mean")
    if figures["any_sign"]:
        yield _table("Any sign from 20 px", figures["any_sign"], "all")
    yield f"Percent. Recall and false alarms are at the threshold {figures['threshold']:g}."


def _table(title: str, rows: Mapping[str, Any], headline: str) -> Table:
    shown = [key for key in PERCENTAGES if key in rows[headline]]
    result = Table(title, box=None, pad_edge=False, padding=(0, 0, 0, 1))
    result.columns[0].overflow = "fold"
    for heading in ("Count", *(PERCENTAGES[key] for key in shown), "False\nalarms"):
        result.add_column(heading, justify="right", no_wrap=True)
    for family, row in rows.items():
        cells = ["-".join(f"{100 * x:.1f}" for x in np.atleast_1d(row[key])) for key in shown]
        counts = [str(row.get(key, "")) for key in ("count", "false_alarms")]
        style = "bold" if family == headline else None
        result.add_row(Text(family), counts[0], *cells, counts[1], style=style)
    return result


def plot(curves: Mapping[str, tuple[np.ndarray, np.ndarray]], path: Path) -> None:
    """Recall and precision, by what the legend calls them."""
    figure = Figure((7, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    for label, (recall, precision) in curves.items():
        axes.step([0, *recall], [1, *precision], where="pre", label=label)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    for text in axes.legend(loc="lower left").get_texts():
        text.set_parse_math(False)
    figure.savefig(path, format="png")
