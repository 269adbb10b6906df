"""One source into its output folder: the same function on this machine and on a cluster."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import av
import cv2
from filelock import FileLock
from msgspec.structs import replace

import tsdetect
from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError
from tsdetect.geo.gps import has_exiftool
from tsdetect.reports.exports import write_sign_list
from tsdetect.runs import folders
from tsdetect.runs.folders import FRAME_FILES, LIST_FILES, Record, read_record, write_record
from tsdetect.runs.sources import Source, digest
from tsdetect.runs.surveying import Report, Settings, Surveyor
from tsdetect.survey.positions import find_gpx, locate
from tsdetect.survey.stored import Survey, load_survey, save_survey


@dataclass
class Outcome:
    """`survey` is None if the source could not be processed; `record.errors` says why."""

    source: Source
    folder: Path
    record: Record
    survey: Survey | None = None
    skipped: bool = False
    notes: list[str] = field(default_factory=list)


def run_source(
    source: Source,
    folder: Path,
    detector: Detector,
    settings: Settings,
    report: Report = lambda done, expected: None,
) -> Outcome:
    """Process `source` into its claimed `folder`, unless a like run of it has finished there."""
    outcome = Outcome(source, folder, Record(source.identity))
    # A cluster may still be at work on a folder after the run that asked for it was killed.
    with FileLock(settings.base / folder / folders.LOCK):
        try:
            _Job(outcome, detector, settings).run(report)
        except TsdetectError as error:
            outcome.record.errors.append(str(error))
        except (av.FFmpegError, cv2.error, MemoryError) as error:
            if isinstance(error, OSError):
                raise  # The output cannot be written, so no other source would fare better.
            cause = " ".join(str(error).split()) or "out of memory"
            outcome.record.errors.append(f"{source.path}: {cause}")
    return outcome


class _Job:
    def __init__(self, outcome: Outcome, detector: Detector, settings: Settings) -> None:
        self.outcome, self.detector, self.settings = outcome, detector, settings
        self.source = source = outcome.source
        self.path, self.folder = settings.base / source.path, settings.base / outcome.folder
        self.gpx = settings.base / settings.gpx if settings.gpx else None
        self.earlier = read_record(self.folder) or Record(source.identity, files={})

    def run(self, report: Report) -> None:
        detection_key, position_key = self._detection_key(), self._position_key()
        survey = self._finished_survey(detection_key)
        if survey is None:
            self.outcome.record.detection_key = detection_key
            survey = self._detect(report)
        else:
            self.outcome.record, self.outcome.skipped = self.earlier, True
            if self.earlier.position_key == position_key and not self._lost(in_list=True):
                self.outcome.survey = _moved(survey, self.source.path)
                return
            self._reopen_list()
        record, survey = self.outcome.record, _moved(survey, self.path)
        record.position_notes = locate(survey, self.gpx, self.settings.gpx_offset)
        record.position_key, record.finished = position_key, True
        survey = _moved(survey, self.source.path)
        self._close(survey)
        self.outcome.survey = survey

    def _detection_key(self) -> str:
        settings, images = self.settings, self.source.images
        if images:
            inputs = [(path.name, _stamp(settings.base / path)) for path in images]
        else:
            span = float(settings.start), settings.end, settings.every, settings.stream
            inputs = [(str(span), _stamp(self.path))]
        outputs = settings.explain, settings.labels and settings.labels.value
        return digest(tsdetect.__version__, self.detector.fingerprint, inputs, outputs)

    def _position_key(self) -> str:
        gpx = self.gpx or (None if self.source.images else find_gpx(self.path))
        track = gpx and (gpx.resolve().as_posix(), _stamp(gpx))
        return digest(track, self.settings.gpx_offset, has_exiftool())

    def _finished_survey(self, detection_key: str) -> Survey | None:
        earlier = self.earlier
        drawn = (folders.VIDEO, f"{folders.PICTURES}/")
        has_pictures = any(name.startswith(drawn) for name in earlier.files or ())
        if (
            earlier.finished
            and earlier.detection_key == detection_key
            and (has_pictures or not self.settings.video)
            and not (self.settings.force or earlier.errors or self._lost(in_list=False))
        ):
            with suppress(TsdetectError, json.JSONDecodeError):
                return _recoded(load_survey(self.folder), json.loads)
        return None

    def _lost(self, in_list: bool) -> bool:
        """Whether a file of the sign list, or else of the frames, is gone or was left empty."""
        paths = (
            self.folder / name
            for name, checksum in (self.earlier.files or {}).items()
            if _is_of_list(name) == in_list and not checksum.startswith("0:")
        )
        return not all(path.exists() and path.stat().st_size for path in paths)

    def _detect(self, report: Report) -> Survey:
        surveyor = Surveyor(self.source, self.detector, self.settings, self.outcome.record)
        try:
            surveyor.run(self.folder, self._make_way, report)
        except (KeyboardInterrupt, TsdetectError):
            if self.outcome.record.frames:
                self._close(surveyor.survey)
            raise
        return surveyor.survey

    def _make_way(self) -> None:
        self.earlier.finished = False
        write_record(self.folder, self.earlier)
        self.outcome.notes += folders.clear(self.folder, self.earlier, FRAME_FILES + LIST_FILES)
        write_record(self.folder, self.outcome.record)

    def _reopen_list(self) -> None:
        """Only the positions have changed, so the frames need not be read again."""
        self.earlier.position_key = ""
        write_record(self.folder, self.earlier)
        self.outcome.notes += folders.clear(self.folder, self.earlier, LIST_FILES)

    def _close(self, survey: Survey) -> None:
        record = self.outcome.record
        # File names need not be valid UTF-8, which is all that a survey's file can hold.
        save_survey(_recoded(survey, json.dumps), self.folder)
        write_sign_list(self.folder, {self.folder: survey})
        of_frames = record.files or folders.checksums(self.folder, FRAME_FILES)
        record.files = {name: value for name, value in of_frames.items() if not _is_of_list(name)}
        record.files |= folders.checksums(self.folder, LIST_FILES)
        write_record(self.folder, record)


def _is_of_list(name: str) -> bool:
    return name in LIST_FILES or name.startswith(f"{folders.CROPS}/")


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None  # Reading it will tell the user why.
    return status.st_size, status.st_mtime_ns


def _moved(survey: Survey, path: Path) -> Survey:
    """Spell the survey's paths from `path`: the same source may be named in many ways."""
    return _recoded(survey, lambda old: str(path / Path(old).relative_to(survey.source)))


def _recoded(survey: Survey, change: Callable[[str], str]) -> Survey:
    signs = [replace(sign, image=sign.image and change(sign.image)) for sign in survey.signs]
    return replace(survey, source=change(survey.source), signs=signs)
