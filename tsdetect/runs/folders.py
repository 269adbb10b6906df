"""Which output folders and files are tsdetect's own, and whether their run finished.

A file is deleted only if its folder's `run.json` has its checksum. Any other is moved aside.
"""

import glob
import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

import msgspec

from tsdetect.geo.timing import Timing
from tsdetect.machine import Machine
from tsdetect.runs.work import Work
from tsdetect.survey.sharing import shareable
from tsdetect.survey.stored import SURVEY_FILE, Fields, upgraded
from tsdetect.video.lapse import TimeLapse

RECORD = "run.json"
LOCK = ".lock"
DRAFT = ".part"
LOG = "detections.jsonl"
VIDEO = "annotated.mp4"
PICTURES = "annotated"
DATASET = "dataset"
CROPS = "crops"
KEPT = "kept"
UNFINISHED = "unfinished"
FORMAT = 2

# Patterns for all that a run writes beside its record.
LIST_FILES = (
    *("signs.csv", "signs.geojson", "signs.gpx", "signs.osm", "report.html"),
    f"{CROPS}/sign-[0-9]*.jpg",
)
DATASET_FILES = ("images/*.jpg", "labels/*.txt", "annotations.json", "data.yaml")
FRAME_FILES = (LOG, VIDEO, f"{PICTURES}/**/*.jpg", *(f"{DATASET}/{one}" for one in DATASET_FILES))


class Record(msgspec.Struct, tag_field="written_by", tag="tsdetect"):
    """`run.json`, of one source's `work` or, if `source` is empty, of a list of those `listed`.

    `position_key` is a digest of all that decides the positions. `stage_ms` sums each stage over
    all frames, which took `seconds`. `files` has a checksum for each file that was closed.

    A list's `members` are the folders of its sources: in its own folder or, if it `is_beside`
    them, in the one above. Of its inputs, `failed` has the errors of those that gave nothing, and
    `copies` the original of those that were not read.
    """

    source: str
    format: int = FORMAT
    finished: bool = False
    work: Work | None = None
    listed: list[Work] | None = None
    members: list[str] | None = None
    is_beside: bool = False
    failed: dict[str, list[str]] = {}
    copies: dict[str, str] = {}
    lapse: TimeLapse | None = None
    timing: Timing | None = None
    position_key: str = ""
    decisions_key: str = ""
    frames: int = 0
    seconds: float = 0.0
    machine: Machine | None = None
    stage_ms: dict[str, float] = {}
    warnings: list[str] = []
    position_notes: list[str] = []
    errors: list[str] = []
    files: dict[str, str] = {}


def read_record(folder: Path) -> Record | None:
    """None unless tsdetect wrote `folder`. Raises if a newer release did."""
    try:
        fields = json.loads((folder / RECORD).read_bytes())
        if fields["written_by"] != "tsdetect":
            return None
        return msgspec.convert(upgraded(fields, "format", [_from_1], folder / RECORD), Record)
    except OSError, ValueError, LookupError, TypeError, msgspec.ValidationError:
        return None


def _from_1(fields: Fields) -> None:
    """It knew a recording only by its path. With no `work`, nothing can take its place."""
    fields["files"] = fields["files"] or {}


def write_record(folder: Path, record: Record) -> None:
    fields = msgspec.to_builtins(record) | {"source": shareable(record.source)}
    for lines in ("warnings", "position_notes", "errors"):
        fields[lines] = [shareable(line) for line in fields[lines]]
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{RECORD}"
    draft.write_text(json.dumps(fields, indent=2) + "\n")
    draft.replace(folder / RECORD)


def has_results(folder: Path, record: Record, wanted: Work) -> bool:
    """Whether `wanted` was finished here, and its files are still there."""
    return (
        record.finished
        and not record.errors
        and record.work is not None
        and record.work.gives(wanted)
        and not has_lost(folder, record, of_list=False)
        and record.files.get(SURVEY_FILE) == _checksum(folder / SURVEY_FILE)
    )


def may_replace(record: Record, wanted: Work) -> bool:
    if record.work is None:
        return False
    return wanted.covers(record.work) if record.finished else wanted.spans(record.work)


def has_lost(folder: Path, record: Record, of_list: bool) -> bool:
    """Whether a file of the sign list, or else of the frames, is gone or was left empty."""
    paths = (
        folder / name
        for name, checksum in record.files.items()
        if _is_among(name, LIST_FILES) == of_list and not checksum.startswith("0:")
    )
    return not all(path.exists() and path.stat().st_size for path in paths)


def claim_folder(out: Path, name: str, source: str, work: Work | None = None) -> Path:
    """Mark as this source's the first of `out/name`, `out/name-2`... that holds nothing."""
    reserved = {RECORD, CROPS, KEPT, *LIST_FILES}
    for folder in _numbered(out / name):
        if folder.name.lower() not in reserved and is_free(folder):
            break
    write_record(folder, Record(source, work=work))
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


class Renewal:
    """Puts new files in place of those that match `patterns`, and keeps `files` true of them."""

    def __init__(self, folder: Path, files: dict[str, str], patterns: Sequence[str]) -> None:
        self._folder, self._files = folder, files
        self._old = dict.fromkeys(name for name in files if _is_among(name, patterns))
        self._old |= dict.fromkeys(matching(folder, patterns))
        self._kept = next(place for place in _numbered(folder / KEPT) if not place.exists())
        self._moved: list[str] = []

    def write(self, name: str, data: bytes) -> None:
        """A reader sees the old file or the new, never a part."""
        path, checksum = self._folder / name, f"{len(data)}:{zlib.crc32(data):08x}"
        present = _checksum(path) if name in self._old else None
        if present != checksum:
            draft = self._folder / DRAFT
            draft.write_bytes(data)
            if name in self._old:
                self._make_way(name, present)
            draft.replace(path)
        self._old.pop(name, None)
        self._files[name] = checksum

    def finish(self) -> list[str]:
        """Clear away the files that were not written again, and return notes for the user."""
        for name in self._old:
            if self._make_way(name, _checksum(self._folder / name)):
                (self._folder / name).unlink()
            self._files.pop(name, None)
        if not (moved := self._moved):
            return []
        what = moved[0] + (f" and {len(moved) - 1} more" if len(moved) > 1 else "")
        return [f"{what} had been edited, added or left unfinished; moved to {self._kept}"]

    def _make_way(self, name: str, checksum: str | None) -> bool:
        """Whether the file is ours. One that is not is moved aside."""
        if self._files.get(name) == checksum:
            return True
        if os.path.lexists(self._folder / name):
            (self._kept / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).rename(self._kept / name)
            self._moved.append(name)
        return False


def clear(folder: Path, record: Record, patterns: Sequence[str]) -> list[str]:
    """Make way for new files of these patterns, and return what the user should be told."""
    return Renewal(folder, record.files, patterns).finish()


def _is_among(name: str, patterns: Sequence[str]) -> bool:
    return bool(_pattern(tuple(patterns)).match(name))


@cache
def _pattern(patterns: tuple[str, ...]) -> re.Pattern[str]:
    each = (glob.translate(one, recursive=True, include_hidden=True, seps="/") for one in patterns)
    return re.compile("|".join(each))


def _checksum(path: Path) -> str:
    if not path.is_file():
        return "not a file"
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()}:{crc:08x}"


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in count(2))


def is_free(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists() and not folder.is_symlink()
    return all(path.name in (f".{RECORD}", LOCK) for path in folder.iterdir())
