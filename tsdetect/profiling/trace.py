"""From what each frame took to the figures of a latency report."""

from array import array
from collections import Counter
from collections.abc import Mapping

import numpy as np

from tsdetect.profiling.latency import (
    AFTER_RESULT,
    FORMAT,
    Budget,
    LatencyReport,
    Moment,
    Paced,
    Spread,
    Stage,
)
from tsdetect.results import STAGES

PIPELINE = ("decode", *STAGES, "track", *AFTER_RESULT)
TIMELINE_COLUMNS = 600
SLOWEST_MARKED = 5


class Trace:
    """What each frame of one pass took, a column of floats per stage."""

    def __init__(self) -> None:
        self.indices = array("q")
        self.work: dict[str, array[float]] = {}
        self.ages = array("d")
        self.waits = array("d")
        self.funnel: Counter[str] = Counter()
        self.first_time = self.last_time = 0.0
        self.asked_fps: float | None = None
        self._first_lag: float | None = None
        self._lost_seconds = 0.0

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def rate(self) -> float | None:
        seconds = self.last_time - self.first_time + self._lost_seconds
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

    def add_age(self, age_ms: float, waiting_ms: float, captured: float | None = None) -> None:
        """Of the frame just added. `captured` is on a wall clock, which a file can fall behind."""
        if captured is not None:
            lag = captured - self.last_time
            self._first_lag = lag if self._first_lag is None else self._first_lag
            self._lost_seconds = max(lag - self._first_lag, 0.0)
        self.ages.append(age_ms)
        self.waits.append(waiting_ms)

    def add_silence(self, seconds: float) -> None:
        """The pass went on for so long after its last frame."""
        self._lost_seconds += seconds

    def columns(self) -> dict[str, np.ndarray]:
        """In pipeline order, whatever order the stages were timed in."""
        order = dict.fromkeys((*PIPELINE, *self.work))
        return {stage: np.array(self.work[stage]) for stage in order if stage in self.work}

    def totals(self) -> np.ndarray:
        return np.sum(list(self.columns().values()), axis=0)

    def paced(self) -> Paced:
        """A camera numbers every frame, so the gaps in the numbers are drops. So are the frames
        that a camera would have sent while a file was read too slowly."""
        ages, waits = np.array(self.ages), np.array(self.waits)
        steps = self.indices[-1] - self.indices[0]
        seconds = self.last_time - self.first_time
        camera_fps = steps / seconds if seconds else self.asked_fps or 0.0
        unread = round(self._lost_seconds * camera_fps)
        return Paced(
            frames=len(self),
            dropped=steps + 1 - len(self) + unread,
            unread=None if self._first_lag is None else unread,
            camera_fps=round(camera_fps, 2),
            asked_fps=self.asked_fps,
            stage_ms={
                name: round(float(ms.mean()), 4)
                for name, ms in self.columns().items()
                if name not in AFTER_RESULT
            },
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
) -> LatencyReport:
    """The stages come from `trace`; the budget is held against the ages in `paced`, if any."""
    columns, totals = trace.columns(), trace.totals()
    all_work = float(totals.sum()) or 1.0
    timings = np.array(paced.ages) if paced else totals
    p99, pace = Spread.of(timings).p99, paced.paced() if paced else None
    return LatencyReport(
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
        paced=pace,
        budget=Budget(
            ms=budget_ms,
            measure="capture to result" if paced else "work per frame",
            p99=p99,
            frames=len(timings),
            missed=int((timings > budget_ms).sum()),
            met=p99 <= budget_ms and (pace is None or pace.keeps_up),
        ),
        funnel={name: round(count / len(trace), 2) for name, count in trace.funnel.items()},
        slowest=trace.moments(columns, np.argsort(-totals)[:SLOWEST_MARKED].tolist()),
        timeline=trace.moments(columns, _thinned(totals)),
    )


def _thinned(values: np.ndarray) -> list[int]:
    """The row of the slowest frame in each stretch, so that thinning never hides a spike."""
    stretches = np.array_split(np.arange(len(values)), min(len(values), TIMELINE_COLUMNS))
    return [int(rows[values[rows].argmax()]) for rows in stretches]
