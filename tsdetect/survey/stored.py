"""All the signs of one source, and the file that keeps them."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tsdetect.errors import TsdetectError
from tsdetect.geo.egomotion import Step
from tsdetect.geo.timing import Timing
from tsdetect.survey.footage import Footage
from tsdetect.survey.sharing import shareable
from tsdetect.tracking.signs import Sign
from tsdetect.video.lapse import TimeLapse

SURVEY_FILE = "survey.msgpack"
SURVEY_VERSION = 2
CAMERA_TO_SIGN = 30.0  # metres at the last sighting, nine times in ten

type Fields = dict[str, Any]


class Survey(msgspec.Struct, kw_only=True):
    """The signs of one source, between the times of its first and last processed frames."""

    source: str
    signs: list[Sign]
    riders: list[Sign] = []  # those on vehicles; another track may clear them
    start: float = 0.0
    end: float = 0.0
    stills: bool = False
    recording: str = ""  # the digest of its content and stream
    private: bool = False
    row_threshold: float = 0.0  # that of the settings which it was found with
    looks_back: bool = False  # a rear camera
    lapse: TimeLapse = TimeLapse()
    recorded: float | None = None  # POSIX time of time zero, by the camera's clock
    route: list[list[tuple[float, float]]] = []  # unbroken stretches of latitude and longitude
    footage: Footage = msgspec.field(default_factory=Footage)
    egomotion: list[Step] = []
    timing: Timing | None = None
    version: int = SURVEY_VERSION


def save_survey(survey: Survey, folder: Path) -> None:
    """Paths are stored as JSON strings, since a file's name need not be valid UTF-8."""
    signs = [
        replace(sign, image=sign.image and stored_name(sign.image, survey.source))
        for sign in survey.signs
    ]
    stored = replace(survey, source=json.dumps(shareable(survey.source)), signs=signs)
    unfinished = folder / f".{SURVEY_FILE}.part"
    unfinished.write_bytes(msgspec.msgpack.encode(stored, enc_hook=lambda array: array.tolist()))
    unfinished.replace(folder / SURVEY_FILE)


def load_survey(folder: Path, source: Path | None = None) -> Survey:
    """`source` is where the recording is now."""
    path = folder / SURVEY_FILE
    try:
        fields = upgraded(msgspec.msgpack.decode(path.read_bytes()), "version", [_from_1], path)
        survey = msgspec.convert(fields, Survey, dec_hook=lambda _, rows: np.array(rows))
        survey.source = str(source or json.loads(survey.source))
        for sign in survey.signs:
            sign.image = sign.image and str(Path(survey.source, json.loads(sign.image)))
    except (OSError, ValueError, LookupError, TypeError, msgspec.DecodeError) as error:
        raise TsdetectError(f"{path} cannot be read ({error}): run its source again") from error
    return survey


def upgraded(
    fields: Fields, key: str, steps: Sequence[Callable[[Fields], None]], path: Path
) -> Fields:
    """`fields[key]` is the file's format, and `steps[n]` turns format n + 1 into the next."""
    newest = len(steps) + 1
    if fields[key] > newest:
        raise TsdetectError(f"{path} was written by a newer tsdetect. Upgrade to read it.")
    for step in steps[fields[key] - 1 :]:
        step(fields)
    return fields | {key: newest}


def _from_1(fields: Fields) -> None:
    """An image's path began with its source's, and a sign's position was the camera's."""
    for sign in fields["signs"]:
        if sign["latitude"] is not None:
            sign["camera_latitude"], sign["camera_longitude"] = sign["latitude"], sign["longitude"]
            sign["accuracy_m"] = CAMERA_TO_SIGN
        if sign["image"]:
            sign["image"] = stored_name(json.loads(sign["image"]), json.loads(fields["source"]))


def stored_name(image: str, source: str) -> str:
    return json.dumps(PurePath(image).relative_to(source).as_posix())
