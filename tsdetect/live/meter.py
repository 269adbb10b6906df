"""A live session's figures, in memory that does not grow with its length."""

import time
from collections import Counter, deque
from dataclasses import dataclass
from threading import Lock

import numpy as np

from tsdetect.loop.frames import FrameResult

RECENT_FRAMES = 30
STALL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Reading:
    """Means over the last few frames, and counts since the start."""

    fps: float
    age_ms: float
    stage_ms: dict[str, float]
    frames: int
    dropped: int
    silent_seconds: float

    @property
    def headline(self) -> str:
        if self.silent_seconds > STALL_SECONDS:
            return f"no frame for {self.silent_seconds:.0f} s"
        return f"{self.fps:.1f} fps   {self.age_ms:.0f} ms to result   {self.dropped} dropped"


class Meter:
    """One thread adds results while another takes readings."""

    def __init__(self) -> None:
        self.frames = self.captured = 0
        self.seconds = 0.0
        self._recent: deque[tuple[float, float, dict[str, float]]] = deque(maxlen=RECENT_FRAMES)
        self._ages: Counter[float] = Counter()
        self._lock = Lock()

    @property
    def dropped(self) -> int:
        return self.captured - self.frames

    def add(self, result: FrameResult) -> None:
        age_ms = 1e3 * (result.done - result.captured)
        with self._lock:
            self.frames += 1
            self.captured, self.seconds = result.index + 1, result.time or 0.0
            self._ages[round(age_ms, 1)] += 1
            self._recent.append((result.done, age_ms, result.latency_ms))

    def read(self) -> Reading | None:
        with self._lock:
            recent, frames, dropped = list(self._recent), self.frames, self.dropped
        if not recent:
            return None
        done, ages, latencies = zip(*recent, strict=True)
        count = len(recent)
        return Reading(
            fps=(count - 1) / (done[-1] - done[0]) if count > 1 else 0.0,
            age_ms=sum(ages) / count,
            stage_ms={
                stage: sum(latency.get(stage, 0.0) for latency in latencies) / count
                for stage in latencies[-1]
            },
            frames=frames,
            dropped=dropped,
            silent_seconds=time.perf_counter() - done[-1],
        )

    def summary(self) -> str:
        ages, counts = zip(*self._ages.items(), strict=True)
        p50, p99 = np.percentile(ages, (50, 99), weights=counts, method="inverted_cdf")
        rate = (self.captured - 1) / self.seconds if self.seconds else 0.0
        return (
            f"{self.frames} frames in {self.seconds:.1f} s, {self.dropped} dropped; "
            f"the source averaged {rate:.1f} fps; "
            f"capture to result p50 {p50:.1f} ms, p99 {p99:.1f} ms"
        )
