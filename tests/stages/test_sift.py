"""Dense SIFT against VLFeat's, through ctypes."""

import cv2
import numpy as np
import pytest

from benchmarks import vlfeat
from tsdetect.stages import features
from tsdetect.stages.features import Sift


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.skipif(not vlfeat.LIBRARY, reason="needs VLFeat (Debian: libvlfeat1)")
@pytest.mark.parametrize("stride", [2, 4])
def test_descriptors_agree_with_vlfeat(stride):
    """Median cosine over 0.99 and none under 0.95, where a patch 4 px away has under 0.7.

    They are not equal: we share a gradient between two directions as vectors, not by angle,
    and pool pixels in pairs. For this test ours are clipped at 0.2 like VLFeat's, not rooted.
    """
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(96, 128)), (0, 0), 2)
    grey = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    sift = Sift((16.0,), stride, False)
    (level,) = sift.extract(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
    rows, columns = level.grid
    squared = level.describe(level.positions(), False) ** 2
    ours = unit(np.minimum(unit(squared), 0.2)).reshape(rows, columns, 128)

    # VLFeat centres its first cell on the first pixel; ours lies 1.5 px in.
    theirs = vlfeat.dense_sift(cv2.blur(np.float32(grey), (2, 2))[2:, 2:], features.CELL, stride)
    cosines = (ours * theirs[:rows, :columns]).sum(axis=2)
    assert np.median(cosines) > 0.99
    assert cosines.min() > 0.95
    shift = 4 // stride
    assert np.median((ours[:, shift:] * theirs[:rows, : columns - shift]).sum(axis=2)) < 0.7
