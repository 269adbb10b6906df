import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.stages.deep.test_integer_network import layer, slow_maps
from tsdetect.stages.deep.features import LearntFeatures
from tsdetect.stages.deep.integer_network import IntegerNetwork

RNG = np.random.default_rng(0)
FEATURES = LearntFeatures(
    IntegerNetwork((layer(RNG, 3, 16, 8, 0, stride=8),)),
    layer(RNG, 16, 1, 1, 1, real=True),
    IntegerNetwork((layer(RNG, 9 * 16, 5, 1, 0, real=True),)),
    stride=8,
    floor=-1e9,
)


@given(st.integers(18, 90), st.integers(18, 90), st.integers(1, 60))
def test_the_best_patches_of_all_levels_are_described(height, width, most):
    levels = FEATURES.extract(RNG.integers(0, 256, (height, width, 3), np.uint8))
    wanted = {}
    for cells, _, scale, _ in levels:
        for y, x in np.ndindex(len(cells) - 2, cells.shape[1] - 2):
            gate = FEATURES.gate
            score = (cells[y + 1, x + 1] * gate.weights.ravel().astype(int)).sum()
            square = tuple(8 * scale * np.array([x - 1, y - 1, x + 2, y + 2]))
            wanted[square] = score, cells[y : y + 3, x : x + 3].reshape(1, 1, 1, -1)
    squares, descriptors = FEATURES.describe(levels, most)
    scores, patches = zip(*(wanted[tuple(square)] for square in squares), strict=True)
    sure = sum((level.scores > 0).sum() for level in levels)
    most = np.clip(3 * sure, most, 4 * most)
    assert sorted(scores) == sorted(score for score, _ in wanted.values())[-most:]
    slow = slow_maps(FEATURES.head, np.concatenate(patches))[-1]
    np.testing.assert_array_equal(descriptors, slow[:, 0, 0])
