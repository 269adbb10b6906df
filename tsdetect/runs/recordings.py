"""A recording is known by its content: not by its name, its folder or its date."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tsdetect.geo.sources import logs_beside
from tsdetect.runs.sources import Source
from tsdetect.runs.work import RunOptions, Work

# A card is too large to read twice. Compressed footage differs all through if it differs at all.
READ_WHOLE, SAMPLES, SAMPLE_BYTES = 1 << 23, 64, 1 << 14


@dataclass(frozen=True)
class Recording:
    """Where it is read, what is asked of it, and the other files with the same content."""

    source: Source
    work: Work
    copies: list[Path] = field(default_factory=list, compare=False)


def find_recordings(
    sources: Sequence[Source], options: RunOptions, detector: str
) -> tuple[list[Recording], list[str]]:
    """Each recording once, and a line for each file that cannot be read."""
    found: dict[str, list[Source]] = {}
    errors = []
    for source in sources:
        try:
            found.setdefault(_identity(source), []).append(source)
        except OSError as error:
            errors.append(f"{source.path}: {error.strerror}.")
    recordings = []
    for identity, same in found.items():
        original, *copies = sorted(same, key=_preference) if len(same) > 1 else same
        work = options.work(identity, detector, bool(original.images))
        recordings.append(Recording(original, work, [copy.path for copy in copies]))
    return recordings, errors


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        content = hashlib.sha256(b"%d:" % size)
        count, length = (SAMPLES, SAMPLE_BYTES) if size > READ_WHOLE else (1, size)
        for sample in range(count):
            file.seek((size - length) * sample // (SAMPLES - 1))
            content.update(file.read(length))
    return content.hexdigest()[:32]


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def _identity(source: Source) -> str:
    if source.images in ((), (source.path,)):
        return content_digest(source.path)
    # An image that cannot be read is named when its turn comes.
    return digest(
        [
            (path.relative_to(source.path).parts, os.access(path, os.R_OK) and content_digest(path))
            for path in source.images
        ]
    )


def _preference(source: Source) -> tuple[bool, int]:
    """The copy with a GPS log beside it, then the one outside a protected or event subfolder."""
    return not logs_beside(source.path), len(source.path.parts)
