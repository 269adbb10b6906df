"""The closing tables of a run: signs found, and time per stage."""

from collections import Counter
from collections.abc import Sequence

from rich import box
from rich.table import Table

from tsdetect.runs.folders import Record
from tsdetect.survey.rows import Row

MOST_ROWS = 25


def signs_table(rows: Sequence[Row], one_video: bool) -> Table:
    """A line for each sign of a short drive, and otherwise for each kind of sign."""
    if one_video and len(rows) <= MOST_ROWS:
        table = _table("Id", "Sign", "Family", "Score", "Best seen")
        for row in rows:
            minutes, seconds = divmod(round(row.sign.best_time or 0.0, 1), 60)
            when = f"{minutes:.0f}:{seconds:04.1f}"
            table.add_row(
                str(row.id), row.sign.label, row.sign.family, f"{row.sign.score:.2f}", when
            )
        return table
    table = _table("Sign", "Family", "Count")
    kinds = Counter((row.sign.label, row.sign.family) for row in rows).most_common()
    for (label, family), count in kinds[:MOST_ROWS]:
        table.add_row(label, family, str(count))
    if rest := kinds[MOST_ROWS:]:
        table.add_row(f"{len(rest)} other kinds", "", str(sum(count for _, count in rest)))
    return table


def stages_table(records: Sequence[Record]) -> Table:
    frames = sum(record.frames for record in records)
    stage_ms: dict[str, float] = {}
    for record in records:
        for stage, ms in record.stage_ms.items():
            stage_ms[stage] = stage_ms.get(stage, 0.0) + ms
    total = sum(stage_ms.values())
    table = _table("Stage", "ms a frame", "Share")
    for stage, ms in (stage_ms | {"total": total}).items():
        style = "bold" if stage == "total" else None
        table.add_row(stage, f"{ms / frames:.2f}", f"{ms / total:.0%}", style=style)
    return table


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(
            header, justify="left" if header in ("Sign", "Family", "Stage") else "right"
        )
    return table
