"""One source into its output folder: the same function on this machine and on a cluster."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError
from tsdetect.geo.timing import Timing, can_learn
from tsdetect.runs import folders
from tsdetect.runs.finishing import finish_run
from tsdetect.runs.folders import FRAME_FILES, LIST_FILES, Record, read_record, write_record
from tsdetect.runs.recordings import Recording, content_digest, digest
from tsdetect.runs.results import is_stale
from tsdetect.runs.sources import NO_ROOM, failure
from tsdetect.runs.surveying import OnProgress, Surveyor
from tsdetect.runs.work import RunOptions
from tsdetect.survey.identity import IDS_FILE
from tsdetect.survey.photos import locate_photos
from tsdetect.survey.positions import locate, place_signs, position_inputs
from tsdetect.survey.stored import SURVEY_FILE, Survey, load_survey


@dataclass
class Outcome:
    """`survey` is None if nothing of the recording could be processed; `record.errors` says why."""

    recording: Recording
    folder: Path
    record: Record
    survey: Survey | None = None
    skipped: bool = False
    had_results: bool = False
    notes: list[str] = field(default_factory=list)


def run_recording(
    recording: Recording,
    folder: Path,
    detector: Detector,
    options: RunOptions,
    on_progress: OnProgress = lambda done, expected: None,
) -> Outcome:
    """Process `recording` into its claimed `folder`, unless a like run of it has finished there."""
    outcome = Outcome(recording, folder, Record(str(recording.source.path), work=recording.work))
    with _alone(outcome, options):
        _Job(outcome, options).run(detector, on_progress)
    return outcome


def consult_neighbours(outcomes: Sequence[Outcome], options: RunOptions) -> None:
    """Place again each clip whose clock the verdicts on the others set right."""
    videos = {options.base / one.recording.source.path: one for one in outcomes if one.survey}
    verdicts = {path: one.record.timing for path, one in videos.items() if one.record.timing}
    for path, outcome in videos.items():
        if can_learn(path, outcome.record.timing, verdicts):
            with _alone(outcome, options):
                _Job(outcome, options).relocate(verdicts)


@contextmanager
def _alone(outcome: Outcome, options: RunOptions) -> Iterator[None]:
    """Hold the folder, and let no failure go further than this recording."""
    try:
        # A cluster may still be at work on a folder after the run that asked for it was killed.
        with _interruptible(), FileLock(options.base / outcome.folder / folders.LOCK):
            yield
    except Exception as error:
        outcome.record.errors.append(failure(outcome.recording.source.path, error))


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C can land inside a lock or a half-made change, whose own error must not hide it."""
    try:
        yield
    except Exception as error:
        earlier: BaseException | None = error
        while earlier := earlier and earlier.__context__:
            if isinstance(earlier, KeyboardInterrupt):
                raise KeyboardInterrupt from error
        raise


class _Job:
    def __init__(self, outcome: Outcome, options: RunOptions) -> None:
        self.outcome, self.options = outcome, options
        self.source, self.work = outcome.recording.source, outcome.recording.work
        self.path, self.folder = options.base / self.source.path, options.base / outcome.folder
        self.gpx = options.base / options.gpx if options.gpx else None
        self.earlier = read_record(self.folder) or Record("", work=self.work)

    def run(self, detector: Detector, on_progress: OnProgress) -> None:
        self.outcome.had_results = self.earlier.finished
        if not self.options.force and folders.has_results(self.folder, self.earlier, self.work):
            self.outcome.record, self.outcome.skipped = self.earlier, True
            self.outcome.survey = load_survey(self.folder, self.source.path)
            if self.earlier.position_key != self._position_key():
                self.relocate({})
            if is_stale(self.folder, self.earlier, [self.folder]):
                self._relist(self.outcome.survey)
        elif folders.may_replace(self.earlier, self.work):
            self._detect(detector, on_progress)
        else:
            raise TsdetectError(f"{self.path}: another run has taken {self.folder}. Run again.")

    def relocate(self, others: Mapping[Path, Timing]) -> None:
        """Only the positions change, so the frames need not be read again."""
        outcome, record = self.outcome, self.outcome.record
        assert outcome.survey and record.work
        survey = load_survey(self.folder, self.source.path)
        notes = self._locate(survey, others)
        is_asked = self.gpx or self.options.gpx_offset is not None
        if outcome.survey.route and not (survey.route or is_asked or others):
            outcome.notes.append(f"{self.source.path}: keeps the positions of its earlier run")
            return
        if others and (survey.timing == record.timing or record.work.has_gpx > bool(self.gpx)):
            return
        record.position_notes, record.position_key = notes, self._position_key()
        record.work = replace(record.work, has_gpx=self.work.has_gpx)
        outcome.survey = survey
        self._relist(survey)

    def _relist(self, survey: Survey) -> None:
        self.outcome.notes += finish_run(self.folder, survey, self.outcome.record)

    def _detect(self, detector: Detector, on_progress: OnProgress) -> None:
        record = self.outcome.record
        # Finished results give way only to finished ones.
        place = self.folder / folders.UNFINISHED if self.earlier.finished else self.folder
        surveyor = Surveyor(self.source, detector, self.options, record)
        survey = surveyor.survey
        try:
            with _interruptible():
                surveyor.run(place, lambda: self._make_way(place), on_progress)
        except BaseException as error:
            if not surveyor.has_begun:
                raise
            if not isinstance(error, Exception) or getattr(error, "errno", None) in NO_ROOM:
                with suppress(OSError):
                    if not survey.stills:
                        place_signs(survey, None)  # This sets aside the stickers on vehicles.
                    finish_run(place, survey, record)
                raise
            record.errors.append(failure(self.source.path, error))
        else:
            record.finished = True
        record.position_notes, record.position_key = self._locate(survey, {}), self._position_key()
        known = self.earlier.timing if self.earlier.position_key == record.position_key else None
        if known and known.start and known.clock and known != survey.timing and not survey.route:
            # Its neighbours settled its clock in an earlier run, and may not be in this one.
            record.position_notes = locate(survey, self.path, self.gpx, known.start - known.clock)
            survey.timing = known
        if record.finished and place != self.folder:
            self._make_way(self.folder)
            (place / folders.RECORD).unlink()
            for name in (SURVEY_FILE, IDS_FILE):
                (place / name).unlink(missing_ok=True)
            with suppress(OSError):
                (place / folders.CROPS).rmdir()
            for name, path in folders.matching(place, FRAME_FILES).items():
                os.renames(path, self.folder / name)  # This removes the folders that it empties.
            place = self.folder
        finish_run(place, survey, record)
        self.outcome.survey = survey if place == self.folder else None

    def _make_way(self, place: Path) -> None:
        earlier = replace(read_record(place) or self.outcome.record, finished=False)
        write_record(place, earlier)
        self.outcome.notes += folders.clear(place, earlier, FRAME_FILES + LIST_FILES)
        write_record(place, replace(self.outcome.record, finished=False))

    def _locate(self, survey: Survey, others: Mapping[Path, Timing]) -> list[str]:
        if survey.stills:
            return locate_photos(survey, self.options.base, self.gpx, self.options.gpx_offset)
        return locate(survey, self.path, self.gpx, self.options.gpx_offset, others)

    def _position_key(self) -> str:
        given = [self.gpx] if self.gpx else []
        files, tool = (given, "") if self.source.images else position_inputs(self.path, self.gpx)
        return digest(
            [content_digest(path) for path in files if os.access(path, os.R_OK)],
            self.options.gpx_offset,
            tool,
        )
