"""One pass over a video or a set of images: its frames to the recorder, its signs to a survey."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError
from tsdetect.loop.frames import FrameResult, process
from tsdetect.parallel import ordered_map
from tsdetect.reports.concealing import conceal, conceal_survey
from tsdetect.reports.labels import LabelWriter
from tsdetect.results import Detection, timed
from tsdetect.runs.folders import DATASET, PICTURES, Record
from tsdetect.runs.recorder import Recorder, draw
from tsdetect.runs.sources import Source
from tsdetect.runs.work import RunOptions
from tsdetect.survey.observing import Observer
from tsdetect.survey.positions import time_lapse_of
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import to_jpeg
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.frame import Frame
from tsdetect.video.images import read_image
from tsdetect.video.lapse import TimeLapse
from tsdetect.video.reader import VideoReader

# Called with the number of frames done and the number expected, if that is known.
type OnProgress = Callable[[int, int | None], None]


class Surveyor:
    """Fills `survey` and `record`, which hold what was done even if `run` is cut short."""

    def __init__(
        self, source: Source, detector: Detector, options: RunOptions, record: Record
    ) -> None:
        self._source, self._detector, self._options = source, detector, options
        self._record = record
        self._tracker: Tracker | None = None
        self.has_begun = False
        self.survey = Survey(source=str(source.path), signs=[], stills=bool(source.images))
        self.survey.row_threshold = detector.settings.row_threshold
        if record.work:
            self.survey.recording = f"{record.work.recording} {record.work.stream}"
        self._observer = Observer(self.survey)

    def run(self, folder: Path, make_way: Callable[[], None], on_progress: OnProgress) -> None:
        """`make_way` is called before the first write, once the source has given a frame."""
        options, threads = self._options, self._detector.threads
        began = time.perf_counter()
        with ExitStack() as resources:
            reader = None if self._source.images else resources.enter_context(self._open_video())
            if reader is not None:
                given = options.time_lapse and TimeLapse(options.time_lapse, "option")
                lapse = given or time_lapse_of(reader.path, options.stream)
                self.survey.lapse = self._record.lapse = lapse
                self._tracker = Tracker(lapse.factor)
            frames = self._stills() if reader is None else self._named(reader)
            results = resources.enter_context(
                closing(process(frames, self._detector, self._tracker))
            )
            first = next(results, None)
            if first is None:
                raise TsdetectError(self._record.errors.pop())
            make_way()
            self.has_begun = True
            recorder = Recorder(
                folder,
                video=options.video and reader is not None,
                explain=options.explain,
                reader=None if options.private else reader,  # It gives the sound.
                threads=threads,
            )
            resources.enter_context(recorder)
            resources.callback(self._conclude, recorder, began)
            finished: Iterator[FrameResult] = map(self._observer.add, chain([first], results))
            if options.private and (options.video or options.labels):
                finished = map(_concealed, finished)
            if options.labels:
                labels = LabelWriter(folder / DATASET, options.labels, self._detector.families)
                finished = self._labelled(finished, resources.enter_context(closing(labels)))
            if reader is None:
                saved = self._saved(finished, folder / PICTURES)
                finished = resources.enter_context(closing(saved))
            for result in finished:
                recorder.add(result)
                on_progress(
                    recorder.frames, reader.expected_frames if reader else len(self._images)
                )
            if reader is not None:
                self._record.warnings = [f"{self._source.path}: {one}" for one in reader.warnings]

    @property
    def _images(self) -> Sequence[Path]:
        return self._source.images

    def _open_video(self) -> VideoReader:
        options = self._options
        return VideoReader(
            options.base / self._source.path,
            start=options.start,
            end=options.end,
            every=options.every,
            stream=options.stream,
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
                    image = read_image(self._options.base / path)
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
            found = _sure(result) if self._options.private else result.detections
            if result.time is None:
                labels.add(result.image, self._relative(result), found)
            elif found:
                labels.add(result.image, f"frame-{result.index:06d}", found)
            yield result

    def _saved(self, stills: Iterator[FrameResult], folder: Path) -> Generator[FrameResult]:
        def save(result: FrameResult) -> FrameResult:
            path = folder / self._relative(result)
            if path.suffix != ".jpg":  # a.png and a.jpg must not share a picture.
                path = path.with_name(f"{path.name}.jpg")
            draw(result, self._options.explain)
            with timed(result.latency_ms, "encode"):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(to_jpeg(result.image, quality=90))
            return result

        yield from (
            ordered_map(save, stills, self._detector.threads) if self._options.video else stills
        )

    def _relative(self, still: FrameResult) -> Path:
        path = Path(still.source)
        return Path(path.name) if path == self._source.path else path.relative_to(self._source.path)

    def _conclude(self, recorder: Recorder, began: float) -> None:
        recorder.fill(self._record, time.perf_counter() - began)
        if self._tracker:
            self._observer.finish(self._tracker.finish())
            self.survey.start, self.survey.end = recorder.first_time, recorder.last_time
        if self._options.private:
            conceal_survey(self.survey)


def _concealed(result: FrameResult) -> FrameResult:
    with timed(result.latency_ms, "blur"):
        signs = [(found.family, found.box) for found in _sure(result)]
        return replace(result, image=conceal(result.image, signs))


def _sure(result: FrameResult) -> list[Detection]:
    """A box seen only once is left out of `steady`, and may well be a face or a number plate."""
    tracks = {found.track for found in result.steady}
    return [found for found in result.detections if found.track in tracks]
