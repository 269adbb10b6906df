import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.stages.network import Layer, Network
from tsdetect.training.solvers.network import Parameter, Trainer


def slow_convolve(maps, weights, stride):
    size = len(weights)
    views = np.lib.stride_tricks.sliding_window_view(maps, (size, size), axis=(1, 2))
    return np.einsum("nyxcij,ijco->nyxo", views[:, ::stride, ::stride], weights)


@given(st.integers(0, 40), st.integers(1, 5), st.integers(1, 3), st.integers(5, 9))
def test_network_matches_plain_convolutions(count, size, stride, width):
    rng = np.random.default_rng(count)
    maps = rng.standard_normal((count, 5, width, 3), np.float32)
    first, last = (
        Layer(rng.standard_normal(shape, np.float32), rng.standard_normal(shape[3], np.float32), s)
        for shape, s in [((size, size, 3, 4), stride), ((1, 1, 4, 2), 1)]
    )
    hidden = np.maximum(slow_convolve(maps, first.weights, stride) + first.bias, 0)
    expected = slow_convolve(hidden, last.weights, 1) + last.bias
    outputs = Network((first, last))(maps)
    np.testing.assert_allclose(outputs.ravel(), expected.ravel(), atol=1e-4)
    assert len(outputs) == count


def test_maps_of_the_wrong_shape_are_refused():
    network = Trainer((8, 8, 3), [(0, 1, 2)], 1, np.random.default_rng(0)).freeze()
    with pytest.raises(ValueError, match="do not fit"):
        network(np.zeros((1, 4, 4, 3), np.float32))


def test_gradients_match_finite_differences_of_a_plain_twin():
    rng = np.random.default_rng(0)
    layers = [(3, 2, 4), (1, 1, 5), (2, 1, 6), (0, 1, 7), (1, 1, 3)]
    trainer = Trainer((10, 10, 3), layers, 1, rng)
    maps, slope = rng.normal(size=(6, 10, 10, 3)), rng.normal(size=(6, 3))
    values = {p: p.values.astype(float) for p in trainer.parameters}

    def loss():
        x = maps
        for layer in trainer.layers:
            x = slow_convolve(x, values[layer.weights], layer.stride)
            if layer.hidden:
                x = (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5)
                x = np.maximum(x * values[layer.gain] + values[layer.bias], 0)
        return ((x + values[layer.bias]).reshape(6, 3) * slope).sum()

    assert (trainer.forward(maps) * slope).sum() == pytest.approx(loss(), abs=1e-4)
    trainer.backward(slope)
    for parameter in trainer.parameters:
        direction, before = rng.normal(size=parameter.values.shape), loss()
        values[parameter] += 1e-7 * direction
        expected = (loss() - before) / 1e-7
        assert (parameter.gradient * direction).sum() == pytest.approx(expected, abs=5e-3)


def test_first_adam_step_moves_by_the_rate_after_decay():
    parameter = Parameter(np.array([1.0, -2.0]), decay=0.5)
    parameter.gradient = np.array([3.0, -0.01])
    parameter.update(0.1, step=1)
    np.testing.assert_allclose(parameter.values, [0.95 - 0.1, -1.9 + 0.1], atol=1e-4)


def learn_brightness():
    rng = np.random.default_rng(1)
    trainer = Trainer((8, 8, 3), [(4, 2, 8), (0, 1, 16), (1, 1, 1)], 300, rng, rate=0.01)
    for _ in range(300):
        level = rng.normal(size=(64, 1))
        maps = level[..., None, None] + rng.normal(0, 0.3, (64, 8, 8, 3))
        trainer.step(maps, lambda outputs, level=level: (outputs - level) / 64)
    return trainer.freeze()(maps), level


def test_frozen_network_has_learnt_and_training_repeats_exactly():
    outputs, level = learn_brightness()
    assert np.abs(outputs - level).mean() < 0.12
    np.testing.assert_array_equal(outputs, learn_brightness()[0])
