"""Ask each video its rate and GPS fixes while the one before it is still being read."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from tsdetect.errors import TsdetectError
from tsdetect.geo import exiftool
from tsdetect.runs.folders import has_results, read_record
from tsdetect.runs.recordings import Recording
from tsdetect.runs.work import RunOptions
from tsdetect.survey.positions import time_lapse_of

AHEAD = 2  # The answers wait in their readers' caches, which hold four.


@contextmanager
def foreseen(
    places: Mapping[Recording, Path], options: RunOptions, threads: int
) -> Iterator[Iterable[Recording]]:
    """The recordings in order. With a thread to spare, work on the first begins at once."""
    videos = {
        recording: options.base / recording.source.path
        for recording, folder in places.items()
        if not recording.source.images
        and (options.force or not _is_finished(recording, options.base / folder))
    }

    def ask(recording: Recording) -> Recording:
        if recording in videos and not options.time_lapse:
            with suppress(TsdetectError, OSError):  # Its own run will meet the fault, and tell.
                time_lapse_of(videos[recording], options.stream)
        return recording

    pool = ThreadPoolExecutor(1, "tsdetect-foresight")
    try:
        with exiftool.expecting(list(videos.values())):
            yield pool.map(ask, places, buffersize=AHEAD) if threads > 1 else places
    finally:
        pool.shutdown(cancel_futures=True)


def _is_finished(recording: Recording, folder: Path) -> bool:
    record = read_record(folder)
    return record is not None and has_results(folder, record, recording.work)
