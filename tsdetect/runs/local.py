"""Spread sources over this machine's cores."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from copy import copy
from itertools import accumulate
from pathlib import Path
from threading import Event

from tsdetect.detector import Detector
from tsdetect.geo import exiftool
from tsdetect.parallel import WAKE_SECONDS
from tsdetect.runs.folders import has_results, read_record
from tsdetect.runs.job import Outcome, run_recording
from tsdetect.runs.recordings import Recording
from tsdetect.runs.surveying import OnProgress
from tsdetect.runs.work import RunOptions
from tsdetect.survey.positions import time_lapse_of

MOST_AT_ONCE = 4  # More would only wait for Python's lock, and each holds its own frames.


def run_here(
    places: Mapping[Recording, Path],
    detector: Detector,
    options: RunOptions,
    warm_up: Callable[[], None],
    progress: Callable[[Recording], AbstractContextManager[OnProgress]],
) -> Generator[Outcome]:
    """Outcomes in order. Sources run side by side, as that wastes less than sharing out frames."""
    videos = {
        recording: options.base / recording.source.path
        for recording, folder in places.items()
        if not recording.source.images
        and (options.force or not _is_finished(recording, options.base / folder))
    }
    at_once, stopped = min(detector.threads, len(videos), MOST_AT_ONCE), Event()
    shares = _shares(videos)

    def run(recording: Recording) -> Outcome:
        own = copy(detector)
        own.threads = max(
            detector.threads // max(at_once, 1), round(detector.threads * shares.get(recording, 1))
        )
        with progress(recording) as show:

            def advance(done: int, expected: int | None) -> None:
                if stopped.is_set():
                    raise KeyboardInterrupt
                show(done, expected)

            return run_recording(recording, places[recording], own, options, advance)

    with exiftool.expecting(list(videos.values())):
        with ThreadPoolExecutor(1) as aside:
            if videos and detector.threads > 1 and not options.time_lapse:
                aside.submit(time_lapse_of, next(iter(videos.values())), options.stream)
            warm_up()
        if at_once < 2:
            yield from map(run, places)
            return
        pool = ThreadPoolExecutor(at_once, "tsdetect-source")
        try:
            for future in [pool.submit(run, recording) for recording in places]:
                while wait([future], WAKE_SECONDS).not_done:
                    pass
                yield future.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def _shares(videos: Mapping[Recording, Path]) -> dict[Recording, float]:
    """Each one's share of the bytes that are left on its turn, so that the last use all cores."""
    sizes = dict.fromkeys(reversed(list(videos)), 1)
    for recording, path in videos.items():
        with suppress(OSError):  # Its own run will meet the fault, and tell.
            sizes[recording] += path.stat().st_size
    left = accumulate(sizes.values())
    return {one: size / rest for (one, size), rest in zip(sizes.items(), left, strict=True)}


def _is_finished(recording: Recording, folder: Path) -> bool:
    record = read_record(folder)
    return record is not None and has_results(folder, record, recording.work)
