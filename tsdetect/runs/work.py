"""What is asked of a recording, and when one run may stand for, or replace, another."""

import math
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tsdetect.reports.labels import LabelFormat
from tsdetect.version import __version__


class Work(msgspec.Struct, frozen=True):
    """`recording` and `detector` are digests of content. `outputs` are the optional files."""

    recording: str
    stream: int | None
    detector: str
    start: float
    end: float | None
    every: int
    time_lapse: float | None
    outputs: frozenset[str]
    has_gpx: bool
    only: frozenset[str]  # Empty for all families.
    release: str
    private: bool = False

    def gives(self, wanted: Work) -> bool:
        """Whether `wanted` would find the same signs, and write nothing more."""
        like = replace(self, outputs=wanted.outputs, has_gpx=wanted.has_gpx)
        return like == wanted and self.outputs >= wanted.outputs

    def spans(self, earlier: Work) -> bool:
        """Whether this reads as much of the same footage, and shows as much of it."""
        return (
            (self.recording, self.stream) == (earlier.recording, earlier.stream)
            and self.private == earlier.private
            and self.start <= earlier.start
            and (self.end or math.inf) >= (earlier.end or math.inf)
            and self.every <= earlier.every
        )

    def covers(self, earlier: Work) -> bool:
        """Whether nothing is lost if this takes the place of `earlier`."""
        return (
            self.spans(earlier)
            and (not self.only or self.only >= earlier.only > frozenset())
            and self.outputs >= earlier.outputs
            and self.has_gpx >= earlier.has_gpx
        )


@dataclass(frozen=True)
class RunOptions:
    """The options of `run` that are not the detector's. Relative paths start at `base`."""

    video: bool = True
    explain: bool = False
    start: float = 0.0
    end: float | None = None
    every: int = 1
    stream: int | None = None
    time_lapse: float | None = None
    gpx: Path | None = None
    gpx_offset: float | None = None
    labels: LabelFormat | None = None
    only: frozenset[str] = frozenset()
    force: bool = False
    private: bool = False
    base: Path = Path()

    def work(self, recording: str, detector: str, stills: bool) -> Work:
        outputs = {"explained" if self.explain else "annotated"} if self.video else set()
        outputs |= {self.labels.value} if self.labels else set()
        of = RunOptions() if stills else self
        span = of.start, of.end, of.every, of.time_lapse
        extras = frozenset(outputs), of.gpx is not None, self.only, __version__
        return Work(recording, of.stream, detector, *span, *extras, private=self.private)
