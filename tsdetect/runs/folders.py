"""Which output folders and files are tsdetect's own, and whether their run finished.

Nothing is overwritten or deleted in a folder unless its `run.json` says that tsdetect wrote it,
and a file that was edited since is moved aside.
"""

import json
import zlib
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import msgspec

from tsdetect.machine import Machine

RECORD = "run.json"
LOCK = ".lock"
LOG = "detections.jsonl"
VIDEO = "annotated.mp4"
PICTURES = "annotated"
DATASET = "dataset"
CROPS = "crops"
KEPT = "kept"
FORMAT = 1

# Patterns for all that a run writes beside its record.
LIST_FILES = ("signs.csv", "signs.geojson", "signs.gpx", "report.html", f"{CROPS}/sign-[0-9]*.jpg")
DATASET_FILES = ("images/*.jpg", "labels/*.txt", "annotations.json", "data.yaml")
FRAME_FILES = (LOG, VIDEO, f"{PICTURES}/**/*.jpg", *(f"{DATASET}/{one}" for one in DATASET_FILES))
CHECKED_BYTES = 1 << 24


class Record(msgspec.Struct, tag_field="written_by", tag="tsdetect"):
    """`run.json`. `source` is empty for the folder of a combined list.

    The keys are digests of everything that decides the detections and the positions. `stage_ms`
    sums each stage over all frames, which took `seconds`.
    `files` has a checksum for each file written, and is None
    until the run has closed them.
    """

    source: str
    format: int = FORMAT
    finished: bool = False
    detection_key: str = ""
    position_key: str = ""
    frames: int = 0
    seconds: float = 0.0
    machine: Machine | None = None
    stage_ms: dict[str, float] = {}
    warnings: list[str] = []
    position_notes: list[str] = []
    errors: list[str] = []
    files: dict[str, str] | None = None


def read_record(folder: Path) -> Record | None:
    """None unless tsdetect wrote `folder`, in a format that this release knows."""
    try:
        fields = json.loads((folder / RECORD).read_bytes())
        record = msgspec.convert(fields, Record)
    except (OSError, ValueError, msgspec.ValidationError):
        return None
    return record if "written_by" in fields and record.format <= FORMAT else None


def write_record(folder: Path, record: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{RECORD}"
    draft.write_text(json.dumps(msgspec.to_builtins(record), indent=2) + "\n")
    draft.replace(folder / RECORD)


def claim_folder(out: Path, name: str, source: str) -> Path:
    """Mark as this source's the first of `out/name`, `out/name-2`... that holds nothing."""
    reserved = {RECORD, CROPS, KEPT, *LIST_FILES}
    for folder in _numbered(out / name):
        if folder.name.lower() not in reserved and _is_free(folder):
            break
    write_record(folder, Record(source, files={}))
    return folder


def release_if_unused(folder: Path) -> None:
    """Take back a claim under which nothing was written."""
    if all(path.name in (RECORD, LOCK) for path in folder.iterdir()):
        for path in list(folder.iterdir()):
            path.unlink()
        folder.rmdir()


def matching(folder: Path, patterns: Sequence[str]) -> dict[str, Path]:
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): path for path in paths}


def checksums(folder: Path, patterns: Sequence[str]) -> dict[str, str]:
    return {name: _checksum(path) for name, path in sorted(matching(folder, patterns).items())}


def clear(folder: Path, record: Record, patterns: Sequence[str]) -> list[str]:
    """Make way for new files of these patterns, and return what the user should be told."""
    kept = next(place for place in _numbered(folder / KEPT) if not place.exists())
    moved = []
    for name, path in matching(folder, patterns).items():
        if record.files is None or record.files.get(name) == _checksum(path):
            path.unlink()
        else:
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(kept / name)
            moved.append(name)
    if not moved:
        return []
    more = f" and {len(moved) - 1} more" if len(moved) > 1 else ""
    return [f"{moved[0]}{more} had been edited or added since the last run; moved to {kept}"]


def _checksum(path: Path) -> str:
    if not path.is_file():
        return "not a file"
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{zlib.crc32(file.read(CHECKED_BYTES)):08x}"


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in count(2))


def _is_free(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists() and not folder.is_symlink()
    return all(path.name in (f".{RECORD}", LOCK) for path in folder.iterdir())
