"""The latency report in the terminal."""

from collections.abc import Iterator

import numpy as np
from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from tsdetect.profiling.latency import Comparison, LatencyReport, Spread
from tsdetect.reports.palette import share_bar

FIGURES = ("mean", "p50", "p95", "p99", "max")
TONES = {"better": "green", "worse": "red", "same": "dim"}
SPARK_LEVELS = "▁▂▃▄▅▆▇█"
SPARK_WIDTH = 72


def latency_text(report: LatencyReport) -> RenderableType:
    return Group(*_sections(report))


def _sections(report: LatencyReport) -> Iterator[RenderableType]:
    yield Text(f"{report.source}: {report.frames} frames", "bold")
    if report.settings:
        yield Text(", ".join(f"{name} {value}" for name, value in report.settings.items()), "dim")
    yield _stages(report)
    if paced := report.paced:
        table = _table(f"ms, camera at {paced.camera_fps:.3g} fps", *FIGURES)
        table.add_row("waiting", *_cells(paced.waiting))
        table.add_row("capture to result", *_cells(paced.age), style="bold")
        yield table
    if report.funnel:
        table = _table("funnel", "per frame", "kept")
        for name, count, kept in report.funnel_steps:
            table.add_row(Text(name), f"{count:,.1f}", kept)
        yield table
    yield _timeline(report)
    yield _facts(report)
    if report.comparison:
        yield from _comparison(report.comparison)
    tone = "red" if not report.budget.met else "green" if report.paced else "default"
    yield Text(f"\n{report.verdict}", f"bold {tone}")
    if report.sweep:
        table = _table("sweep, ms to result", "p50", "p99", "dropped", "budget")
        for trial in report.sweep:
            verdict = Text("met", "green") if trial.met else Text("missed", "red")
            ages = f"{trial.age.p50:.2f}", f"{trial.age.p99:.2f}"
            table.add_row(trial.options, *ages, str(trial.dropped), verdict)
        yield table
        yield Text(report.advice, "bold")


def _stages(report: LatencyReport) -> Table:
    table = _table("ms of work", *FIGURES, "share")
    table.add_column()
    for name, stage in report.stages.items():
        cells = *_cells(stage), f"{stage.share:.1%}"
        if name == "total":
            table.add_row(name, *cells, style="bold")
        else:
            table.add_row(Text(name), *cells, share_bar(name, stage.share, 20))
    return table


def _timeline(report: LatencyReport) -> Text:
    heights = np.array([moment.ms for moment in report.timeline])
    peak = heights.max() or 1.0
    line = Text(f"Frame by frame, up to {peak:.1f} ms, the slowest in red\n")
    for stretch in np.array_split(heights, min(len(heights), SPARK_WIDTH)):
        level = SPARK_LEVELS[round(stretch.max() / peak * (len(SPARK_LEVELS) - 1))]
        line.append(level, "red" if stretch.max() >= report.slowest[-1].ms else "blue")
    return line + "\n"


def _facts(report: LatencyReport) -> Table:
    facts = {
        "Slowest frames": ", ".join(
            f"frame {moment.frame} {moment.ms:.1f} ms ({report.cause(moment)[0]})"
            for moment in report.slowest[:3]
        )
    }
    facts["Slowest stage"] = "{}, {:.1f} ms, {:.0%} of the work".format(*report.slowest_stage)
    if report.fps:
        facts["Throughput"] = f"{report.fps:.1f} frames a second"
    if paced := report.paced:
        facts["Rate held"] = f"{paced.held_fps:.1f} of {paced.wanted_fps:.3g} fps"
        facts["Two p99s"] = report.two_p99s
    if report.startup_ms:
        facts["Start-up"] = ", ".join(
            f"{name.replace('_', ' ')} {ms:,.0f} ms" for name, ms in report.startup_ms.items()
        )
    if report.peak_memory_mb:
        facts["Peak memory"] = f"{report.peak_memory_mb:.0f} MB"
    if report.machine:
        facts["Machine"] = str(report.machine)
        facts["Versions"] = ", ".join(map(" ".join, report.machine.versions.items()))
    table = Table.grid(Column(style="dim", no_wrap=True), Column(), padding=(0, 2))
    for name, fact in facts.items():
        table.add_row(name, Text(fact))
    return table


def _comparison(comparison: Comparison) -> Iterator[RenderableType]:
    yield Text(f"\nAgainst {comparison.baseline}", "bold")
    if comparison.differences:
        yield Text(f"Not like for like: {'; '.join(comparison.differences)}", "yellow")
    table = _table("ms, unless named", "before", "now", "change", "")
    for change in comparison.changes:
        figures = f"{change.old:.2f}", f"{change.new:.2f}", change.percent
        table.add_row(Text(change.figure), *figures, Text(change.verdict, TONES[change.verdict]))
    yield table


def _table(title: str, *figures: str) -> Table:
    columns = (Column(figure, justify="right") for figure in figures)
    return Table(title, *columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)


def _cells(spread: Spread) -> list[str]:
    return [f"{getattr(spread, figure):.2f}" for figure in FIGURES]
