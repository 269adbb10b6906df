"""Fixes inside a video, in whichever maker's format ExifTool knows."""

import json
import math
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tsdetect.errors import TsdetectError
from tsdetect.geo.route import Fix, posix_time

TAGS = "SampleTime", "GPSLatitude", "GPSLongitude", "GPSDateTime", "GPSMeasureMode", "GPSStatus"
# -ee3 finds streams that a transport stream does not declare; -u, GPS9 where it is not understood.
OPTIONS = "-json", "-n", "-G3", "-ee3", "-u", "-*GPS9", "-Warning", "-api", "LargeFileSupport=1"


def find_exiftool() -> str | None:
    return shutil.which("exiftool")


def read_embedded(video: Path) -> Iterator[Fix]:
    output = _run(video)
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


def _run(video: Path) -> dict[str, Any]:
    if not (program := find_exiftool()):
        raise TsdetectError(
            "GPS inside videos is not read, as ExifTool is missing: install it from exiftool.org"
        )
    # Windows garbles names on a command line, so the name goes in as a line of UTF-8.
    name = os.fsencode(video.absolute())
    if b"\n" in name:
        name = b"#[CSTR]" + name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n")
    tags = (f"-{tag}" for tag in TAGS)
    command = [program, *OPTIONS, *tags, "-charset", "filename=utf8", "-@", "-"]
    try:
        done = subprocess.run(command, input=name + b"\n", capture_output=True)
        return json.loads(done.stdout.decode(errors="replace"))[0]
    except (OSError, ValueError) as error:
        raise TsdetectError(
            f"ExifTool gave no answer: check that `{program} -ver` works"
        ) from error


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else math.nan
