from copy import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.config import FeatureSettings
from tsdetect.stages.features import Sift
from tsdetect.stages.gate import INPUTS, Forest, Gate, View, keep_best
from tsdetect.training.solvers import boosting


def random_forest(rng, trees, floor=0):
    inputs = rng.integers(0, INPUTS, (trees, 3), np.int32)
    thresholds = rng.integers(0, 60, (trees, 3), np.uint8)
    return Forest(inputs, thresholds, rng.integers(-31, 32, (trees, 4), np.int8), floor)


def slow_score(forest, values):
    total = 0
    for inputs, thresholds, leaves in zip(
        forest.inputs, forest.thresholds, forest.leaves, strict=True
    ):
        side = int(values[inputs[0]] > thresholds[0])
        total += int(leaves[2 * side + int(values[inputs[1 + side]] > thresholds[1 + side])])
    return total


@given(st.integers(0, 999), st.integers(16, 110), st.integers(16, 110))
def test_the_gate_matches_the_slow_twin(seed, height, width):
    rng = np.random.default_rng(seed)
    levels = Sift.of(FeatureSettings()).extract(rng.integers(0, 256, (height, width, 3), np.uint8))
    gate = Gate(random_forest(rng, 5), random_forest(rng, 7))
    for level, passed in zip(levels, gate(levels, 10_000), strict=True):
        view, expected = View(level), []
        for position in view.positions():
            y, x = divmod(position, view.columns)
            values = view.planes[:, y - 1 : y + 5, x - 1 : x + 5].ravel()
            if min(slow_score(gate.dense, values), slow_score(gate.sparse, values)) >= 0:
                expected.append(position)
        assert passed.tolist() == expected


def test_a_busy_frame_passes_no_more_than_the_limit():
    rng = np.random.default_rng(0)
    levels = Sift.of(FeatureSettings()).extract(rng.integers(0, 256, (200, 200, 3), np.uint8))
    everything = replace(random_forest(rng, 9), floor=-1000)
    assert sum(map(len, Gate(everything, everything)(levels, 50))) == 50


def test_the_best_are_kept_across_levels():
    scored = [(np.array([4, 5]), np.array([1, 9])), (np.array([6, 7]), np.array([8, 2]))]
    assert [kept.tolist() for kept in keep_best(scored, 2)] == [[5], [6]]


def test_a_split_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    data = rng.integers(0, 20, (4, 300), np.uint8)
    derivatives = np.column_stack([rng.normal(size=300), rng.random(300)]).astype(np.float32)

    def best_split(rows):
        def gain(split):
            high = data[split[0]] > split[1]
            sums = [derivatives[rows & side].sum(axis=0) for side in (high, ~high)]
            return sum(slope**2 / (curve + boosting.RIDGE) for slope, curve in sums)

        return max(np.ndindex(4, 20), key=gain)

    inputs, thresholds = np.zeros(3, np.int32), np.zeros(3, np.uint8)
    boosting._grow(data, np.arange(4), derivatives, inputs, thresholds)
    root = best_split(np.ones(300, bool))
    high = data[root[0]] > root[1]
    assert list(zip(inputs, thresholds, strict=True)) == [root, best_split(~high), best_split(high)]


def test_boosting_learns_a_rule_over_several_inputs():
    rng = np.random.default_rng(0)
    data = rng.integers(0, 256, (INPUTS, 6000), np.uint8)
    truth = (data[3] > 100) & (data[200].astype(int) + data[77] > 250)
    seen = np.arange(6000) < 4000
    sides = [np.ascontiguousarray(data[:, seen & side]) for side in (truth, ~truth)]
    forest = boosting.boost(*sides, np.ones(sides[0].shape[1]), 64, rng)
    assert ((forest.score_columns(data) > 0) == truth)[~seen].mean() > 0.93
