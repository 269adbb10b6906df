"""Structs of arrays in a file: a zip of .npy arrays and a JSON header, never a pickle."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from tsdetect.errors import TsdetectError

type Upgrade = Callable[[Any], Any]  # From the JSON content of one format to that of the next.

HEADER = "header.json"
LARGEST = 2**30  # Bytes once unpacked.


class _Header(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]
    kind: str
    content: msgspec.Raw


def save(
    path: Path, value: Any, kind: str, upgrades: Sequence[Upgrade] = (), compress: bool = True
) -> None:
    """Write beside `path`, then rename, so that a crash never leaves half a file."""
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    partial = path.with_name(f".{path.name}.partial")
    with zipfile.ZipFile(partial, "w") as file:

        def store(array: np.ndarray | np.generic) -> Any:
            if isinstance(array, np.generic):
                return array.item()
            name, data = f"{len(file.filelist)}.npy", io.BytesIO()
            np.save(data, array, allow_pickle=False)
            file.writestr(zipfile.ZipInfo(name), data.getbuffer(), method)
            return name

        content = msgspec.Raw(msgspec.json.encode(value, enc_hook=store))
        header = msgspec.json.encode(_Header(len(upgrades) + 1, kind, content))
        file.writestr(zipfile.ZipInfo(HEADER), header, method)
    partial.replace(path)


def is_archive(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as file:
        return HEADER in file.namelist()


def kind_of(path: Path) -> str | None:
    """What the file says it holds. For a damaged file, `load` says what is wrong."""
    try:
        with zipfile.ZipFile(path) as file, file.open(HEADER) as header:
            return msgspec.json.decode(header.read(LARGEST), type=_Header).kind
    except Exception:
        return None


def load[T](
    path: Path,
    type_: type[T],
    kind: str,
    upgrades: Sequence[Upgrade] = (),
    check: Callable[[T], object] = id,
) -> T:
    """`upgrades` has a step for each earlier format, from 1 on."""
    version = len(upgrades) + 1
    try:
        with zipfile.ZipFile(path) as file:
            if sum(entry.file_size for entry in file.filelist) > LARGEST:
                raise TsdetectError(f"{path}: over the {LARGEST >> 20} MB limit for a {kind}")
            header = msgspec.json.decode(file.read(HEADER), type=_Header)
            if header.kind != kind:
                raise TsdetectError(f"{path}: holds a {header.kind}, not a {kind}")
            if header.format > version:
                raise TsdetectError(
                    f"{path}: {kind} format {header.format} is newer than this tsdetect reads "
                    f"({version}); upgrade tsdetect"
                )

            @cache  # However often the header names an array, it is in memory once.
            def fetch(name: str) -> np.ndarray:
                return np.load(io.BytesIO(file.read(name)), allow_pickle=False)

            content = msgspec.json.decode(header.content)
            for upgrade in upgrades[header.format - 1 :]:
                content = upgrade(content)
            value = msgspec.convert(content, type_, dec_hook=lambda _, name: fetch(name))
        check(value)
        return value
    except TsdetectError:
        raise
    except Exception as error:  # Damage surfaces as any of zip's, zlib's, JSON's or NumPy's errors.
        raise TsdetectError(
            f"{path}: not a tsdetect {kind}, or damaged ({error}); copy or build it again"
        ) from None


def digest(value: Any) -> str:
    """A hash of what `save` would store. A path stands for its file's size and time."""

    def summarise(part: Path | np.ndarray | np.generic) -> Any:
        if isinstance(part, Path):
            status = part.stat()
            return str(part.resolve()), status.st_size, status.st_mtime_ns
        return part.shape, hashlib.sha256(np.ascontiguousarray(part).data).hexdigest()

    return hashlib.sha256(msgspec.json.encode(value, enc_hook=summarise)).hexdigest()[:16]
