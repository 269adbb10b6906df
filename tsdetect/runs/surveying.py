"""One pass over a video or a set of images: its frames to the recorder, its signs to a survey."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError
from tsdetect.loop.frames import FrameResult, process
from tsdetect.machine import describe_machine
from tsdetect.parallel import ordered_map
from tsdetect.reports.labels import LabelFormat, LabelWriter
from tsdetect.results import timed
from tsdetect.runs.folders import DATASET, PICTURES, Record
from tsdetect.runs.recorder import Recorder, draw
from tsdetect.runs.sources import Source
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import still_signs, to_jpeg
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.frame import Frame
from tsdetect.video.images import read_image
from tsdetect.video.reader import VideoReader

# Called with the number of frames done and the number expected, if that is known.
Report = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Settings:
    """The options of `run` that are not the detector's. Relative paths start at `base`."""

    video: bool = True
    explain: bool = False
    start: float = 0.0
    end: float | None = None
    every: int = 1
    stream: int | None = None
    gpx: Path | None = None
    gpx_offset: float | None = None
    labels: LabelFormat | None = None
    force: bool = False
    base: Path = Path()


class Surveyor:
    """Fills `survey` and `record`, which hold what was done even if `run` is cut short."""

    def __init__(
        self, source: Source, detector: Detector, settings: Settings, record: Record
    ) -> None:
        self._source, self._detector, self._settings = source, detector, settings
        self._record = record
        self._tracker = Tracker()
        self.survey = Survey(source=str(source.path), signs=[], stills=bool(source.images))

    def run(self, folder: Path, make_way: Callable[[], None], report: Report) -> None:
        """`make_way` is called before the first write, once the source has given a frame."""
        settings, threads = self._settings, self._detector.threads
        began = time.perf_counter()
        with ExitStack() as resources:
            reader = None if self._source.images else resources.enter_context(self._open_video())
            frames = self._stills() if reader is None else self._named(reader)
            results = resources.enter_context(
                closing(process(frames, self._detector, self._tracker))
            )
            first = next(results, None)
            if first is None:
                raise TsdetectError(self._record.errors.pop())
            make_way()
            recorder = Recorder(
                folder,
                video=settings.video and reader is not None,
                explain=settings.explain,
                reader=reader,
                threads=threads,
            )
            resources.enter_context(recorder)
            resources.callback(self._conclude, recorder, began)
            finished: Iterator[FrameResult] = chain([first], results)
            if settings.labels:
                labels = LabelWriter(folder / DATASET, settings.labels, self._detector.families)
                finished = self._labelled(finished, resources.enter_context(closing(labels)))
            if reader is None:
                saved = self._saved(finished, folder / PICTURES)
                finished = resources.enter_context(closing(saved))
            for result in finished:
                recorder.add(result)
                report(recorder.frames, reader.expected_frames if reader else len(self._images))
            if reader is not None:
                self._record.warnings = [f"{self._source.path}: {one}" for one in reader.warnings]

    @property
    def _images(self) -> Sequence[Path]:
        return self._source.images

    def _open_video(self) -> VideoReader:
        settings = self._settings
        return VideoReader(
            settings.base / self._source.path,
            start=settings.start,
            end=settings.end,
            every=settings.every,
            stream=settings.stream,
            threads=self._detector.threads,
        )

    def _named(self, reader: VideoReader) -> Iterator[Frame]:
        for frame in reader:
            frame.source = str(self._source.path)
            yield frame

    def _stills(self) -> Iterator[Frame]:
        def read(index: int) -> Frame | str:
            path, latency_ms = self._images[index], dict[str, float]()
            try:
                with timed(latency_ms, "decode"):
                    image = read_image(self._settings.base / path)
            except TsdetectError as error:
                return str(error)
            frame = Frame(image, index, None, str(path), latency_ms["decode"])
            frame.captured -= frame.decode_ms / 1e3
            return frame

        for still in ordered_map(read, range(len(self._images)), self._detector.threads):
            if isinstance(still, str):
                self._record.errors.append(still)
            else:
                yield still

    def _labelled(
        self, results: Iterator[FrameResult], labels: LabelWriter
    ) -> Iterator[FrameResult]:
        for result in results:
            if result.time is None:
                labels.add(result.image, self._relative(result), result.detections)
            elif result.detections:
                labels.add(result.image, f"frame-{result.index:06d}", result.detections)
            yield result

    def _saved(
        self, stills: Iterator[FrameResult], folder: Path
    ) -> Generator[FrameResult, None, None]:
        def listed(result: FrameResult) -> FrameResult:
            self.survey.signs += still_signs(result.image, result.source, result.detections)
            return result

        def save(result: FrameResult) -> FrameResult:
            path = folder / self._relative(result)
            if path.suffix != ".jpg":  # a.png and a.jpg must not share a picture.
                path = path.with_name(f"{path.name}.jpg")
            draw(result, self._settings.explain)
            with timed(result.latency_ms, "encode"):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(to_jpeg(result.image, quality=90))
            return result

        stills = map(listed, stills)
        yield from (
            ordered_map(save, stills, self._detector.threads) if self._settings.video else stills
        )

    def _relative(self, still: FrameResult) -> Path:
        path = Path(still.source)
        return Path(path.name) if path == self._source.path else path.relative_to(self._source.path)

    def _conclude(self, recorder: Recorder, began: float) -> None:
        self._record.seconds = round(time.perf_counter() - began, 4)
        self._record.machine = describe_machine()
        self._record.frames = recorder.frames
        self._record.stage_ms = {stage: round(ms, 3) for stage, ms in recorder.stage_ms.items()}
        if not self._images:
            self.survey.signs = self._tracker.finish()
            self.survey.start, self.survey.end = recorder.first_time, recorder.last_time
