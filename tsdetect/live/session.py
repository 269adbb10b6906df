"""The frame loop on a camera, on its own thread, feeding whatever sinks were asked for."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event, Thread
from typing import TextIO

from tsdetect.detector import Detector
from tsdetect.live.meter import Meter
from tsdetect.loop.frames import FrameResult, process
from tsdetect.machine import is_closed_pipe
from tsdetect.runs.finishing import finish_run
from tsdetect.runs.folders import Record, claim_folder
from tsdetect.runs.recorder import Recorder
from tsdetect.survey.sharing import shareable
from tsdetect.survey.stored import Survey
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.camera import Camera

WAKE_SECONDS = 0.2  # On Windows, Ctrl-C cannot interrupt a wait that has no time limit.


def _wait(event: Event) -> None:
    while not event.wait(WAKE_SECONDS):
        pass


class Session:
    """`latest` is the newest result, undrawn; `fresh` is set when it changes."""

    def __init__(
        self,
        camera: Camera,
        detector: Detector,
        notify: Callable[[str], None],
        *,
        out: Path | None = None,
        video: bool = True,
        explain: bool = False,
        lines: TextIO | None = None,
    ) -> None:
        self.meter = Meter()
        self.latest: FrameResult | None = None
        self.folder: Path | None = None
        self.signs = 0
        self.fresh, self.ended = Event(), Event()
        self._camera, self._detector, self._notify = camera, detector, notify
        self._out, self._video, self._explain, self._lines = out, video, explain, lines
        # Never a path, so that a later `run` of the same file does not replace the recording.
        self._identity = f"live: {camera.feed.label}"
        self._tracker = Tracker()
        self._recorder: Recorder | None = None
        self._error: Exception | None = None

    def run(self, watch: Callable[[], object]) -> None:
        """Detect until `watch` returns or raises. Ctrl-C lands in `watch`, never in the middle
        of a write, so a recording is whole however the session ends."""
        began, is_finished = time.perf_counter(), False
        worker = Thread(target=self._work, name="tsdetect-live")
        with self._camera:
            worker.start()
            try:
                watch()
                is_finished = True
            finally:
                self._camera.stop()
                worker.join()
                self._save(is_finished and self._error is None, time.perf_counter() - began)
        if self._error is not None:
            raise self._error

    def wait_for_picture(self) -> bool:
        """False if the session ended without one."""
        _wait(self.fresh)
        return self.latest is not None

    def wait_for_end(self) -> None:
        _wait(self.ended)

    def _work(self) -> None:
        try:
            with ExitStack() as open_files:
                for result in process(self._camera, self._detector, self._tracker, live=True):
                    if self.latest is None:
                        self._begin(result, open_files)
                    self._deliver(result)
        except Exception as error:
            self._error = error
        finally:
            self.ended.set()
            self.fresh.set()

    def _begin(self, first: FrameResult, open_files: ExitStack) -> None:
        """Only once there is a picture, so that a camera that fails leaves no folder behind."""
        feed = self._camera.feed
        height, width = first.image.shape[:2]
        gave = f"{width}x{height}" + (f" at {feed.rate:.4g} fps" if feed.rate else "")
        asked = [f"{feed.size[0]}x{feed.size[1]}"] if feed.size else []
        asked += [f"{feed.fps:g} fps"] if feed.fps else []
        self._notify(
            f"{feed.label}: {gave}" + (f" (asked for {', '.join(asked)})" if asked else "")
        )
        if self._out is not None:
            self.folder = claim_folder(self._out, feed.name, self._identity)
            recorder = Recorder(self.folder, video=self._video, explain=self._explain)
            self._recorder = open_files.enter_context(recorder)

    def _deliver(self, result: FrameResult) -> None:
        """Whoever waits for the result gets it before the recorder spends time on it."""
        if self._lines is not None:
            line = replace(result, source=shareable(result.source)).to_json()
            try:
                print(line, file=self._lines, flush=True)
            except OSError as error:
                if not is_closed_pipe(error):
                    raise
                self._camera.stop()  # The reader has had enough, as `head` does.
        for sign in result.confirmed:
            self.signs += 1
            self._notify(f"{result.time:7.1f} s  #{sign.track}  {sign.label}  {sign.score:.0%}")
        self.latest = result
        self.fresh.set()
        if self._recorder is not None:
            self._recorder.add(replace(result, image=result.image.copy()))
        self.meter.add(result)

    def _save(self, is_finished: bool, seconds: float) -> None:
        if self.folder is None or self._recorder is None:
            return
        feed, recorder = self._camera.feed, self._recorder
        signs = self._tracker.finish()
        survey = Survey(
            source=feed.label, signs=signs, start=recorder.first_time, end=recorder.last_time
        )
        record = Record(
            self._identity,
            finished=is_finished,
            warnings=feed.warnings + self._camera.outages,
            errors=[str(self._error)] if self._error else [],
        )
        recorder.fill(record, seconds)
        finish_run(self.folder, survey, record)
