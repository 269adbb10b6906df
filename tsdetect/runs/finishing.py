"""The end of a recording's run, from a file or a camera: its sign list and its record."""

from pathlib import Path

from tsdetect.reports.exports import write_sign_list
from tsdetect.runs.folders import FRAME_FILES, LIST_FILES, Record, checksums, write_record
from tsdetect.survey.stored import SURVEY_FILE, Survey, save_survey


def finish_run(folder: Path, survey: Survey, record: Record) -> None:
    """The checksums that `record` has are kept, so that an edited file is never taken for ours."""
    record.files = record.files or checksums(folder, FRAME_FILES)
    record.timing = survey.timing
    is_finished, record.finished = record.finished, False
    try:
        save_survey(survey, folder)
        write_sign_list(folder, {folder: survey})
        record.finished = is_finished
    finally:
        record.files |= checksums(folder, (*LIST_FILES, SURVEY_FILE))
        write_record(folder, record)
