import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter

from tsdetect.config import FeatureSettings
from tsdetect.stages import features, gate, pyramid
from tsdetect.stages.features import Sift
from tsdetect.stages.pyramid import Part

sides = st.integers(8, 45).map(lambda half: 2 * half)
seeds = st.integers(0, 2**16)


def noise(seed, height, width):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def slow_cells(planes, stride):
    grey = np.pad(planes.grey.astype(int), 1, "edge")
    gx, gy = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    directions = [
        *(gx - abs(gy), np.minimum(gx, gy), gy - abs(gx), np.minimum(-gx, gy)),
        *(-gx - abs(gy), np.minimum(-gx, -gy), -gy - abs(gx), np.minimum(gx, -gy)),
    ]
    height, width = planes.red_green.shape

    def blocks(plane):
        return plane.clip(0).reshape(height, 2, width, 2).sum(axis=(1, 3))

    chromas = [4 * chroma.astype(int) for chroma in planes[1:]]
    stack = np.array([*map(blocks, directions), *chromas, blocks(grey[1:-1, 1:-1])])
    stack = np.pad(stack, ((0, 0), (1, 1), (1, 1)), "edge")
    views = np.lib.stride_tricks.sliding_window_view(stack, (4, 4), axis=(1, 2))
    step, tent = stride // 2, np.array([1, 3, 3, 1])
    return views[:, ::step, ::step] @ tent @ tent


@given(seeds, sides, sides, st.sampled_from([2, 4]))
def test_cells_match_the_slow_twin(seed, height, width, stride):
    planes = pyramid.split(noise(seed, height, width))
    np.testing.assert_array_equal(features.pool_cells(*planes, stride), slow_cells(planes, stride))


def test_the_strongest_edges_do_not_overflow_a_cell():
    image = np.tile(np.array([0, 0, 255, 255], np.uint8)[None, :, None], (32, 8, 3))
    image[16:] = 255
    planes = pyramid.split(image)
    np.testing.assert_array_equal(features.pool_cells(*planes, 4), slow_cells(planes, 4))


def test_grey_matches_opencv():
    image = noise(0, 21, 67)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)[:20, :66].astype(int)
    assert np.abs(pyramid.split(image).grey - grey).max() <= 1


def test_chromas_match_their_formula():
    half = noise(0, 20, 30)
    planes = pyramid.split(half.repeat(2, axis=0).repeat(2, axis=1))
    b, g, r = half.astype(float).transpose(2, 0, 1)
    for plane, difference in zip(planes[1:], (r - g, b - (r + g) / 2), strict=True):
        expected = (128 + 255 * difference / (r + g + b + 15)).clip(0, 255)
        assert np.abs(plane - expected).max() <= 0.51


@pytest.mark.parametrize("stride", [2, 4])
def test_descriptors_match_the_slow_twin(stride):
    level = Sift((16.0,), stride).extract(noise(1, 40, 56))[0]
    positions, gap = level.positions(), 4 // stride
    descriptors, boxes = level.describe(positions, True), level.boxes(positions)
    for position, descriptor, box in zip(positions, descriptors, boxes, strict=True):
        y, x = divmod(position, level.cells.shape[2])
        cells = level.cells[:, y : y + 4 * gap : gap, x : x + 4 * gap : gap].astype(float)
        edges = (cells[:8].transpose(1, 2, 0) * np.tile([1, 2**0.5], 4)).ravel()
        chromas = (cells[8:10].reshape(2, 16) / 256 - 128) / 255
        chromas = (chromas - 0.75 * chromas.mean(axis=1, keepdims=True)).ravel()
        expected = [
            *np.sqrt(edges / (edges.sum() + level.flat_patch)),
            *0.8 * chromas / np.sqrt(chromas @ chromas + 0.03),
        ]
        np.testing.assert_allclose(descriptor, expected, atol=1e-5)
        assert box.tolist() == [x * stride, y * stride, x * stride + 16, y * stride + 16]


@given(st.integers(1, 200), st.integers(1, 200), st.floats(1, 3), st.integers(0, 4))
def test_every_patch_lies_inside_the_image(height, width, zoom, first):
    image = noise(0, height, width)
    for level in Sift.of(FeatureSettings()).extract(image, Part(zoom, slice(first, None))):
        boxes = level.boxes(level.positions())
        assert (boxes >= 0).all()
        assert (boxes[:, 2:] <= np.array([width, height]) + 1e-3).all()


@given(seeds, sides, sides)
def test_normalised_cells_match_the_slow_twin(seed, height, width):
    cells = features.pool_cells(*pyramid.split(noise(seed, height, width)), 4)
    exact = cells.astype(float)
    mean = uniform_filter(exact, (1, 5, 5), mode="nearest")
    gain = 1 / (mean[:8].sum(axis=0) + gate.FLAT_CELL)
    expected = [
        *(200 * exact[:8] * gain),
        *(128 + 3 * (exact - mean)[8:10] / 256),
        128 + 50 * (exact - mean)[10] * gain,
    ]
    assert (
        np.abs(gate.normalise(cells, gate.FLAT_CELL) - np.floor(np.clip(expected, 0, 255))).max()
        <= 1
    )
