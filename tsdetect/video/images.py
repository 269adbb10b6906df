"""Still images, and finding media in folders."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

import cv2
import numpy as np
lazy from PIL import Image

from tsdetect.errors import TsdetectError
from tsdetect.video.frame import MAX_PIXELS, check_size

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
MAX_IMAGE_PIXELS = 2 * MAX_PIXELS


def read_image(path: str | Path) -> np.ndarray:
    """The image as 8-bit BGR, turned upright by its EXIF orientation."""
    unreadable = TsdetectError(
        f"{path}: not an image of a known kind, or damaged. Save it as JPEG or PNG."
    )
    try:
        # Pillow reads just the header, so that a huge image is refused before it is decoded.
        with Image.open(path) as header:
            check_size(*header.size, path, MAX_IMAGE_PIXELS)
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except TsdetectError:
        raise
    except Image.DecompressionBombError:
        raise TsdetectError(
            f"{path}: past the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    except Exception as error:  # Each decoder has its own ways to fail.
        cause = isinstance(error, OSError) and error.strerror
        raise (TsdetectError(f"{path}: {cause}.") if cause else unreadable) from None
    if image is None:
        raise unreadable
    return image


def find_images(folder: str | Path) -> list[Path]:
    """Every image in and below `folder`, sorted."""
    return find_files(Path(folder), IMAGE_SUFFIXES)


def find_files(
    folder: Path,
    suffixes: Collection[str],
    skip: Callable[[Path], bool] = lambda folder: False,
    tell: Callable[[str], None] | None = None,
) -> list[Path]:
    """Files in and below `folder` by suffix in any case, sorted, passing over hidden ones.

    A folder that cannot be read is an error, unless there is someone to `tell`.
    """

    def refuse(error: OSError) -> None:
        message = f"{error.filename}: the folder cannot be read ({error.strerror})."
        if tell is None:
            raise TsdetectError(message)
        tell(message)

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if name[0] != "." and not skip(Path(parent, name))]
        for link in (Path(parent, name) for name in folders):
            if tell and link.is_symlink() and not link.resolve().is_relative_to(folder.resolve()):
                tell(f"{link}: a link to a folder elsewhere is not followed. Name it to read it.")
        paths = (Path(parent, name) for name in names if name[0] != ".")
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found)
