"""VLFeat's dense SIFT through ctypes, as a reference for values and for speed."""

import ctypes
import ctypes.util

import numpy as np

LIBRARY = ctypes.util.find_library("vl")  # None without it; Debian's package is libvlfeat1.


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter in dsift.h, whose getters and setters are all inline."""

    _fields_ = (
        ("size_steps_bounds", ctypes.c_int * 8),
        ("geometry", ctypes.c_int * 5),
        ("flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("count", ctypes.c_int),
        ("length", ctypes.c_int),
        ("frames", ctypes.c_void_p),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


def dense_sift(grey: np.ndarray, bin_size: int, step: int) -> np.ndarray:
    """Descriptors (row, column, 128) with a flat window. The first cell is centred on pixel 0."""
    library = ctypes.CDLL(LIBRARY)
    library.vl_dsift_new_basic.restype = ctypes.POINTER(_Filter)
    handle = library.vl_dsift_new_basic(*grey.shape[::-1], step, bin_size)
    state, pixels = handle.contents, np.ascontiguousarray(grey, np.float32)
    state.flat_window, state.window_size = 1, 1e3
    library.vl_dsift_process(handle, ctypes.c_void_p(pixels.ctypes.data))
    descriptors = np.ctypeslib.as_array(state.descriptors, (state.count, state.length)).copy()
    library.vl_dsift_delete(handle)
    rows, columns = ((side - 1 - 3 * bin_size) // step + 1 for side in grey.shape)
    return descriptors.reshape(rows, columns, 128)
