"""One source into its output folder: the same function on this machine and on a cluster."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError
from tsdetect.runs import folders
from tsdetect.runs.finishing import finish_run
from tsdetect.runs.folders import FRAME_FILES, LIST_FILES, Record, read_record, write_record
from tsdetect.runs.recordings import Recording, content_digest, digest
from tsdetect.runs.surveying import OnProgress, Surveyor
from tsdetect.runs.work import RunOptions
from tsdetect.survey.positions import locate, locate_photo, position_inputs
from tsdetect.survey.stored import SURVEY_FILE, Survey, load_survey

# The output cannot be written, so no other source would fare better.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass
class Outcome:
    """`survey` is None if nothing of the recording could be processed; `record.errors` says why."""

    recording: Recording
    folder: Path
    record: Record
    survey: Survey | None = None
    skipped: bool = False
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
    try:
        # A cluster may still be at work on a folder after the run that asked for it was killed.
        with FileLock(options.base / folder / folders.LOCK):
            _Job(outcome, options).run(detector, on_progress)
    except Exception as error:
        outcome.record.errors.append(_failure(recording.source.path, error))
    return outcome


def _failure(path: Path, error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        raise error
    if isinstance(error, TsdetectError):
        return str(error)
    return (
        f"{path}: could not be processed ({' '.join(f'{type(error).__name__} {error}'.split())})."
    )


class _Job:
    def __init__(self, outcome: Outcome, options: RunOptions) -> None:
        self.outcome, self.options = outcome, options
        self.source, self.work = outcome.recording.source, outcome.recording.work
        self.path, self.folder = options.base / self.source.path, options.base / outcome.folder
        self.gpx = options.base / options.gpx if options.gpx else None
        self.earlier = read_record(self.folder) or Record("", work=self.work)

    def run(self, detector: Detector, on_progress: OnProgress) -> None:
        force = self.options.force
        if not force and folders.has_results(self.folder, self.earlier, self.work):
            self.outcome.record, self.outcome.skipped = self.earlier, True
            self._reuse(load_survey(self.folder, self.source.path))
        elif folders.may_replace(self.earlier, self.work, force):
            self._detect(detector, on_progress)
        else:
            raise TsdetectError(f"{self.path}: another run has taken {self.folder}. Run again.")

    def _reuse(self, survey: Survey) -> None:
        """At most the positions have changed, so the frames need not be read again."""
        record, self.outcome.survey = self.earlier, survey
        is_lost = folders.has_lost(self.folder, record, of_list=True)
        if record.position_key != self._position_key():
            moved = load_survey(self.folder, self.source.path)
            notes = self._locate(moved)
            if self.gpx or self.options.gpx_offset is not None or moved.route or not survey.route:
                survey = self.outcome.survey = moved
                record.position_notes, record.position_key = notes, self._position_key()
                record.work = record.work and replace(record.work, has_gpx=self.work.has_gpx)
                is_lost = True
            else:
                self.outcome.notes.append(f"{self.path}: keeps the positions of its earlier run")
        if is_lost:
            self.outcome.notes += folders.clear(self.folder, record, LIST_FILES)
            finish_run(self.folder, survey, record)

    def _detect(self, detector: Detector, on_progress: OnProgress) -> None:
        record = self.outcome.record
        # Finished results give way only to finished ones.
        place = self.folder / folders.UNFINISHED if self.earlier.finished else self.folder
        surveyor = Surveyor(self.source, detector, self.options, record)
        survey = surveyor.survey
        try:
            surveyor.run(place, lambda: self._make_way(place), on_progress)
        except BaseException as error:
            if not surveyor.has_begun:
                raise
            if not isinstance(error, Exception) or getattr(error, "errno", None) in NO_ROOM:
                with suppress(OSError):
                    finish_run(place, survey, record)
                raise
            record.errors.append(_failure(self.source.path, error))
        else:
            record.finished = True
        record.position_notes, record.position_key = self._locate(survey), self._position_key()
        if record.finished and place != self.folder:
            self._make_way(self.folder)
            (place / folders.RECORD).unlink()
            (place / SURVEY_FILE).unlink(missing_ok=True)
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

    def _locate(self, survey: Survey) -> list[str]:
        if not survey.stills:
            return locate(survey, self.path, self.gpx, self.options.gpx_offset)
        for sign in survey.signs:
            locate_photo(sign, self.options.base / (sign.image or ""))
        return ["Photos take their positions from EXIF, not from --gpx"] if self.gpx else []

    def _position_key(self) -> str:
        files, tool = ([], "") if self.source.images else position_inputs(self.path, self.gpx)
        return digest([content_digest(path) for path in files], self.options.gpx_offset, tool)
