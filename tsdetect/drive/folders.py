"""Which output folders and files are tsdetect's own, and whether their run finished.

Nothing is overwritten or deleted in a folder unless its `run.json` says that tsdetect wrote it.
"""

import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import msgspec

RECORD = "run.json"
LOG = "detections.jsonl"
VIDEO = "annotated.mp4"
PICTURES = "annotated"
DATASET = "dataset"
FORMAT = 1


class Record(msgspec.Struct, tag_field="written_by", tag="tsdetect"):
    """`run.json`. The keys are digests of everything that decides the detections and positions.

    `stage_ms` sums each stage over all frames.
    """

    source: str
    format: int = FORMAT
    finished: bool = False
    detection_key: str = ""
    position_key: str = ""
    frames: int = 0
    stage_ms: dict[str, float] = {}
    warnings: list[str] = []
    errors: list[str] = []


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


def claim_folder(out: Path, name: str, source: str, *, reuse: bool = True) -> Path:
    """`out/name`, or `out/name-2` and so on: the first that is empty or, with `reuse`, holds an
    earlier run of `source`. It is marked as this source's before it is returned."""
    for folder in _candidates(out, name):
        record = read_record(folder)
        if reuse and record is not None and record.source == source:
            break
        if not folder.exists() or (folder.is_dir() and _is_empty(folder)):
            write_record(folder, Record(source))
            break
    return folder


def _candidates(out: Path, name: str) -> Iterator[Path]:
    yield out / name
    yield from (out / f"{name}-{number}" for number in count(2))


def _is_empty(folder: Path) -> bool:
    return all(path.name == f".{RECORD}" for path in folder.iterdir())
