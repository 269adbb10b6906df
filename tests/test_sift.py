"""Dense SIFT against VLFeat's, through ctypes."""

import ctypes
import ctypes.util

import cv2
import numpy as np
import pytest

from tsdetect.config import FeatureSettings
from tsdetect.stages import features


def vlfeat(grey, stride):
    """Centres and descriptors of 16 px patches, with the flat window of the paper's dense SIFT."""
    name = ctypes.util.find_library("vl")
    if name is None:
        pytest.skip("needs VLFeat (Debian: libvlfeat1)")
    library, pointer, whole = ctypes.CDLL(name), ctypes.c_void_p, ctypes.c_int

    class Filter(ctypes.Structure):  # VlDsiftFilter in dsift.h, whose getters are all inline.
        _fields_ = (
            ("size_steps_bounds", whole * 8),
            ("geometry", whole * 5),
            ("flat_window", whole),
            ("window_size", ctypes.c_double),
            ("count", whole),
            ("length", whole),
            ("frames", ctypes.POINTER(ctypes.c_double)),
            ("descriptors", ctypes.POINTER(ctypes.c_float)),
        )

    library.vl_dsift_new_basic.restype = ctypes.POINTER(Filter)
    handle = library.vl_dsift_new_basic(*grey.shape[::-1], stride, features.CELL)
    state, pixels = handle.contents, np.ascontiguousarray(grey, np.float32)
    state.flat_window, state.window_size = 1, 1e3
    library.vl_dsift_process(handle, pointer(pixels.ctypes.data))
    centres = np.ctypeslib.as_array(state.frames, (state.count, 4))[:, :2].copy()
    descriptors = np.ctypeslib.as_array(state.descriptors, (state.count, state.length)).copy()
    library.vl_dsift_delete(handle)
    return centres, descriptors


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("stride", [2, 4])
def test_descriptors_agree_with_vlfeat(stride):
    """Median cosine over 0.99 and none under 0.95, where a patch 4 px away has under 0.7.

    They are not equal: we share a gradient between two directions as vectors, not by angle,
    and pool pixels in pairs. For this test ours are clipped at 0.2 like VLFeat's, not rooted.
    """
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(96, 128)), (0, 0), 2)
    grey = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    settings = FeatureSettings((16.0,), stride, False)
    (level,) = features.extract(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), settings)
    rows, columns = level.grid
    squared = level.describe(level.positions(), False) ** 2
    ours = unit(np.minimum(unit(squared), 0.2)).reshape(rows, columns, 128)

    # VLFeat centres its first cell on the first pixel; ours lies 1.5 px in.
    centres, theirs = vlfeat(cv2.blur(np.float32(grey), (2, 2))[2:, 2:], stride)
    x, y = ((centres - 6) / stride).round().astype(int).T
    inside = (x < columns - 4 // stride) & (y < rows)
    x, y, theirs = x[inside], y[inside], theirs[inside]
    cosines = (ours[y, x] * theirs).sum(axis=1)
    assert len(cosines) > 500
    assert np.median(cosines) > 0.99
    assert cosines.min() > 0.95
    assert np.median((ours[y, x + 4 // stride] * theirs).sum(axis=1)) < 0.7
