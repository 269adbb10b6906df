"""Whole-image scores for files. A video gets each column's best over its frames."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.parallel import ordered_map
from tsdetect.runs.sources import Source, failure
from tsdetect.video.images import read_image
from tsdetect.video.reader import VideoReader


class Scored(NamedTuple):
    path: Path
    scores: np.ndarray | TsdetectError
    warnings: Sequence[str] = ()


def score_files(
    sources: Sequence[Source], score: Callable[[np.ndarray], np.ndarray], every: int, threads: int
) -> Iterator[Scored]:
    """A file that cannot be read gives its error, and the others go on."""

    def still(path: Path) -> Scored:
        try:
            return Scored(path, score(read_image(path)))
        except TsdetectError as error:
            return Scored(path, error)

    def video(path: Path) -> Scored:
        try:
            with VideoReader(path, every=every) as reader:
                scores = ordered_map(lambda frame: score(frame.image), reader, threads)
                return Scored(path, reduce(np.maximum, scores), reader.warnings)
        except Exception as error:
            return Scored(path, TsdetectError(failure(path, error)))

    for source in sources:
        yield from (
            ordered_map(still, source.images, threads) if source.images else [video(source.path)]
        )
