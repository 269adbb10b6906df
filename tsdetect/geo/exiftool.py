"""Fixes inside a video, in whichever maker's format ExifTool knows."""

import json
import math
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

from tsdetect.errors import TsdetectError
from tsdetect.geo.route import Fix, posix_time

TAGS = "SampleTime", "GPSLatitude", "GPSLongitude", "GPSDateTime", "GPSMeasureMode", "GPSStatus"
# -ee3 finds streams that a transport stream does not declare; -u, GPS9 where it is not understood.
OPTIONS = "-json", "-n", "-G3", "-ee3", "-u", "-*GPS9", "-Warning", "-api", "LargeFileSupport=1"
# Starting ExifTool takes longer than reading a short clip, so those share a start.
BATCH_FILES, BATCH_BYTES = 64, 2**28

type Answer = dict[str, Any]

_expected: dict[Path, Answer | None] = {}
_asking = Lock()


@contextmanager
def expecting(videos: Sequence[Path]) -> Iterator[None]:
    """These will be read, in this order."""
    _expected.update(dict.fromkeys(video.absolute() for video in videos))
    try:
        yield
    finally:
        _expected.clear()


def find_exiftool() -> str | None:
    return shutil.which("exiftool")


def read_embedded(video: Path) -> Iterator[Fix]:
    output = _answer(video.absolute())
    documents: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in output.items():
        group, _, tag = key.partition(":")
        if group.startswith("Doc"):
            documents[group][tag] = value
    samples = [sample for sample in documents.values() if "GPSLatitude" in sample]
    if not samples and any(key.endswith("GPS9") for key in output):
        raise TsdetectError(
            "this ExifTool is too old to read GoPro's GPS9: install the newest from exiftool.org"
        )
    # ExifTool makes up the times that some formats lack, from the camera's clock.
    made_up = any("Approximating GPSDateTime" in str(value) for value in output.values())
    for sample in samples:
        time, north, east = (_number(sample.get(tag)) for tag in TAGS[:3])
        if sample.get("GPSMeasureMode") == 0 or sample.get("GPSStatus") == "V":
            yield Fix(math.nan, time=time)
        else:
            utc = posix_time(str(sample.get("GPSDateTime")).replace(":", "-", 2))
            yield Fix(math.nan if made_up else utc, north, east, time=time)


def _answer(video: Path) -> Answer:
    # Where a file is missing or gets no answer, each is asked alone.
    with _asking, suppress(OSError, ValueError, TsdetectError):
        if video in _expected and _expected[video] is None and len(batch := _batch(video)) > 1:
            _expected.update(list(zip(batch, _run(batch), strict=True)))
    return _expected.pop(video, None) or _run([video])[0]


def _batch(first: Path) -> list[Path]:
    waiting = [video for video, answer in list(_expected.items()) if answer is None]
    batch, size = list[Path](), 0
    for video in islice(waiting, waiting.index(first), None):
        size += video.stat().st_size
        if batch and (size > BATCH_BYTES or len(batch) == BATCH_FILES):
            break
        batch.append(video)
    return batch


def _run(videos: Sequence[Path]) -> list[Answer]:
    if not (program := find_exiftool()):
        raise TsdetectError(
            "GPS inside videos is not read, as ExifTool is missing: install it from exiftool.org"
        )
    tags, names = (f"-{tag}" for tag in TAGS), b"".join(map(_line, videos))
    command = [program, *OPTIONS, *tags, "-charset", "filename=utf8", "-@", "-"]
    try:
        # Killed by the terminal's Ctrl-C, it would leave a clip on another thread without fixes.
        done = subprocess.run(command, input=names, capture_output=True, start_new_session=True)
        return json.loads(done.stdout.decode(errors="replace"))
    except (OSError, ValueError) as error:
        raise TsdetectError(
            f"ExifTool gave no answer: check that `{program} -ver` works"
        ) from error


def _line(video: Path) -> bytes:
    """Windows garbles names on a command line, so each goes in as a line of UTF-8."""
    name = os.fsencode(video)
    if b"\n" in name:
        name = b"#[CSTR]" + name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n")
    return name + b"\n"


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else math.nan
