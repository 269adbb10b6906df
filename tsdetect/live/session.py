"""The frame loop on a camera, on its own thread, feeding whatever sinks were asked for."""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, contextmanager, nullcontext

from tsdetect.detector import Detector
from tsdetect.live.api import with_events
from tsdetect.live.meter import Meter
from tsdetect.loop.frames import FrameResult, process
from tsdetect.parallel import WAKE_SECONDS
from tsdetect.tracking.events import Announcer
from tsdetect.tracking.limits import SpeedLimit
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.camera import Camera
lazy from tsdetect.live.receiver import Receiver
lazy from tsdetect.live.recording import Recording

type Sink = Callable[[FrameResult], object]


def _wait(flag: threading.Event) -> None:
    while not flag.wait(WAKE_SECONDS):
        pass


class Session:
    """`latest` is the newest result, undrawn; `fresh` is set when it changes.

    Each sink gets every result on the loop's thread, before the recording spends time on it.
    """

    def __init__(
        self,
        camera: Camera,
        detector: Detector,
        sinks: Sequence[Sink],
        *,
        receiver: Receiver | None = None,
        recording: Recording | None = None,
    ) -> None:
        self.meter, self.receiver, self.recording = Meter(), receiver, recording
        self.latest: FrameResult | None = None
        self.signs = 0
        self.fresh, self.ended = threading.Event(), threading.Event()
        self._camera, self._detector, self._sinks = camera, detector, sinks
        self._tracker = Tracker(keep_signs=recording is not None)
        self._announcer = Announcer(local_unit=lambda: receiver.unit if receiver else None)
        self._error: Exception | None = None

    @property
    def speed_limit(self) -> SpeedLimit | None:
        return self._announcer.speed_limit

    @contextmanager
    def running(self) -> Generator[None]:
        """Detect until the block is left. Ctrl-C lands in the block, never in the middle of a
        write, so a recording is whole however the session ends."""
        is_finished = False
        worker = threading.Thread(target=self._work, name="tsdetect-live", daemon=True)
        with self.receiver or nullcontext(), self._camera:
            worker.start()
            try:
                yield
                is_finished = True
            finally:
                self._camera.stop()
                worker.join()
                self._save(is_finished)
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
            results = process(self._camera, self._detector, self._tracker, live=True)
            riding = self.recording.observer.riding if self.recording else None
            with closing(results):
                for result in with_events(results, self._announcer, riding):
                    self._deliver(result)
        except Exception as error:
            self._error = error
        finally:
            self.ended.set()
            self.fresh.set()

    def _deliver(self, result: FrameResult) -> None:
        for sink in self._sinks:
            sink(result)
        self.signs += len(result.confirmed)
        self.meter.add(result)
        self.latest = result
        self.fresh.set()
        if self.recording is not None:
            self.recording.add(result)

    def _save(self, is_finished: bool) -> None:
        if self.recording is not None:
            record = self.recording.record
            record.finished = is_finished and self._error is None
            record.warnings = self._camera.feed.warnings + self._camera.outages
            record.errors = [str(self._error)] if self._error else []
            self.recording.finish(self._tracker.finish(), self.receiver)
