"""What every learner needs: threads, progress bars, seeded randomness and a cache of steps."""

import hashlib
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from rich.progress import Progress

from tsdetect.detector import limit_library_threads, usable_cores
from tsdetect.errors import TsdetectError
from tsdetect.model import archive

T = TypeVar("T")
R = TypeVar("R")

CACHE_KIND, CACHE_FORMAT = "training step", 1


@dataclass
class Context:
    seed: int = 0
    threads: int = field(default_factory=usable_cores)
    cache: Path | None = None
    progress: Progress | None = None

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """A stream of its own for each purpose, so neither threads nor resuming change results."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *indices])

    def track(self, items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
        if self.progress is None or not title:
            yield from items
        else:
            task = self.progress.add_task(title, total=total)
            yield from self.progress.track(items, total=total, task_id=task)
            self.progress.remove_task(task)

    def map(self, function: Callable[[T], R], items: Sequence[T], title: str = "") -> Iterator[R]:
        """Results in order, computed on all threads and only a few ahead of the consumer."""
        return self.track(self._map(function, items), title, len(items))

    def _map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        pool = ThreadPoolExecutor(self.threads)
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def cached(self, name: str, inputs: Any, type_: type[T], compute: Callable[[], T]) -> T:
        """`compute()`, or what it gave before for the same `inputs` and seed."""
        if self.cache is None:
            return compute()
        key = hashlib.sha256(msgspec.json.encode([self.seed, inputs], enc_hook=_digest))
        path = self.cache / f"{name}-{key.hexdigest()[:16]}.npz"
        with suppress(TsdetectError):  # A missing or damaged step is computed again.
            return archive.load(path, type_, CACHE_KIND, CACHE_FORMAT)
        value = compute()
        self.cache.mkdir(parents=True, exist_ok=True)
        archive.save(path, value, CACHE_KIND, CACHE_FORMAT, compress=False)
        return value


@contextmanager
def open_context(
    seed: int, threads: int | None, cache: Path | None, progress: Progress
) -> Iterator[Context]:
    """Cached steps outlive an interrupted run, and are removed after one that ends well."""
    limit_library_threads()
    with progress:
        yield Context(seed, threads or usable_cores(), cache, progress)
    if cache and cache.is_dir():
        for step in filter(archive.is_archive, cache.glob("*.npz")):
            step.unlink()
        with suppress(OSError):
            cache.rmdir()


def _digest(value: Path | np.ndarray | np.generic) -> Any:
    if isinstance(value, Path):
        status = value.stat()
        return str(value.resolve()), status.st_size, status.st_mtime_ns
    return value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
