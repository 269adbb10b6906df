"""What every learner needs: threads, progress bars, seeded randomness and a cache of steps."""

import ast
import inspect
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from tsdetect.errors import TsdetectError
from tsdetect.machine import usable_cores
from tsdetect.model import archive
from tsdetect.parallel import ordered_map

CACHE_KIND = "training step"
ROOT = Path(__file__).parents[2]


@dataclass
class Context:
    seed: int = 0
    threads: int = field(default_factory=usable_cores)
    cache: Path | None = None
    progress: Progress | None = None

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """A stream of its own for each purpose, so neither threads nor resuming change results."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *indices])

    def track[T](self, items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
        if self.progress is None or not title:
            yield from items
        else:
            task = self.progress.add_task(title, total=total)
            yield from self.progress.track(items, total=total, task_id=task)
            self.progress.remove_task(task)

    def map[T, R](
        self, function: Callable[[T], R], items: Sequence[T], title: str = ""
    ) -> Iterator[R]:
        """Results in order, computed on all threads and only a few ahead of the consumer."""
        return self.track(
            ordered_map(function, items, self.threads, ahead=3 * self.threads), title, len(items)
        )

    def cached[T](self, name: str, inputs: Any, type_: type[T], compute: Callable[[], T]) -> T:
        """`compute()`, or what it gave before for the same `inputs`, seed and code."""
        if self.cache is None:
            return compute()
        code = code_version(Path(inspect.getfile(getattr(compute, "func", compute))))
        path = self.cache / f"{name}-{archive.digest([code, self.seed, inputs])}.npz"
        with suppress(TsdetectError):  # A missing or damaged step is computed again.
            return archive.load(path, type_, CACHE_KIND)
        value = compute()
        self.cache.mkdir(parents=True, exist_ok=True)
        archive.save(path, value, CACHE_KIND, compress=False)
        return value


@contextmanager
def open_context(
    seed: int, threads: int | None, cache: Path | None, progress: Progress
) -> Iterator[Context]:
    """Cached steps outlive an interrupted run, and are removed after one that ends well."""
    with progress:
        yield Context(seed, threads or usable_cores(), cache, progress)
    if cache and cache.is_dir():
        for step in filter(archive.is_archive, cache.glob("*.npz")):
            step.unlink()
        with suppress(OSError):
            cache.rmdir()


@cache
def code_version(file: Path) -> str:
    """A hash of a module's code and of all of ours that it imports, however indirectly."""
    trees, waiting = {}, [file]
    while waiting:
        if (file := waiting.pop()) in trees or not file.is_file():
            continue
        trees[file] = ast.parse(file.read_bytes())
        for node in ast.walk(trees[file]):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", None) or ""
                names = [package, *(f"{package}.{alias.name}" for alias in node.names)]
                names = [
                    name.strip(".") for name in names if name.strip(".").startswith("tsdetect.")
                ]
                waiting += [ROOT / f"{name.replace('.', '/')}.py" for name in names]
    return archive.digest(sorted(map(ast.dump, trees.values())))
