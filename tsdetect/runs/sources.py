"""From the paths that a user names to the videos and sets of images in them."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tsdetect.errors import TsdetectError
from tsdetect.runs.folders import CROPS, KEPT, read_record
from tsdetect.video.images import IMAGE_SUFFIXES, find_files
from tsdetect.video.reader import VIDEO_SUFFIXES

# Phones write these. They cannot be read, and the user should hear of it.
PHOTO_SUFFIXES = IMAGE_SUFFIXES | {".heic", ".heif"}


@dataclass(frozen=True)
class Source:
    """What gets one output folder: a video, or the `images` at or below `path`.

    `identity` is the same however the path is spelt, and tells sources of one name apart.
    """

    path: Path
    name: str
    identity: str
    images: tuple[Path, ...] = ()


def find_sources(paths: Sequence[Path]) -> tuple[list[Source], list[str]]:
    """The sources, each once, and a line for each path that gives none."""
    sources, errors = [], []
    loose_images: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        try:
            if path.is_dir():
                sources += _in_folder(path)
            elif not path.is_file():
                raise TsdetectError(_not_a_file(path))
            elif path.suffix.lower() in PHOTO_SUFFIXES:
                loose_images[path.parent].append(path)
            else:
                sources.append(_single(path))
        except TsdetectError as error:
            errors.append(str(error))
        except OSError as error:
            errors.append(f"{path}: {error.strerror}.")
    for parent, named in loose_images.items():
        images = tuple(sorted(set(named)))
        if len(images) == 1:
            sources.append(_single(images[0], images))
        else:
            choice = digest([image.name for image in images])
            sources.append(_image_set(parent, images, f" (selection {choice})"))
    return list({source.identity: source for source in sources}.values()), errors


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def _in_folder(folder: Path) -> list[Source]:
    files = find_files(folder, VIDEO_SUFFIXES | PHOTO_SUFFIXES, skip=_is_output)
    images = tuple(path for path in files if path.suffix.lower() in PHOTO_SUFFIXES)
    sources = [_single(path) for path in files if _is_video(path)]
    if images:
        sources.append(_image_set(folder, images))
    if not sources:
        raise TsdetectError(f"{folder}: no videos or images in this folder or below it.")
    return sources


def _is_video(path: Path) -> bool:
    if path.suffix.lower() != ".ts":
        return path.suffix.lower() in VIDEO_SUFFIXES
    try:  # Text files, such as TypeScript, share the suffix.
        with path.open("rb") as file:
            opening = file.read(4096)
    except OSError:
        return True
    return not opening or b"\0" in opening


def _is_output(folder: Path) -> bool:
    if folder.name.partition("-")[0] in (CROPS, KEPT) and read_record(folder.parent):
        return True
    record = read_record(folder)
    return record is not None and bool(record.source)


def _single(path: Path, images: tuple[Path, ...] = ()) -> Source:
    return Source(path, path.stem.strip(". ") or "video", str(path.resolve()), images)


def _image_set(folder: Path, images: tuple[Path, ...], selection: str = "") -> Source:
    resolved = folder.resolve()
    return Source(folder, resolved.name or "images", f"{resolved}{selection}", images)


def _not_a_file(path: Path) -> str:
    if path.exists() or path.parts[0].endswith(":") or str(path).isdigit():
        # A stream's address may hold a password, so it is not repeated.
        return "`run` reads files and folders. For a camera or a stream, use `tsdetect live`."
    return f"{path}: no such file or folder."
