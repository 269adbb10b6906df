"""From the paths that a user names to the videos and sets of images in them."""

import errno
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tsdetect.errors import TsdetectError
from tsdetect.runs.folders import CROPS, KEPT, read_record
from tsdetect.survey.sharing import shareable
from tsdetect.video.images import IMAGE_SUFFIXES, find_files
from tsdetect.video.reader import VIDEO_SUFFIXES

# Phones write these. They cannot be read, and the user should hear of it.
PHOTO_SUFFIXES = IMAGE_SUFFIXES | {".heic", ".heif"}
SPHERICAL_SUFFIXES = {".360", ".insv", ".insp", ".osv"}
PREVIEW_SUFFIXES = {".lrv", ".lrf"}
SYSTEM_FOLDERS = {"$recycle.bin", "recycler", "recycled", "#recycle", "@eadir", "lost+found"}
SYSTEM_FOLDERS |= {"system volume information"}
LONGEST_NAME = 200  # bytes, leaving room for a number
NO_SUCH_FILE = "no such file or folder."
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass(frozen=True)
class Source:
    """A video, or the `images` at or below `path`."""

    path: Path
    images: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        """For its output folder."""
        if self.images and self.images != (self.path,):
            name = Path(shareable(str(self.path.resolve()))).name.strip("~") or "images"
        else:
            name = self.path.stem.strip(". ") or "video"
        while len(os.fsencode(name)) > LONGEST_NAME:
            name = name[:-1]
        return name


def find_sources(paths: Sequence[Path]) -> tuple[list[Source], list[str]]:
    """The sources, each once, and a line for each file or folder that is not read."""
    sources: list[Source] = []
    errors: list[str] = []
    loose_images: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        try:
            if path.is_dir():
                sources += _in_folder(path, errors)
            elif not path.is_file():
                raise TsdetectError(_not_a_file(path))
            elif path.suffix.lower() in PHOTO_SUFFIXES:
                loose_images[path.parent].append(path)
            else:
                sources.append(Source(path))
        except TsdetectError as error:
            errors.append(str(error))
        except OSError as error:
            errors.append(f"{path}: {error.strerror}.")
    for parent, named in loose_images.items():
        images = tuple(sorted(set(named)))
        sources.append(Source(images[0] if len(images) == 1 else parent, images))
    once = {tuple(map(os.path.realpath, one.images or [one.path])): one for one in sources}
    return list(once.values()), errors


def failure(path: Path, error: Exception) -> str:
    """One line for whatever went wrong with one source, so that the others can go on."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        raise error  # The output cannot be written, so no other source would fare better.
    if isinstance(error, TsdetectError):
        return str(error)
    cause = " ".join(f"{type(error).__name__} {error}".split())
    return f"{path}: could not be processed ({cause})."


def _in_folder(folder: Path, errors: list[str]) -> list[Source]:
    known = VIDEO_SUFFIXES | PHOTO_SUFFIXES | SPHERICAL_SUFFIXES | PREVIEW_SUFFIXES
    told = len(errors)
    files = find_files(folder, known, _is_passed_over, errors.append)
    originals = {_take(p) for p in files if p.suffix.lower() in VIDEO_SUFFIXES | SPHERICAL_SUFFIXES}
    sources, images = [], []
    for path in files:
        suffix = path.suffix.lower()
        if suffix in SPHERICAL_SUFFIXES:
            errors.append(f"{path}: 360-degree footage is not read. Export a flat forward view.")
        elif not path.is_file():
            errors.append(f"{path}: not a file that can be opened.")
        elif suffix in PHOTO_SUFFIXES:
            images.append(path)
        elif _take(path) not in originals if suffix in PREVIEW_SUFFIXES else _is_video(path):
            sources.append(Source(path))
    if images:
        sources.append(Source(folder, tuple(images)))
    if not sources and len(errors) == told:
        raise TsdetectError(f"{folder}: no videos or images in this folder or below it.")
    return sources


def _take(path: Path) -> tuple[Path, str]:
    """What a video's name shares with its preview's: GX010042.MP4 and GL010042.LRV."""
    return path.parent, (re.findall(r"\d+", path.stem) or [path.stem])[-1]


def _is_video(path: Path) -> bool:
    if path.suffix.lower() != ".ts":
        return path.suffix.lower() in VIDEO_SUFFIXES
    try:  # Text files, such as TypeScript, share the suffix.
        with path.open("rb") as file:
            opening = file.read(4096)
    except OSError:
        return True
    return not opening or b"\0" in opening


def _is_passed_over(folder: Path) -> bool:
    """A recycle bin or the like, or tsdetect's own results."""
    try:
        if folder.name.partition("-")[0] in (CROPS, KEPT) and read_record(folder.parent):
            return True
        record = read_record(folder)
    except TsdetectError:  # A newer release wrote it.
        return True
    return folder.name.lower() in SYSTEM_FOLDERS or bool(record and record.source)


def _not_a_file(path: Path) -> str:
    if path.exists() or path.parts[0].endswith(":") or str(path).isdigit():
        # A stream's address may hold a password, so it is not repeated.
        return "`run` reads files and folders. For a camera or a stream, use `tsdetect live`."
    return f"{path}: {NO_SUCH_FILE}"
