import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from tsdetect.stages.windows import Window, box_affines, cut, normalise

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 80, 3), np.uint8)


@given(st.floats(-20, 100), st.floats(-20, 80), st.floats(1, 20), st.floats(-8, 8))
def test_small_windows_are_bilinear_with_repeated_edges(x, y, side, shear):
    affine = np.array([[side, shear, x], [-shear, side, y]])
    v, u = (np.mgrid[:16, :16] + 0.5) / 16 - 0.5
    xs, ys = np.tensordot(affine, [u, v, np.ones_like(u)], 1) - 0.5
    planes = IMAGE.astype(float).transpose(2, 0, 1)
    expected = np.dstack([map_coordinates(p, [ys, xs], order=1, mode="nearest") for p in planes])
    np.testing.assert_allclose(cut(IMAGE, affine[None], 16)[0], expected, atol=2.5)


@pytest.mark.parametrize("side", [16, 32, 48, 64])
def test_shrinking_averages_areas(side):
    expected = cv2.resize(IMAGE[:side, 5 : 5 + side], (16, 16), interpolation=cv2.INTER_AREA)
    window = cut(IMAGE, box_affines(np.array([5, 0, 5 + side, side])), 16)[0]
    np.testing.assert_allclose(window.astype(int), expected, atol=1)


@given(st.lists(st.floats(width=32), min_size=6, max_size=6))
def test_no_affine_reads_outside_the_image(numbers):
    assert (cut(np.full((3, 2, 3), 7, np.uint8), np.reshape(numbers, (1, 2, 3)), 8) == 7).all()


def test_normalise_matches_its_formula():
    tones = np.sqrt(IMAGE[:32, :32] * [0.5, 0.7, 1] // 1 + 2)
    middle = tones[8:24, 8:24]
    centred = tones - middle.mean() - (tones.mean((0, 1)) - tones.mean()) / 2
    expected = np.clip(centred / (middle.std() + 0.03 * middle.mean() + 0.05), -4, 4)
    window = np.rint(tones**2 - 2).astype(np.uint8)
    np.testing.assert_allclose(normalise(window[None])[0], expected, atol=1e-3)


def test_exposure_hardly_changes_a_window():
    box = np.array([[20, 20, 44, 44]])
    change = Window(32, 0.1)(IMAGE, box) - Window(32, 0.1)(IMAGE // 3, box)
    assert np.abs(change).mean() < 0.06


def test_no_boxes_give_no_windows():
    assert Window(32, 0.1)(IMAGE, np.empty((0, 4))).shape == (0, 32, 32, 3)
