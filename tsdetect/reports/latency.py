"""The latency report's figures: from what each frame took to what `profile --json` holds.

Work is the time a stage spends on a frame, and `total` is the sum of the stages. Age runs from
capture to result, so it also holds the time that the frame spent waiting for its turn.
"""

from array import array
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from tsdetect.errors import UsageError
from tsdetect.reports.machine import Machine
from tsdetect.results import STAGES

FORMAT = 1
PIPELINE = ("decode", *STAGES, "track", "draw", "encode")
FUNNEL_LABELS = {
    "patches": "patches in",
    "past_gate": "past the gate",
    "selected_words": "in selected words",
    "positive": "positive",
    "past_spatial": "past the spatial verifier",
    "detections": "detections",
}
TIMELINE_COLUMNS = 600
SLOWEST_MARKED = 5


class Spread(msgspec.Struct, frozen=True):
    """Milliseconds per frame."""

    mean: float
    p50: float
    p95: float
    p99: float
    max: float

    @classmethod
    def of(cls, values: np.ndarray, **more: float) -> "Spread":
        figures = (values.mean(), *np.percentile(values, (50, 95, 99)), values.max())
        return cls(*(round(float(figure), 4) for figure in figures), **more)


class Stage(Spread, frozen=True):
    share: float


class Moment(msgspec.Struct, frozen=True):
    """One frame of a timeline."""

    frame: int
    ms: float
    parts: dict[str, float]


class Paced(msgspec.Struct, frozen=True):
    """Frames that arrived at a camera's pace, with the ages of their results."""

    frames: int
    dropped: int
    camera_fps: float
    age: Spread
    waiting: Spread
    timeline: list[Moment]


class Budget(msgspec.Struct, frozen=True):
    """Met when the 99th percentile of `measure` is within `ms`."""

    ms: float
    measure: str
    p99: float
    frames: int
    missed: int
    met: bool


class Trial(msgspec.Struct, frozen=True):
    """One resolution and thread count of a sweep."""

    width: int
    height: int
    threads: int
    age: Spread
    frames: int
    dropped: int
    met: bool

    @property
    def options(self) -> str:
        return f"--size {self.width}x{self.height} --threads {self.threads}"


class Change(msgspec.Struct, frozen=True):
    figure: str
    old: float
    new: float
    higher_is_better: bool = False

    @property
    def percent(self) -> str:
        return f"{self.new / self.old - 1:+.1%}" if self.old else ""

    @property
    def verdict(self) -> str:
        """Under 5%, or under 0.05 ms, is taken for noise."""
        if abs(self.new - self.old) <= max(0.05 * self.old, 0.05):
            return "same"
        return "better" if (self.new > self.old) == self.higher_is_better else "worse"


class Comparison(msgspec.Struct, frozen=True):
    baseline: str
    differences: list[str]
    changes: list[Change]


class Report(msgspec.Struct, kw_only=True, tag_field="written_by", tag="tsdetect profile"):
    format: int
    source: str
    frames: int
    fps: float | None
    machine: Machine | None
    settings: dict[str, str | int | float]
    stages: dict[str, Stage]
    paced: Paced | None
    budget: Budget
    startup_ms: dict[str, float] = {}
    peak_memory_mb: float | None = None
    funnel: dict[str, float]
    slowest: list[Moment]
    timeline: list[Moment]
    sweep: list[Trial] = []
    recommended: Trial | None = None
    comparison: Comparison | None = None

    @property
    def verdict(self) -> str:
        budget = self.budget
        return (
            f"{'Meets' if budget.met else 'Misses'} the {budget.ms:g} ms budget: "
            f"p99 {budget.measure} is {budget.p99:.1f} ms, "
            f"and {budget.missed} of {budget.frames} frames were late"
        )

    @property
    def advice(self) -> str:
        if self.recommended:
            return f"To meet the budget on this machine: tsdetect live {self.recommended.options}"
        return "No setting tried meets the budget and keeps up; try a lower --fps"

    @property
    def funnel_steps(self) -> list[tuple[str, float, str]]:
        """Each step's label, its count, and that count as a share of the step before."""
        counts = list(self.funnel.values())
        return [
            (FUNNEL_LABELS.get(name, name), count, f"{count / before:.1%}" if before else "")
            for (name, count), before in zip(self.funnel.items(), [0.0, *counts], strict=False)
        ]

    def cause(self, moment: Moment) -> tuple[str, float]:
        """The stage of a frame that ran furthest over its median, and by how much."""
        excess = {name: ms - self.stages[name].p50 for name, ms in moment.parts.items()}
        return max(excess.items(), key=lambda item: item[1])


