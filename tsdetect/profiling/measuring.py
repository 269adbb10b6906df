"""Put a source through the frame loop for its timings, or read them from a log."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.live.api import with_events
from tsdetect.live.meter import STALL_SECONDS
from tsdetect.loop.frames import FrameResult, process
from tsdetect.machine import describe_machine
from tsdetect.profiling.latency import LatencyReport, Trial
from tsdetect.profiling.trace import Trace, build_report
from tsdetect.results import timed
from tsdetect.runs.folders import LOG, read_record
from tsdetect.runs.recorder import Recorder
from tsdetect.tracking.events import Announcer
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.camera import Camera
from tsdetect.video.feeds import Feed, FileFeed, Size, open_feed
from tsdetect.video.frame import Frame
from tsdetect.video.images import IMAGE_SUFFIXES, find_images, read_image
from tsdetect.video.reader import VideoReader

SWEEP_HEIGHTS = (1080, 720, 540, 360)
SWEEP_THREADS = (1, 2, 4)
REPEATS_OF_ONE_STILL = 20
WARM_UP_FRAMES = 4
LONGEST_LINE = 10**7  # So that a huge file that is no log fails at once.


@dataclass
class Profiler:
    """A pass takes at most `frames`; one at a camera's pace, at most `seconds`."""

    source: str
    budget_ms: float
    frames: int
    seconds: float
    size: Size | None = None
    fps: float | None = None
    full_scan: bool = False
    video: bool = True
    announce: Callable[[str], None] = lambda title: None

    def __post_init__(self) -> None:
        path = Path(self.source)
        self._stills: list[Path] = []
        self._seen_size = (0, 0)
        if path.is_dir():
            self._stills = find_images(path)
            if not self._stills:
                raise TsdetectError(f"{path}: holds no images and no {LOG}; give one video.")
        elif path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
            self._stills = [path] * REPEATS_OF_ONE_STILL
        else:
            self._feed(self.size)
        if self._stills and (self.size or self.fps):
            raise UsageError("--size and --fps need a video or a camera, not images.")

    @property
    def has_pace(self) -> bool:
        return not self._stills

    def measure(self, detector: Detector) -> LatencyReport:
        """A file goes through flat out as in `run`, then at its own pace as in `live`."""
        feed = self._feed(self.size) if self.has_pace else None
        startup_ms: dict[str, float] = {}
        paced = None
        if feed is None or isinstance(feed, FileFeed):
            with timed(startup_ms, "warm_up"):
                self._flat_out(detector, feed, WARM_UP_FRAMES)
            self.announce("flat out")
            trace, fps = self._flat_out(detector, feed, self.frames)
            if feed is not None:
                paced = self.paced(detector, feed, "at a camera's pace")
        else:
            trace = paced = self.paced(detector, feed, "live")
            fps = trace.rate
        label = self.source if feed is None else feed.label
        report = build_report(label, trace, paced, self.budget_ms, fps)
        report.machine, report.startup_ms = describe_machine(), startup_ms
        report.settings = {
            "size": "{}x{}".format(*self._seen_size),
            "model": detector.description,
            "threads": detector.threads,
            "scan": "full" if self.full_scan or feed is None else "shared",
        }
        return report

    def sweep(self, detectors: Iterable[Detector]) -> list[Trial]:
        """Every size from the one measured down, with each of `detectors`."""
        width, height = self._seen_size
        shortest = min(width, height)
        scales = [1.0, *(side / shortest for side in SWEEP_HEIGHTS if side < shortest)]
        trials = {}
        for detector in detectors:
            for scale in scales:
                size = round(width * scale), round(height * scale)
                title = f"{size[0]}x{size[1]}, threads {detector.threads}"
                paced = self.paced(detector, self._feed(size), title).paced()
                # Keyed by what the camera gave, which may be one size for several requests.
                trials[self._seen_size, detector.threads] = Trial(
                    *self._seen_size,
                    threads=detector.threads,
                    age=paced.age,
                    frames=paced.frames,
                    dropped=paced.dropped,
                    met=paced.keeps_up and paced.age.p99 <= self.budget_ms,
                )
        return sorted(trials.values(), key=lambda trial: (-trial.height, trial.threads))

    def _feed(self, size: Size | None) -> Feed:
        return open_feed(self.source, size, self.fps)

    def _flat_out_frames(self, feed: Feed | None) -> Generator[Frame]:
        if feed is not None:
            yield from map(feed.fitted, VideoReader(self.source))
        for index, path in enumerate(self._stills):
            began = time.perf_counter()
            image = read_image(path)
            yield Frame(image, index, None, str(path), 1e3 * (time.perf_counter() - began), began)

    def _flat_out(
        self, detector: Detector, feed: Feed | None, count: int
    ) -> tuple[Trace, float | None]:
        trace = Trace()
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="tsdetect-")))
            recorder = stack.enter_context(Recorder(scratch, video=self.video))
            frames = stack.enter_context(closing(self._flat_out_frames(feed)))
            began = time.perf_counter()
            for result in self._results(islice(frames, count), detector, live=False):
                recorder.add(result)
                trace.add(result.index, result.time or 0.0, result.latency_ms, result.funnel)
            return trace, round(len(trace) / (time.perf_counter() - began), 2)

    def paced(self, detector: Detector, feed: Feed, title: str) -> Trace:
        self.announce(title)
        trace = Trace()
        trace.asked_fps = feed.fps
        with Camera(feed, duration=self.seconds) as camera:
            results = self._results(islice(camera, self.frames), detector, live=True)
            for result in with_events(results, Announcer()):
                trace.add(result.index, result.time or 0.0, result.latency_ms, result.funnel)
                age_ms = 1e3 * (result.done - result.captured)
                trace.add_age(age_ms, result.waiting_ms, result.captured)
            if (silence := time.perf_counter() - result.done) > STALL_SECONDS:
                trace.add_silence(silence)
        return trace

    def _results(
        self, frames: Iterable[Frame], detector: Detector, *, live: bool
    ) -> Iterator[FrameResult]:
        for result in process(frames, detector, Tracker(), live=live, full_scan=self.full_scan):
            height, width = result.image.shape[:2]
            self._seen_size = width, height
            yield result


