"""The one way a function becomes a compiled kernel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Everything that lets loops vectorise, short of assuming that NaN and infinity never occur.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, serial and free of the GIL, so that threads can share frames."""
    compiled = numba.njit(nogil=True, fastmath=FAST_MATH, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # A read-only install with no writable home compiles on every start.
        return compiled
    return compiled


def is_cached(compiled: Any) -> bool:
    """Whether a first call will find machine code that is newer than the source."""
    if compiled.signatures or not compiled.stats.cache_path:
        return bool(compiled.signatures)
    source = Path(compiled.py_func.__code__.co_filename)
    indices = Path(compiled.stats.cache_path).glob(f"{source.stem}.{compiled.__name__}-*.nbi")
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in indices)
