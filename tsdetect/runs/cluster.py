"""Spread sources over a Dask cluster whose workers see the same files at the same paths."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from pathlib import Path

from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.runs.folders import Record
from tsdetect.runs.job import Outcome, run_recording
from tsdetect.runs.recordings import Recording
from tsdetect.runs.work import RunOptions

CONNECT_SECONDS = 10

_detectors: dict[str, Detector] = {}  # A worker keeps the last one it loaded.


def run_on_cluster(
    address: str,
    places: Mapping[Recording, Path],
    load: Callable[[], Detector],
    options: RunOptions,
    tell: Callable[[str], None],
) -> Generator[Outcome]:
    """Outcomes as they finish. Dask gives the sources of a worker that dies to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise TsdetectError(
            f"no Dask scheduler answers at {address}. Give the address that it printed, "
            "such as tcp://HOST:8786."
        ) from None
    options = replace(options, base=options.base.absolute())
    with client:
        if not client.nthreads():
            tell("The scheduler has no workers yet; waiting for one.")
        futures = {
            client.submit(_work, recording, folder, load, options, pure=False): recording
            for recording, folder in places.items()
        }
        for future in as_completed(list(futures), loop=client.loop):
            recording = futures.pop(future)
            if future.cancelled():
                raise TsdetectError("the scheduler was lost. Run again to finish the rest.")
            try:
                yield future.result()
            except KilledWorker:
                path = recording.source.path
                errors = [f"{path}: every worker that took this source died."]
                yield Outcome(recording, places[recording], Record(str(path), errors=errors))


def _work(
    recording: Recording, folder: Path, load: Callable[[], Detector], options: RunOptions
) -> Outcome:
    if not (options.base / folder).is_dir():
        raise TsdetectError(
            f"a worker cannot see {options.base / folder}. Sources and --out must be on storage "
            "that every worker has at the same path."
        )
    fingerprint = recording.work.detector
    detector = _detectors.get(fingerprint) or load()
    if detector.fingerprint != fingerprint:
        raise TsdetectError("a worker has another model. Install the same tsdetect everywhere.")
    _detectors.clear()
    _detectors[fingerprint] = detector
    return run_recording(recording, folder, detector, options)
