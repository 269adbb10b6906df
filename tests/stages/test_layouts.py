"""The three spatial models: their kernels against slow twins, and what only layout can tell."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from tsdetect.stages import geometry, ngrams, spatial
from tsdetect.stages.appearance import Patches
from tsdetect.training.context import Context
from tsdetect.training.learners import ngrams as boosting
from tsdetect.training.learners.spatial import Bags, describe, learn_verifiers, whole_bag

WORDS = 3
seeds, counts = st.integers(0, 999), st.integers(0, 60)


def patches_at(centres, sides, words, scores):
    boxes = geometry.squares(np.reshape(centres, (-1, 2)), np.reshape(sides, (-1, 1)))
    families, points = np.zeros(len(boxes), int), np.zeros((len(boxes), 0), np.float32)
    return Patches(boxes, np.asarray(words), families, np.asarray(scores, np.float32), points)


def scattered(count, seed):
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, 70, (count, 2)), rng.choice([16, 22.6, 32, 64], count)
    return patches_at(*places, rng.integers(0, WORDS, count), rng.uniform(0.1, 1, count))


def displacements(patches):
    """(p, q, displacement in sides of p, ratio of sides) for all pairs."""
    boxes = patches.boxes.astype(float)
    centres, sides = geometry.centres(boxes), geometry.sides(boxes)[:, 0]
    for p, q in product(range(len(sides)), repeat=2):
        yield p, q, (centres[q] - centres[p]) / sides[p], sides[q] / sides[p]


def log_likelihood(point, logits, means, deviations):
    priors = np.exp(logits) / np.exp(logits).sum()
    return np.log(priors @ norm.pdf(point, means, deviations).prod(axis=1))


@pytest.mark.parametrize("entry", [0, 77, 495, 528, 1023])
def test_the_spatial_table_is_the_gradient_of_the_log_likelihood(entry):
    point = (np.array(divmod(entry, spatial.TABLE_SIDE))[::-1] + 0.5) / spatial.TABLE_SIDE
    quadrants = [[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]]
    deviation = 0.5 / np.sqrt(12)
    mixture = np.column_stack([np.zeros(4), quadrants, np.full((4, 2), deviation)])

    def at(m):
        return log_likelihood(point, m[:, 0], m[:, 1:3], m[:, 3:])

    steps = 1e-6 * np.eye(20).reshape(20, 4, 5)
    gradient = np.reshape([(at(mixture + s) - at(mixture - s)) / 2e-6 for s in steps], (4, 5))
    whitening = np.array([1, *[deviation] * 2, *[deviation / np.sqrt(2)] * 2]) / np.sqrt(0.25)
    table = spatial.displacement_table("fisher")
    assert table[entry] == pytest.approx((gradient * whitening).ravel(), abs=1e-5)


def direct_scores(layout, patches):
    scores = np.zeros(len(patches.scores))
    for p, q, move, ratio in displacements(patches):
        point = move / spatial.NEIGHBOURHOOD + 0.5
        if (np.abs(point - 0.5) < 0.5).all() and max(ratio, 1 / ratio) < spatial.SIZE_RATIO:
            if layout.kind == "fisher":
                phi = spatial.spatial_fisher(point[None])[0]
            else:
                phi = np.histogram2d(point[1:], point[:1], 8, [[0, 1], [0, 1]])[0].ravel()
            scores[p] += (
                patches.scores[q] * layout.weights[patches.words[p], patches.words[q]] @ phi
            )
    return scores


def random_layout(kind):
    shape = WORDS, WORDS, spatial.displacement_table(kind).shape[1]
    return spatial.Layout(kind, np.random.default_rng(0).normal(size=shape).astype(np.float32))


@pytest.mark.parametrize(("kind", "tolerance"), [("histogram", 1e-5), ("fisher", 0.15)])
def test_table_look_ups_agree_with_the_direct_formula(kind, tolerance):
    """The table rounds a displacement to an eighth of a patch, which only histograms cannot see."""
    layout, patches = random_layout(kind), scattered(60, 0)
    direct = direct_scores(layout, patches)
    assert np.linalg.norm(layout.patch_scores(patches) - direct) < tolerance * np.linalg.norm(
        direct
    )


@given(counts, seeds, st.sampled_from(["fisher", "histogram"]))
def test_a_bags_descriptor_scores_as_its_patches_do(count, seed, kind):
    layout, patches, rng = random_layout(kind), scattered(count, seed), np.random.default_rng(seed)
    bags = Bags(patches, rng.integers(-1, 3, count), rng.random(count), np.zeros(3, bool))
    expected = np.bincount(bags.members + 1, bags.shares * layout.patch_scores(patches), 4)[1:]
    found = describe([bags, bags], WORDS, kind).dot(layout.weights.reshape(WORDS**2, -1))
    assert found == pytest.approx(np.tile(expected, 2), abs=2e-3)


@given(counts, seeds)
def test_each_slot_holds_the_patch_nearest_its_centre(count, seed):
    patches, spacing = scattered(count, seed), 0.5
    nearest, found = np.full((count, 27), np.inf), np.full((count, 27), np.inf)
    around = ngrams.surroundings(patches.boxes, spacing)
    for p, q, move, ratio in displacements(patches):
        cell, scale = np.round(move / spacing), round(2 * np.log2(ratio))
        if p != q and np.abs(cell).max() <= 1 and abs(scale) <= 1:
            slot = int(9 * scale + 3 * cell[1] + cell[0] + 13)
            distance = ((move / spacing - cell) ** 2).sum()
            nearest[p, slot] = min(nearest[p, slot], distance)
            if around[p, slot] == q:
                found[p, slot] = distance
    assert np.array_equal(around >= 0, np.isfinite(nearest))
    assert found == pytest.approx(nearest, abs=4e-3)


@given(seeds, st.integers(0, 3))
def test_paths_follow_the_sets(seed, depth):
    rng, nodes = np.random.default_rng(seed), 2**depth - 1
    slots, sets = (
        rng.integers(0, 27, (11, 2, nodes), np.uint8),
        rng.random((11, 2, nodes, 12)) < 0.5,
    )
    anchors, vectors = rng.integers(0, 11, 20), rng.integers(0, 12, (20, 27), np.uint16)
    paths = ngrams.Trees(slots, np.packbits(sets, -1, "little")).paths(anchors, vectors)
    for (i, anchor), tree in product(enumerate(anchors), range(2)):
        leaf = 0
        for level in range(depth):
            node = anchor, tree, 2**level - 1 + leaf
            leaf = 2 * leaf + sets[node][vectors[i, slots[node]]]
        assert paths[i, tree] == np.ravel_multi_index((anchor, tree, leaf), (11, 2, 2**depth))


@given(seeds)
def test_a_split_is_the_best_of_all_subsets_in_all_slots(seed):
    rng = np.random.default_rng(seed)
    vectors = rng.integers(0, 6, (3000, 3), np.uint16)
    labels = rng.random(3000) < rng.random((3, 6))[np.arange(3), vectors].mean(axis=1)
    anchors = np.zeros(3000, int)
    trees, _ = boosting.learn_trees(anchors, vectors, labels[:, None], np.ones(3000), 5, 1, 1)

    def gain(right):
        return sum((labels[s] - labels.mean()).sum() ** 2 / s.sum() for s in (right, ~right))

    subsets = [subset for size in (1, 2, 3) for subset in combinations(range(6), size)]
    best = max(gain(np.isin(column, subset)) for column in vectors.T for subset in subsets)
    assert gain(trees.paths(anchors, vectors)[:, 0] == 1) == pytest.approx(best, rel=0.01)


def same_parts(rng, upright):
    """Three words as a triangle that points up or down, among clutter."""
    corners = np.array([[0, -3.5], [-3.5, 3.5], [3.5, 3.5]]) * [1, 1 if upright else -1]
    centres = [*(corners + rng.uniform(20, 180, 2) + rng.normal(0, 0.5, (3, 2)))]
    centres += [*rng.uniform(0, 200, (6, 2))]
    return patches_at(centres, np.full(9, 16.0), np.arange(9) % WORDS, rng.uniform(0.5, 1, 9))


def test_only_layout_tells_the_same_parts_apart():
    rng, labels = np.random.default_rng(0), np.arange(300) % 2 == 0
    bags = [whole_bag(same_parts(rng, label), label) for label in labels]
    verifiers = learn_verifiers(bags, WORDS, 3, Context(threads=1))
    unseen = [same_parts(rng, label) for label in labels]
    for name in "fisher", "histogram", "ngram":
        scores = [verifiers.image_logit(name, verifiers.patch_scores(name, p)) for p in unseen]
        assert roc_auc_score(labels, scores) > 0.97, name
    alone = [verifiers.patch_scores("none", patches).sum() for patches in unseen]
    assert roc_auc_score(labels, alone) < 0.6