class Trace:
    """What each frame of one pass took, a column of floats per stage."""

    def __init__(self) -> None:
        self.indices = array("q")
        self.work: dict[str, array[float]] = {}
        self.ages = array("d")
        self.waits = array("d")
        self.funnel: Counter[str] = Counter()
        self.first_time = self.last_time = 0.0

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def rate(self) -> float | None:
        seconds = self.last_time - self.first_time
        return round((len(self) - 1) / seconds, 2) if seconds > 0 else None

    def add(
        self, index: int, time: float, work: Mapping[str, float], funnel: Mapping[str, int]
    ) -> None:
        for stage in work:
            if stage not in self.work:
                self.work[stage] = array("d", [0.0]) * len(self)
        for stage, column in self.work.items():
            column.append(work.get(stage, 0.0))
        if not self.indices:
            self.first_time = time
        self.last_time = time
        self.indices.append(index)
        self.funnel.update(funnel)

    def add_age(self, age_ms: float, waiting_ms: float) -> None:
        self.ages.append(age_ms)
        self.waits.append(waiting_ms)

    def columns(self) -> dict[str, np.ndarray]:
        """In pipeline order, whatever order the stages were timed in."""
        order = dict.fromkeys((*PIPELINE, *self.work))
        return {stage: np.array(self.work[stage]) for stage in order if stage in self.work}

    def totals(self) -> np.ndarray:
        return np.sum(list(self.columns().values()), axis=0)

    def paced(self) -> Paced:
        """A camera numbers every frame, so the gaps in the numbers are the drops."""
        ages, waits = np.array(self.ages), np.array(self.waits)
        steps = self.indices[-1] - self.indices[0]
        seconds = self.last_time - self.first_time
        return Paced(
            frames=len(self),
            dropped=steps + 1 - len(self),
            camera_fps=round(steps / seconds, 2) if seconds else 0.0,
            age=Spread.of(ages),
            waiting=Spread.of(waits),
            timeline=self.moments({"work": ages - waits, "waiting": waits}, _thinned(ages)),
        )

    def moments(self, parts: Mapping[str, np.ndarray], rows: list[int]) -> list[Moment]:
        return [
            Moment(
                frame=self.indices[row],
                ms=round(float(sum(column[row] for column in parts.values())), 3),
                parts={name: round(float(column[row]), 3) for name, column in parts.items()},
            )
            for row in rows
        ]


def build_report(
    source: str, trace: Trace, paced: Trace | None, budget_ms: float, fps: float | None
) -> Report:
    """The stages come from `trace`; the budget is held against the ages in `paced`, if any."""
    columns, totals = trace.columns(), trace.totals()
    all_work = float(totals.sum()) or 1.0
    judged = np.array(paced.ages) if paced else totals
    p99 = Spread.of(judged).p99
    return Report(
        format=FORMAT,
        source=source,
        frames=len(trace),
        fps=fps,
        machine=None,
        settings={},
        stages={
            name: Stage.of(column, share=round(float(column.sum()) / all_work, 4))
            for name, column in (columns | {"total": totals}).items()
        },
        paced=paced.paced() if paced else None,
        budget=Budget(
            ms=budget_ms,
            measure="capture to result" if paced else "work per frame",
            p99=p99,
            frames=len(judged),
            missed=int((judged > budget_ms).sum()),
            met=p99 <= budget_ms,
        ),
        funnel={name: round(count / len(trace), 2) for name, count in trace.funnel.items()},
        slowest=trace.moments(columns, np.argsort(-totals)[:SLOWEST_MARKED].tolist()),
        timeline=trace.moments(columns, _thinned(totals)),
    )


def recommend(trials: list[Trial]) -> Trial | None:
    """The largest picture that meets the budget, which sees farthest, on the fewest threads."""
    meeting = (trial for trial in trials if trial.met)
    return max(meeting, key=lambda trial: (trial.height, -trial.threads), default=None)


def compare(baseline: str, old: Report, new: Report) -> Comparison:
    changes = [
        Change(f"{name} p50", old.stages[name].p50, stage.p50)
        for name, stage in new.stages.items()
        if name in old.stages
    ]
    changes.append(Change("total p99", old.stages["total"].p99, new.stages["total"].p99))
    if old.paced and new.paced:
        changes.append(Change("capture to result p99", old.paced.age.p99, new.paced.age.p99))
    if old.fps and new.fps:
        changes.append(Change("frames a second", old.fps, new.fps, higher_is_better=True))
    if old.peak_memory_mb and new.peak_memory_mb:
        changes.append(Change("peak memory, MB", old.peak_memory_mb, new.peak_memory_mb))
    before, after = (
        {"source": report.source, "machine": str(report.machine), **report.settings}
        for report in (old, new)
    )
    differences = [
        f"{name} was {before[name]}"
        for name in before
        if name in after and before[name] != after[name]
    ]
    return Comparison(baseline, differences, changes)


def read_report(path: Path) -> Report:
    try:
        report = msgspec.json.decode(path.read_bytes(), type=Report)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not a report from `profile --json`: {error}") from error
    if report.format > FORMAT:
        raise UsageError(f"{path} comes from a newer tsdetect; upgrade to read it")
    return report


def _thinned(values: np.ndarray) -> list[int]:
    """The row of the slowest frame in each stretch, so that thinning never hides a spike."""
    stretches = np.array_split(np.arange(len(values)), min(len(values), TIMELINE_COLUMNS))
    return [int(rows[values[rows].argmax()]) for rows in stretches]
