"""The one way a function becomes a compiled kernel."""

from collections.abc import Callable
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
    """Whether a first call will find machine code made from this source."""
    if compiled.signatures or not compiled.stats.cache_path:
        return bool(compiled.signatures)
    return bool(compiled._cache._cache_file._load_index())  # Numba has no public way to ask.