class LogLine(msgspec.Struct):
    """What the report needs of a line of `detections.jsonl`. Only `live` writes the last two."""

    frame: int
    time: float | None
    latency_ms: dict[str, float]
    funnel: dict[str, int] = {}
    waiting_ms: float = 0.0
    age_ms: float | None = None
    captured: float | None = None


def find_log(source: str) -> Path | None:
    path = Path(source) / LOG if Path(source).is_dir() else Path(source)
    return path if path.suffix.lower() == ".jsonl" and path.is_file() else None


def report_from_log(path: Path, budget_ms: float) -> LatencyReport:
    trace, decoder = Trace(), msgspec.json.Decoder(LogLine)
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, text in enumerate(iter(lambda: lines.readline(LONGEST_LINE), ""), 1):
            if text.isspace():
                continue
            try:
                line = decoder.decode(text)
            except msgspec.DecodeError as error:
                if trace and not text.endswith("\n") and len(text) < LONGEST_LINE:
                    break  # The run was killed, or is still going, in the middle of this line.
                raise TsdetectError(
                    f"{path}, line {number}: not a log of `run` or `live` ({error})."
                ) from None
            trace.add(line.frame, line.time or 0.0, line.latency_ms, line.funnel)
            if line.age_ms is not None:
                trace.add_age(line.age_ms, line.waiting_ms, line.captured)
    if not trace.work:
        raise TsdetectError(f"{path}: the log holds no timed frame.")
    paced = trace if len(trace.ages) == len(trace) else None
    record = read_record(path.parent) if path.name == LOG else None
    fps = trace.rate if paced else None
    if not paced and record and record.seconds:
        fps = round(record.frames / record.seconds, 2)
    report = build_report(str(path), trace, paced, budget_ms, fps)
    report.machine = record.machine if record else None
    return report
