"""The latency report as one HTML page, with its charts in SVG and no script."""

import math

from tsdetect.profiling.latency import LatencyReport
from tsdetect.reports.pages import render_page
from tsdetect.reports.palette import stage_colour


def latency_page(report: LatencyReport) -> str:
    return render_page(
        "latency.html",
        report=report,
        colour=stage_colour,
        ticks=axis_ticks,
        log=math.log1p,
    )


def axis_ticks(highest: float) -> list[float]:
    """Up to six even steps from zero, each 1, 2 or 5 times a power of ten, that cover `highest`."""
    highest = max(highest, 0.01)
    power = 10 ** math.floor(math.log10(highest / 6))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if 6 * power * factor >= highest)
    return [step * count for count in range(math.ceil(highest / step) + 1)]
