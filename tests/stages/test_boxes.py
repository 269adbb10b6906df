import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from tsdetect.stages import boxes, geometry
from tsdetect.stages.appearance import Patches
from tsdetect.training.learners.boxes import BOX_LOSS, loss_gradient
from tsdetect.training.synthesis.crops import Crops

seeds, counts = st.integers(0, 9999), st.integers(0, 40)


def random_squares(seed, count):
    rng = np.random.default_rng(seed)
    squares = geometry.squares(rng.uniform(0, 200, (count, 2)), rng.uniform(10, 60, (count, 1)))
    return squares, rng.random(count) + 0.1


@given(seeds, counts)
def test_grouping_matches_the_slow_twin(seed, count):
    squares, scores = random_squares(seed, count)
    near, expected = geometry.overlaps(squares, squares) > 0.2, np.full(count, -1)
    for i in np.argsort(-scores):
        if expected[i] < 0:
            expected[near[i] & (expected < 0)] = expected.max() + 1
    np.testing.assert_array_equal(geometry.group(squares, scores, 0.2), expected)


@given(seeds, counts)
def test_components_match_scipy(seed, count):
    squares, scores = random_squares(seed, count)
    zeros = np.zeros(count, int)
    found = boxes.components(Patches(squares, zeros, zeros, scores, squares), scores, 0)
    _, parts = connected_components(geometry.intersections(squares, squares) > 0)
    np.testing.assert_allclose(np.sort(np.exp(found.logits)), np.sort(np.bincount(parts, scores)))


def test_a_trimmed_box_leaves_out_the_weak_fringe():
    squares = np.array([[0, 0, 20, 20], [10, 10, 30, 30], [12, 12, 32, 32]], np.float32)
    zeros, scores = np.zeros(3, int), np.array([1.0, 10.0, 10.0])
    patches = Patches(squares, zeros, zeros, scores, squares)
    assert boxes.components(patches, scores, 0).boxes.tolist() == [[0, 0, 32, 32]]
    assert boxes.components(patches, scores, 0, 0.1).boxes.tolist() == [[10, 10, 32, 32]]


def test_parts_of_a_sign_vote_for_one_box_in_each_family():
    squares = np.array([[0, 0, 20, 20], [20, 0, 40, 20], [20, 0, 40, 20]], np.float32)
    moves = np.array([[0.5, 0.5, np.log(2)], [-0.5, 0.5, np.log(2)]], np.float32)
    votes, scores = boxes.Votes(np.zeros((2, 3, 4), np.float32), moves), np.array([1.0, 2.0, 4.0])
    patches = Patches(squares, np.array([0, 1, 1]), np.array([0, 0, 1]), scores, squares)
    found = boxes.voted(votes, patches, scores, 0)
    np.testing.assert_allclose(found.boxes, [[0, 0, 40, 40]] * 2, atol=1e-3)
    assert found.families.tolist() == [1, 0] and np.exp(found.logits) == pytest.approx([4, 3])


@given(seeds, counts)
def test_suppression_leaves_no_clash_and_drops_nothing_free(seed, count):
    squares, _ = random_squares(seed, count)
    kept = boxes.suppress(squares)
    clash = geometry.containments(squares, squares) > boxes.SAME_SIGN
    for i in range(count):
        assert (i in kept) == (not any(clash[i, j] for j in kept if j < i))


@given(seeds)
def test_relative_and_absolute_undo_each_other(seed):
    first, second = random_squares(seed, 5)[0], random_squares(seed + 1, 5)[0]
    restored = geometry.absolute(geometry.relative(first, second), second)
    np.testing.assert_allclose(restored, first, atol=1e-3)


def test_the_loss_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    outputs, offsets = rng.normal(0, 0.3, (3, 7)), rng.normal(0, 0.3, (3, 4))
    allowed = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1]], bool)

    def loss(outputs):
        error = np.abs(outputs[:, :4] - offsets)
        huber = np.where(error < 0.25, 2 * error**2, error - 0.125).sum(axis=1)
        likely = (softmax(outputs[:, 4:], axis=1) * allowed).sum(axis=1)
        return (BOX_LOSS * huber * ~allowed[:, 0] - np.log(likely)).mean()

    steps = 1e-6 * np.eye(21).reshape(21, 3, 7)
    numeric = [(loss(outputs + step) - loss(outputs - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(loss_gradient(outputs, allowed, offsets).ravel(), numeric, atol=1e-6)


def test_a_mosaic_reports_where_its_signs_are():
    image = np.zeros((200, 200, 3), np.uint8)
    image[80:120, 70:130] = 255
    crops = Crops.cut(image, np.tile([70.0, 80, 130, 120], (7, 1)), [0] * 7, np.zeros(1, bool))
    mosaic, placed = crops.mosaic(36, True, np.random.default_rng(3))
    for left, top, right, bottom in placed.round().astype(int):
        inside = mosaic[top + 3 : bottom - 3, left + 3 : right - 3].mean()
        sides = mosaic[top:bottom, [left - 4, right + 3]], mosaic[[top - 4, bottom + 3], left:right]
        assert inside > 2 * max(side.mean() for side in sides)
