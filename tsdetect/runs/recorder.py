"""Write one source's frames to its output folder as they come."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tsdetect.loop.frames import FrameResult
from tsdetect.machine import describe_machine
from tsdetect.reports.drawing import annotate
from tsdetect.results import timed
from tsdetect.runs.folders import LOG, VIDEO, Record
from tsdetect.survey.sharing import shareable
from tsdetect.video.reader import VideoReader
from tsdetect.video.writer import VideoWriter


class Recorder:
    """A context manager that writes `detections.jsonl` and, with `video`, `annotated.mp4`.

    `reader` is the file that the frames come from, if any, and gives the sound.
    """

    def __init__(
        self,
        folder: Path,
        *,
        video: bool = True,
        explain: bool = False,
        reader: VideoReader | None = None,
        threads: int = 1,
    ) -> None:
        self._explain = explain
        self._open_files = ExitStack()
        self._log = self._open_files.enter_context((folder / LOG).open("wb", buffering=0))
        self._writer = VideoWriter(folder / VIDEO, reader, threads) if video else None
        if self._writer is not None:
            self._open_files.callback(self._writer.close)
        self.frames = 0
        self.first_time = self.last_time = 0.0
        self.stage_ms: dict[str, float] = defaultdict(float)

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *error: object) -> None:
        self._open_files.close()

    def add(self, result: FrameResult, *, drawn: bool = False) -> None:
        """Draws on `result.image` unless it is `drawn` already, and adds the time that drawing
        and encoding take to `result.latency_ms`."""
        if result.time is not None:
            self.last_time = result.time
            if not self.frames:
                self.first_time = result.time
            if self._writer is not None:
                if not drawn:
                    draw(result, self._explain)
                with timed(result.latency_ms, "encode"):
                    self._writer.write(result.image, result.time)
        line = replace(result, source=shareable(result.source)).to_json()
        self._write_line(f"{line}\n".encode())
        self.frames += 1
        for stage, ms in result.latency_ms.items():
            self.stage_ms[stage] += ms

    def fill(self, record: Record, seconds: float) -> None:
        """Enter in `record` what was done in these seconds, and on which machine."""
        record.frames, record.seconds = self.frames, round(seconds, 4)
        record.stage_ms = {stage: round(ms, 3) for stage, ms in self.stage_ms.items()}
        record.machine = describe_machine()

    def _write_line(self, line: bytes) -> None:
        """All of it or none, so that the log can be read after the disk has filled."""
        written = 0
        try:
            while written < len(line):
                written += self._log.write(line[written:])
        except OSError as error:
            self._log.truncate(self._log.tell() - written)
            error.filename = self._log.name
            raise


def draw(result: FrameResult, explain: bool = False) -> None:
    with timed(result.latency_ms, "draw"):
        annotate(result.image, result.steady, result.evidence if explain else None)
