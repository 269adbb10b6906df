import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.stages.matrix import Matrix


@given(st.integers(0, 220), st.integers(1, 70), st.integers(1, 70))
def test_products_match_numpy(count, depth, width):
    rng = np.random.default_rng(count)
    rows, values = rng.normal(size=(depth, count)).T, rng.normal(size=(depth, width))
    np.testing.assert_allclose(Matrix(values).apply(rows), rows @ values, atol=1e-4)


def test_rows_that_do_not_fit_never_reach_the_kernel():
    with pytest.raises(ValueError, match="do not fit"):
        Matrix(np.ones((3, 4))).apply(np.ones((5, 4)))
