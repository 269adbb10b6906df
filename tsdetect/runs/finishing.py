"""The end of a recording's run, from a file or a camera: its sign list and its record."""

from pathlib import Path

from tsdetect.runs.folders import FRAME_FILES, Record, checksums, write_record
from tsdetect.runs.results import write_list
from tsdetect.survey.stored import SURVEY_FILE, Survey, save_survey


def finish_run(folder: Path, survey: Survey, record: Record) -> list[str]:
    """Returns notes for the user. The checksums that `record` has are kept, so that an edited file
    is never taken for ours."""
    record.files = record.files or checksums(folder, FRAME_FILES)
    record.timing = survey.timing
    try:
        save_survey(survey, folder)
    except BaseException:
        record.finished = False
        write_record(folder, record)
        raise
    record.files |= checksums(folder, [SURVEY_FILE])
    return write_list(folder, record, {folder: record}, {folder: survey})[1]
