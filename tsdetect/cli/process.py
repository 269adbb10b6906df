"""Changes to the whole process. Only a program that owns its process may make them."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

lazy import cv2
lazy import numpy as np
lazy from threadpoolctl import threadpool_limits


def prepare_command() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Whatever the code page, when redirected.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def abandon_stdout() -> None:
    """After its reader has left, or Python would complain of it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def claim_process() -> None:
    # Cores are shared out by frame. Pools inside BLAS and OpenCV would only fight over them.
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")
    # Once it has freed so large a block, glibc reuses frames' memory instead of mapping anew.
    np.empty(2**24, np.uint8)
    # A bad image or camera gets one line: ours.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")


@contextmanager
def quick_start() -> Iterator[None]:
    """Load libraries without starting BLAS threads, or searching their objects for garbage."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def prevent_pauses() -> None:
    """Rule out what would stop a frame loop for several frames: the tracker's import of SciPy when
    signs first crowd, and the collector's passes over all that numba has loaded."""
    import scipy.optimize  # noqa: F401

    gc.freeze()
