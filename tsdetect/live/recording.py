"""A live session's result folder, the same as `run` writes for a file."""

import time
from dataclasses import replace
from pathlib import Path

from tsdetect.geo.timing import Timing
from tsdetect.live.receiver import Receiver
from tsdetect.loop.frames import FrameResult
from tsdetect.runs.finishing import finish_run
from tsdetect.runs.folders import Record, claim_folder
from tsdetect.runs.recorder import Recorder
from tsdetect.survey.observing import Observer
from tsdetect.survey.positions import place_signs
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign
from tsdetect.video.feeds import Feed


class Recording:
    """`folder` is made with the first frame, so that a camera that fails leaves none behind."""

    def __init__(self, out: Path, feed: Feed, *, video: bool = True, explain: bool = False) -> None:
        self.folder: Path | None = None
        # Never a path, so that a later `run` of the same file does not replace the recording.
        self.record = Record(f"live: {feed.label}")
        self._out, self._feed, self._video, self._explain = out, feed, video, explain
        self._survey = Survey(source=feed.label, signs=[])
        self.observer = Observer(self._survey)
        self._recorder: Recorder | None = None
        self._origin = self._seconds = 0.0

    def add(self, result: FrameResult) -> None:
        if self._recorder is None:
            self.folder = claim_folder(self._out, self._feed.name, self.record.source)
            self._recorder = Recorder(self.folder, video=self._video, explain=self._explain)
            self._origin = result.captured - (result.time or 0.0)
        self.observer.add(result)
        # Others still read the result, and the recorder draws on it and adds its own stages.
        image = result.image.copy() if self._video else result.image
        self._recorder.add(replace(result, image=image, latency_ms=dict(result.latency_ms)))
        self._seconds = time.perf_counter() - self._origin

    def finish(self, signs: list[Sign], receiver: Receiver | None) -> None:
        survey, record, recorder = self._survey, self.record, self._recorder
        if self.folder is None or recorder is None:
            return
        is_finished, record.finished = record.finished, False
        try:
            with recorder:
                recorder.fill(record, self._seconds)
            record.finished = is_finished
        finally:
            self.observer.finish(signs)
            survey.start, survey.end = recorder.first_time, recorder.last_time
            record.position_notes = self._locate(receiver)
            finish_run(self.folder, survey, record)

    def _locate(self, receiver: Receiver | None) -> list[str]:
        survey, placed = self._survey, receiver.placement(self._origin) if receiver else None
        if placed:
            survey.timing = Timing(placed.start, placed.witness, clock=placed.start)
            survey.recorded = placed.start
        notes = place_signs(survey, placed)
        return [f"{receiver.label} gave no position"] if receiver and not placed else notes
