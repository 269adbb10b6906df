import os
import subprocess
import sys
from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import binding
from numpy.lib.stride_tricks import sliding_window_view

from tsdetect.stages.deep.byte_products import loads
from tsdetect.stages.deep.integer_network import Convolution, IntegerNetwork


def layer(rng, depth, channels, size, source, **more):
    weights = rng.integers(-16, 17, (channels, size, size, depth), np.int8)
    # Powers of two keep the floats exact, so that the bytes can be compared exactly.
    gains = (2.0 ** -rng.integers(5, 9, channels)).astype(np.float32)
    biases = rng.integers(0, 90, channels).astype(np.float32)
    return Convolution(weights, gains, biases, source, **more)


def network(rng):
    """Every kind of layer: odd runs, pooling, strides, and skips and masks of both sizes."""
    return IntegerNetwork(
        (
            layer(rng, 3, 16, 7, 0, stride=2, pooled=True),
            layer(rng, 16, 48, 3, 1, padding=1),
            layer(rng, 48, 32, 3, 2, stride=2, padding=1),
            layer(rng, 32, 32, 1, 3, skip=3, skip_gain=0.5, where=(3, 1)),
            layer(rng, 48, 32, 3, 2, padding=1, skip=4, skip_gain=0.25, where=(3, 7)),
            layer(rng, 32, 5, 1, 5, real=True, where=(2, 40)),
        )
    )


def as_large(maps, like):
    maps = maps if maps.shape[:3] == like.shape[:3] else maps.repeat(2, 1).repeat(2, 2)
    return maps[:, : like.shape[1], : like.shape[2]]


def slow_maps(net, images):
    maps = [images.astype(float)]
    for one in net.layers:
        size, border = one.weights.shape[1], [(0, 0), *2 * [(one.padding,) * 2], (0, 0)]
        windows = sliding_window_view(np.pad(maps[one.source], border), (size, size), (1, 2))
        sums = np.einsum("nyxcij,oijc->nyxo", windows[:, :: one.stride, :: one.stride], one.weights)
        out = sums * one.gains + one.biases
        if one.skip is not None:
            out += one.skip_gain * as_large(maps[one.skip], out)
        if not one.real:
            out = np.floor(out + 0.5).clip(0, 255)
        if one.where:
            wanted = as_large(maps[one.where[0]], out)[..., one.where[1], None]
            out = np.where(wanted, out, -np.inf if one.real else 0)
        if one.pooled:
            out = sliding_window_view(out, (2, 2), (1, 2))[:, ::2, ::2].max(axis=(4, 5))
        maps.append(out)
    return maps


def assert_twins_agree(seed, count, height, width):
    rng = np.random.default_rng(seed)
    net, images = network(rng), rng.integers(0, 256, (count, height, width, 3), np.uint8)
    wanted = slow_maps(net, images)[-1]
    assert net.check((height, width, 3), real=True) == wanted.shape[1:]
    np.testing.assert_array_equal(net(images), wanted)


@given(st.integers(0, 999), st.integers(0, 3), st.integers(9, 40), st.integers(9, 40))
def test_equals_its_slow_twin(seed, count, height, width):
    assert_twins_agree(seed, count, height, width)


@pytest.mark.parametrize("width", [165, 171, 330])
def test_long_rows_equal_it_too(width):
    assert_twins_agree(width, 2, 23, width)


def test_the_largest_products_do_not_saturate():
    weights = np.repeat(np.int8([16, -16]), 8 * 64).reshape(16, 1, 1, 64)
    extreme = Convolution(weights, np.ones(16, np.float32), np.zeros(16, np.float32), 0, real=True)
    sums = IntegerNetwork((extreme,))(np.full((1, 1, 1, 64), 255, np.uint8)).ravel()
    assert sums.tolist() == 8 * [255 * 16 * 64] + 8 * [-255 * 16 * 64]


@given(st.integers(0, 999), st.sampled_from([3, 16, 48]))
def test_any_weights_within_the_load_sum_exactly(seed, depth):
    rng = np.random.default_rng(seed)
    weights = rng.normal(rng.normal(0, 1), 1, (16, 3, 3, depth))
    weights = np.trunc(127 * weights / loads(weights)[:, None, None, None]).astype(np.int8)
    ones = np.ones(16, np.float32)
    net = IntegerNetwork((Convolution(weights, ones, ones, 0, real=True),))
    images = 255 * (weights > 0).astype(np.uint8)
    np.testing.assert_array_equal(net(images), slow_maps(net, images)[-1])


@pytest.mark.parametrize("features", ["", "avx2", "avx2 avxvnni", "avx2 avx512f avx512bw"])
def test_every_instruction_set_gives_the_same_sums(features, tmp_path):
    present = binding.get_host_cpu_features()
    if not all(present.get(name) for name in features.split()):
        pytest.skip(f"this processor lacks {features}")
    held = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    held["NUMBA_CPU_FEATURES"] = ",".join(f"+{name}" for name in features.split())
    held["PYTHONPATH"] = os.pathsep.join(sys.path)
    code = f"import {__name__} as t; t.assert_twins_agree(1, 2, 31, 38)\n"
    code += "t.test_the_largest_products_do_not_saturate()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | held, check=True)


@pytest.mark.parametrize(
    ("index", "change"),
    [
        (0, {"padding": 1}),
        (1, {"source": 4}),
        (1, {"stride": 0}),
        (1, {"gains": np.ones(47, np.float32)}),
        (2, {"real": True}),
        (3, {"skip": 2}),
        (3, {"where": (2, 0)}),
        (3, {"where": (3, 32)}),
        (3, {"where": (4, 0)}),
        (3, {"weights": np.full((32, 1, 1, 32), 17, np.int8)}),
        (5, {"weights": np.zeros((5, 1, 1, 31), np.int8)}),
    ],
)
def test_layers_that_would_read_out_of_bounds_are_refused(index, change):
    layers = list(network(np.random.default_rng(0)).layers)
    layers[index] = replace(layers[index], **change)
    with pytest.raises(ValueError):
        IntegerNetwork(tuple(layers)).check((30, 30, 3), real=True)
