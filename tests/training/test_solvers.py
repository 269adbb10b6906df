"""The logistic and SVM solvers against skglm and scikit-learn."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from tsdetect.training.solvers import lasso, platt, svm

BAGS, GROUPS, SIZE = 150, 40, 8
ONCE = np.ones(BAGS)


@pytest.fixture(scope="module")
def problem():
    """Bags that lack a third of their blocks, labelled by three groups."""
    rng = np.random.default_rng(0)
    present = rng.random((BAGS, GROUPS)) < 0.67
    dense = (rng.normal(size=(BAGS, GROUPS, SIZE)) * present[..., None]).astype(np.float32)
    labels = dense[:, [2, 17, 30]].sum(axis=(1, 2)) + rng.normal(size=BAGS) > 1
    blocks = lasso.Blocks(dense[present], *np.nonzero(present), BAGS, GROUPS)
    return blocks, dense.reshape(BAGS, -1).astype(float), labels


def solve(problem, penalty, share):
    blocks, _, labels = problem
    strength = share * lasso.critical_lambda(blocks, labels, penalty, ONCE)
    return lasso.solve(blocks, labels, penalty, strength, ONCE, tolerance=1e-10), strength


def test_block_products_match_dense_ones(problem):
    blocks, dense, _ = problem
    rng = np.random.default_rng(1)
    weights, per_bag = rng.normal(size=(GROUPS, SIZE)).astype(np.float32), rng.normal(size=BAGS)
    assert blocks.dot(weights) == pytest.approx(dense @ weights.ravel(), abs=1e-4)
    assert blocks.weighted_sum(per_bag).ravel() == pytest.approx(per_bag @ dense, abs=1e-4)
    chosen = np.sort(rng.permutation(GROUPS * SIZE)[:50])
    narrow = blocks.columns(chosen).weighted_sum(per_bag).ravel()
    assert narrow == pytest.approx(per_bag @ dense[:, chosen], abs=1e-4)


def test_group_lasso_agrees_with_skglm(problem):
    skglm = pytest.importorskip("skglm")
    from skglm.utils.data import grp_converter

    _, dense, labels = problem
    model, strength = solve(problem, "group", 0.3)
    members, edges = grp_converter(SIZE, GROUPS * SIZE)
    solution, *_ = skglm.solvers.GroupBCD(tol=1e-9, fit_intercept=True).solve(
        np.asfortranarray(dense),
        np.where(labels, 1.0, -1.0),
        skglm.datafits.LogisticGroup(edges, members),
        skglm.penalties.WeightedGroupL2(strength / BAGS, np.ones(GROUPS), edges, members),
    )
    assert np.append(model.weights, model.bias) == pytest.approx(solution, abs=1e-3)
    assert np.array_equal(model.weights.any(axis=1), solution[:-1].reshape(GROUPS, -1).any(axis=1))


def test_l1_agrees_with_scikit_learn(problem):
    _, dense, labels = problem
    model, strength = solve(problem, "l1", 0.2)
    reference = LogisticRegression(
        alpha=strength, l1_ratio=1, solver="saga", tol=1e-8, max_iter=9999
    )
    assert model.weights.ravel() == pytest.approx(reference.fit(dense, labels).coef_[0], abs=2e-3)


def test_l2_agrees_with_scikit_learn_in_either_space(problem):
    blocks, dense, labels = problem
    model, strength = solve(problem, "l2", 0.01)
    reference = LogisticRegression(alpha=strength, tol=1e-9).fit(dense, labels).coef_[0]
    assert model.weights.ravel() == pytest.approx(reference, abs=1e-4)
    spanned = lasso.cross_validate(blocks, labels, "l2", [0.01], 2)
    assert spanned.weights.ravel() == pytest.approx(reference, abs=1e-3)


@pytest.mark.parametrize("penalty", ["group", "l1"])
def test_the_critical_lambda_is_where_weights_leave_zero(problem, penalty):
    assert not solve(problem, penalty, 1.01)[0].weights.any()
    assert solve(problem, penalty, 0.98)[0].weights.any()


def test_cross_validation_finds_the_groups_that_matter(problem):
    blocks, _, labels = problem
    model = lasso.cross_validate(blocks, labels, "group", [0.9, 0.5, 0.3, 0.01], 5)
    lengths = np.linalg.norm(model.weights, axis=1)
    assert set(np.argsort(-lengths)[:3]) == {2, 17, 30}
    assert (lengths > 0).sum() < GROUPS / 2


def test_the_svm_learns_each_column_and_bears_a_constant_one(problem):
    _, dense, labels = problem
    rows = svm.stack(((np.flatnonzero(row), row[row != 0] / 15) for row in dense), dense.shape[1])
    labels = np.column_stack([labels, dense[:, 0] > 0, np.ones(BAGS, bool), np.zeros(BAGS, bool)])
    weights, biases = svm.fit(rows, labels, 10.0, np.random.default_rng(0))
    np.testing.assert_array_equal(dense / 15 @ weights + biases > 0, labels)
    part, alone = (
        svm.fit(r, labels[:90], 10.0, np.random.default_rng(0)) for r in (rows, rows[:90])
    )
    assert part[0] == pytest.approx(alone[0])


def test_platt_scaling_recovers_a_line_and_needs_evidence_to_move():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, 20_000)
    labels = rng.random(len(logits)) < expit(0.5 * logits - 1)
    assert platt.fit(logits, labels) == pytest.approx((0.5, -1), abs=0.06)
    assert platt.fit(logits[:0], labels[:0]) == (1, 0)
