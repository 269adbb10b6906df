"""Results get passed on, so the paths in them must not say whose machine made them."""

import os
import re
from functools import cache
from pathlib import Path


def shareable(text: str) -> str:
    """`text` with `~` for each home folder, and for the folder where Linux mounts a user's card."""
    return _personal(Path(os.path.expanduser("~"))).sub("~", text)  # noqa: PTH111 (a service may have no home)


@cache
def _personal(home: Path) -> re.Pattern[str]:
    folders = [re.escape(str(path)) for path in {home, home.resolve()} if path.name]
    folders.append(rf"/(?:run/)?media/{re.escape(home.name)}")
    folders.append(r"(?:[A-Z]:|/mnt/[a-z]|/var)?[\\/](?:home|Users)[\\/][^\\/:\n]+")
    # From the start of a path, which may climb to the root first, to the end of a folder's name.
    return re.compile(rf"(?<![^\s'\"(])(?:\.\.[\\/]?)*(?:{'|'.join(folders)})(?![^\\/:'\"])")
