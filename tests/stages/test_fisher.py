"""Words, Fisher vectors and patch scores, against scikit-image and their definitions."""

from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from tsdetect.config import FeatureSettings
from tsdetect.stages import features, fisher, salience
from tsdetect.stages.appearance import Appearance
from tsdetect.stages.features import Sift
from tsdetect.stages.vocabulary import NEGLIGIBLE, RIVALS, Assignment, Vocabulary

SIZE = 6


def mixture(count, seed=0):
    """The same random mixture as a vocabulary and as scikit-learn's, and points drawn near it."""
    rng = np.random.default_rng(seed)
    reference = GaussianMixture(count, covariance_type="diag")
    reference.weights_ = rng.dirichlet(np.full(count, 5.0))
    reference.means_ = rng.normal(0, 1.5, (count, SIZE))
    reference.covariances_ = rng.uniform(0.5, 1.5, (count, SIZE))
    reference.precisions_cholesky_ = reference.covariances_**-0.5
    arrays = np.zeros(SIZE), np.eye(SIZE), reference.weights_, reference.means_
    vocabulary = Vocabulary(*(a.astype(np.float32) for a in (*arrays, reference.covariances_)))
    return vocabulary, reference, rng.normal(0, 1.8, (700, SIZE)).astype(np.float32)


def in_skimage_order(blocks, priors, count):
    """scikit-image averages over patches, has the priors' constant, and negates the variances."""
    blocks = blocks / count
    means, variances = blocks[:, 1 : 1 + SIZE], blocks[:, 1 + SIZE :]
    return np.concatenate([blocks[:, 0] - np.sqrt(priors), means.ravel(), -variances.ravel()])


@given(st.integers(1, 200), st.integers(0, 99))
def test_assignment_keeps_the_likeliest_words(count, seed):
    vocabulary, reference, points = mixture(count, seed)
    exact = reference.predict_proba(points)
    best = exact.max(axis=1, keepdims=True)
    hard = vocabulary.assign(points)
    assert exact[hard.patches, hard.words] == pytest.approx(best[:, 0], abs=1e-4)

    weakest = np.sort(exact, axis=1)[:, -min(RIVALS + 1, count), None]
    kept = np.where((exact >= weakest) & (exact > best * np.exp(-NEGLIGIBLE)), exact, 0)
    soft, found = vocabulary.assign(points, soft=True), np.zeros_like(exact)
    found[soft.patches, soft.words] = soft.posteriors
    assert np.array_equal(soft.words[: len(points)], hard.words)
    wrong = np.abs(found - kept / kept.sum(axis=1, keepdims=True)).max(axis=1) > 1e-4
    assert wrong.sum() <= 1  # Rounding may decide a tie for the last place.


def test_fisher_vector_is_scikit_images_given_exact_posteriors():
    vocabulary, reference, points = mixture(5)
    exact = reference.predict_proba(points).astype(np.float32)
    everything = Assignment(*np.indices(exact.shape).reshape(2, -1), exact.ravel())
    blocks = fisher.encode(vocabulary, points, everything)
    ours = in_skimage_order(blocks, vocabulary.priors, len(points))
    assert ours == pytest.approx(fisher_vector(points, reference), abs=1e-5)
    improved = fisher.normalise(ours[None], "global")[0]
    assert improved == pytest.approx(fisher_vector(points, reference, improved=True), abs=1e-4)


def test_dropping_unlikely_words_moves_a_fisher_vector_under_one_percent():
    vocabulary, reference, points = mixture(12)
    blocks = fisher.encode(vocabulary, points, vocabulary.assign(points, soft=True))
    ours = in_skimage_order(blocks, vocabulary.priors, len(points))
    theirs = fisher_vector(points, reference)
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


def score(blocks, weights, normalisation):
    """f(X), written out as in the paper."""
    if normalisation == "none":
        return (weights * blocks).sum()
    rooted = np.sign(blocks) * np.abs(blocks) ** 0.5
    squares = (rooted**2).sum(axis=1 if normalisation == "intra" else None, keepdims=True)
    return (weights * rooted / np.sqrt(squares)).sum()


@pytest.mark.parametrize("normalisation", ["none", "global", "intra"])
@given(seed=st.integers(0, 999))
def test_equation_2_agrees_with_finite_differences(normalisation, seed):
    rng = np.random.default_rng(seed)
    blocks = rng.uniform(0.1, 3, (3, 5)) * rng.choice([-1, 1], (3, 5))
    weights = rng.normal(size=(3, 5))
    differences = [
        score(blocks + step, weights, normalisation) - score(blocks - step, weights, normalisation)
        for step in 1e-6 * np.eye(15).reshape(15, 3, 5)
    ]
    gradient = fisher.gradient(blocks, weights, normalisation)
    assert gradient.ravel() == pytest.approx(np.array(differences) / 2e-6, abs=1e-6)
    if normalisation != "none":  # A normalised score ignores scale, as docs/papers.md relies on.
        assert (gradient * blocks).sum() == pytest.approx(0, abs=1e-9)


def test_the_gradient_is_zero_where_the_vector_is():
    gradient = fisher.gradient(np.array([[0.0, 0, 0], [0, 1, -2]]), np.ones((2, 3)), "intra")
    assert (gradient != 0).tolist() == [[False] * 3, [False, True, True]]


def patch_scores(normalisation, rule):
    """Scores of the patches in two selected words: ours, and f(X) - f(X - x) done the long way."""
    vocabulary, _, points = mixture(4)
    selected, weights = np.array([1, 3]), np.zeros((4, 2 * SIZE + 1), np.float32)
    weights[selected] = np.random.default_rng(1).normal(size=(2, 2 * SIZE + 1))
    settings = False, normalisation, rule, 100.0  # The margin lets every patch through.
    model = Appearance(vocabulary, selected, weights[None, selected], np.zeros(1), *settings)
    patches, _ = model.filter(np.arange(len(points))[:, None], points)

    def f(kept):
        return score(
            fisher.encode(vocabulary, kept, vocabulary.assign(kept)), weights, normalisation
        )

    assert model.classify(points, vocabulary.assign(points)) == pytest.approx([f(points)], rel=1e-4)
    slow = [f(points) - f(np.delete(points, i, axis=0)) for i in patches.boxes[:, 0]]
    return patches.scores - 100, np.array(slow)


@pytest.mark.parametrize("normalisation", ["none", "global", "intra"])
def test_the_direct_difference_is_its_definition(normalisation):
    ours, slow = patch_scores(normalisation, "direct")
    assert len(slow) > 100
    assert ours == pytest.approx(slow, abs=2e-3 * float(np.abs(slow).max()))


@pytest.mark.parametrize("normalisation", ["global", "intra"])
def test_gradient_scores_follow_the_direct_difference(normalisation):
    assert np.corrcoef(*patch_scores(normalisation, "gradient"))[0, 1] > 0.9


@pytest.mark.parametrize("salient", [50, 0])
def test_patches_projected_in_parts_are_those_projected_at_once(salient):
    rng = np.random.default_rng(0)
    levels = Sift.of(FeatureSettings()).extract(rng.integers(0, 256, (200, 260, 3), np.uint8))
    positions = salience.choose(levels, salient)
    centre, basis = rng.random(160, np.float32), rng.random((160, SIZE), np.float32)
    vocabulary = replace(mixture(2)[0], centre=centre, basis=basis)
    boxes, descriptors = features.gather(levels, positions, True)
    found, points = vocabulary.gather(levels, positions, True)
    assert np.array_equal(found, boxes)
    assert np.allclose(points, (descriptors - centre) @ basis, atol=1e-4)
