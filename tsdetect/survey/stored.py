"""All the signs of one source, and the file that keeps them."""

from pathlib import Path

import msgspec
import numpy as np

from tsdetect.errors import TsdetectError
from tsdetect.tracking.signs import Sign

SURVEY_FILE = "survey.msgpack"
SURVEY_VERSION = 1


class Survey(msgspec.Struct, kw_only=True):
    """The signs of one source, between the times of its first and last processed frames."""

    source: str
    signs: list[Sign]
    start: float = 0.0
    end: float = 0.0
    stills: bool = False
    recorded: float | None = None  # POSIX time of time zero, by the camera's clock
    route: list[list[tuple[float, float]]] = []  # unbroken stretches of latitude and longitude
    version: int = SURVEY_VERSION


class _Version(msgspec.Struct):
    version: int


def save_survey(survey: Survey, folder: Path) -> None:
    unfinished = folder / f".{SURVEY_FILE}.part"
    unfinished.write_bytes(msgspec.msgpack.encode(survey, enc_hook=lambda array: array.tolist()))
    unfinished.replace(folder / SURVEY_FILE)


def load_survey(folder: Path) -> Survey:
    path = folder / SURVEY_FILE
    try:
        stored = path.read_bytes()
        if msgspec.msgpack.decode(stored, type=_Version).version > SURVEY_VERSION:
            raise TsdetectError(f"{path} is from a newer tsdetect: upgrade, or run again")
        return msgspec.msgpack.decode(stored, type=Survey, dec_hook=lambda _, rows: np.array(rows))
    except (OSError, msgspec.DecodeError) as error:
        raise TsdetectError(f"{path} cannot be read ({error}): run its source again") from error
