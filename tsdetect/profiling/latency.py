"""The latency report, as `profile --json` holds it.

Work is the time a stage spends on a frame, and `total` is the sum of the stages. Age runs from
capture to result, so it also holds the time that the frame spent waiting for its turn.
"""

import json
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from tsdetect.errors import UsageError
from tsdetect.machine import Machine
from tsdetect.survey.sharing import shareable

FORMAT = 1
LARGEST_REPORT_MB = 20
FUNNEL_LABELS = {
    "patches": "patches in",
    "past_gate": "past the gate",
    "selected_words": "in selected words",
    "positive": "positive",
    "past_spatial": "past the spatial verifier",
    "detections": "detections",
}
AFTER_RESULT = ("draw", "encode")
NOISE_SHARE, NOISE_MS = 0.05, 0.05
TOLERATED_DROPS = 0.01  # As many as p99 allows to be late.


class Spread(msgspec.Struct, frozen=True):
    """Milliseconds per frame."""

    mean: float
    p50: float
    p95: float
    p99: float
    max: float

    @classmethod
    def of(cls, values: np.ndarray, **more: float) -> Self:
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
    """Frames that arrived at a camera's pace, with the ages of their results.

    `unread` of the `dropped` were due while reading was behind; it is None where a log cannot
    show that. `stage_ms` holds this pass's means.
    """

    frames: int
    dropped: int
    camera_fps: float
    age: Spread
    waiting: Spread
    timeline: list[Moment]
    unread: int | None = None
    asked_fps: float | None = None
    stage_ms: dict[str, float] = {}

    @property
    def due(self) -> int:
        return self.frames + self.dropped

    @property
    def wanted_fps(self) -> float:
        return self.asked_fps or self.camera_fps

    @property
    def held_fps(self) -> float:
        return self.camera_fps * self.frames / self.due

    @property
    def is_source_slow(self) -> bool:
        return 0 < self.camera_fps < (1 - NOISE_SHARE) * self.wanted_fps

    @property
    def keeps_up(self) -> bool:
        return self.dropped <= TOLERATED_DROPS * self.due and not self.is_source_slow

    @property
    def losses(self) -> str:
        text = f"{self.dropped} of {self.due} frames dropped"
        if self.unread:
            text += f", {self.unread} of them because reading fell behind"
        if self.is_source_slow:
            text += f"; the source gave only {self.camera_fps:.1f} fps"
        return text


class Budget(msgspec.Struct, frozen=True):
    """Met when the 99th percentile of `measure` is within `ms`, and a paced pass keeps up."""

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
        return f"{self.new / self.old - 1:+.1%}" if self.old > NOISE_MS else ""

    @property
    def verdict(self) -> str:
        if abs(self.new - self.old) <= max(NOISE_SHARE * self.old, NOISE_MS):
            return "same"
        return "better" if (self.new > self.old) == self.higher_is_better else "worse"


class Comparison(msgspec.Struct, frozen=True):
    baseline: str
    differences: list[str]
    changes: list[Change]


class LatencyReport(msgspec.Struct, kw_only=True, tag_field="written_by", tag="tsdetect profile"):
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
        budget, paced = self.budget, self.paced
        if paced is None:
            return (
                f"The work per frame {'fits' if budget.met else 'exceeds'} the {budget.ms:g} ms "
                f"budget: p99 is {budget.p99:.1f} ms. No frame came at a camera's pace, so "
                "waiting and drops are unknown"
            )
        verdict = (
            f"{'Meets' if budget.met else 'Misses'} the {budget.ms:g} ms budget at "
            f"{paced.wanted_fps:.3g} fps: {paced.losses}; p99 capture to result is "
            f"{budget.p99:.1f} ms"
        )
        if paced.unread is None:
            return f"{verdict}. This record cannot show whether reading fell behind"
        return verdict

    @property
    def slowest_stage(self) -> tuple[str, float, float]:
        """Its name, mean and share of the work; at a camera's pace, if there was such a pass."""
        means = (self.paced and self.paced.stage_ms) or {
            name: stage.mean for name, stage in self.stages.items() if name != "total"
        }
        name = max(means, key=means.__getitem__)
        return name, means[name], means[name] / (sum(means.values()) or 1)

    @property
    def two_p99s(self) -> str:
        """Why the p99 of the work is not that of capture to result."""
        assert self.paced
        extra = " and ".join(name for name in AFTER_RESULT if name in self.stages)
        return (
            f"Capture to result ({self.paced.age.p99:.1f} ms) is how old a result is when a "
            "program gets it, waiting included, and is held against the budget. Work per frame "
            f"({self.stages['total'].p99:.1f} ms) adds up the stages without the waiting"
            + (f", and includes {extra}, which come after the result" if extra else "")
            + (". It is from a separate pass, flat out." if "warm_up" in self.startup_ms else ".")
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

    def hide_home(self) -> None:
        """Reports get passed on."""
        self.source = shareable(self.source)
        self.settings |= {k: shareable(v) for k, v in self.settings.items() if isinstance(v, str)}

    def cause(self, moment: Moment) -> tuple[str, float]:
        """The stage of a frame that ran furthest over its median, and by how much."""
        excess = {name: ms - self.stages[name].p50 for name, ms in moment.parts.items()}
        return max(excess.items(), key=lambda item: item[1])


def recommend(trials: list[Trial]) -> Trial | None:
    """The largest picture that meets the budget, which sees farthest, on the fewest threads."""
    meeting = (trial for trial in trials if trial.met)
    return max(meeting, key=lambda trial: (trial.height, -trial.threads), default=None)


def compare(baseline: str, old: LatencyReport, new: LatencyReport) -> Comparison:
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
    return Comparison(shareable(baseline), differences, changes)


def read_report(path: Path) -> LatencyReport:
    try:
        if path.stat().st_size > LARGEST_REPORT_MB * 10**6:
            raise ValueError(f"it has over {LARGEST_REPORT_MB} MB")
        report = msgspec.convert(json.loads(path.read_bytes()), LatencyReport)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}") from error
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a report from `profile --json`: {error}") from error
    if report.format > FORMAT:
        raise UsageError(f"{path} comes from a newer tsdetect; upgrade to read it")
    report.hide_home()
    return report
