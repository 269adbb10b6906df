"""Spread sources over a Dask cluster whose workers see the same files at the same paths."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.runs.folders import Record
from tsdetect.runs.job import Outcome, run_source
from tsdetect.runs.sources import Source
from tsdetect.runs.surveying import Settings

CONNECT_SECONDS = 10

_detectors: dict[str, Detector] = {}  # A worker keeps the last one it loaded.


def run_on_cluster(
    address: str,
    places: Mapping[Source, Path],
    load: Callable[[], Detector],
    fingerprint: str,
    settings: Settings,
    tell: Callable[[str], None],
) -> Iterator[Outcome]:
    """Outcomes as they finish. Dask gives the sources of a worker that dies to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'tsdetect[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise TsdetectError(
            f"no Dask scheduler answers at {address}. Give the address that it printed, "
            "such as tcp://HOST:8786."
        ) from None
    settings = replace(settings, base=settings.base.absolute())
    with client:
        if not client.nthreads():
            tell("The scheduler has no workers yet; waiting for one.")
        futures = {
            client.submit(_work, source, folder, load, fingerprint, settings, pure=False): source
            for source, folder in places.items()
        }
        for future in as_completed(list(futures), loop=client.loop):
            source = futures.pop(future)
            if future.cancelled():
                raise TsdetectError("the scheduler was lost. Run again to finish the rest.")
            try:
                yield future.result()
            except KilledWorker:
                errors = [f"{source.path}: every worker that took this source died."]
                yield Outcome(source, places[source], Record(source.identity, errors=errors))


def _work(
    source: Source, folder: Path, load: Callable[[], Detector], fingerprint: str, settings: Settings
) -> Outcome:
    if not (settings.base / folder).is_dir():
        raise TsdetectError(
            f"a worker cannot see {settings.base / folder}. Sources and --out must be on storage "
            "that every worker has at the same path."
        )
    detector = _detectors.get(fingerprint) or load()
    if detector.fingerprint != fingerprint:
        raise TsdetectError("a worker has another model. Install the same tsdetect everywhere.")
    _detectors.clear()
    _detectors[fingerprint] = detector
    return run_source(source, folder, detector, settings)
