"""Penalised logistic regression over block-sparse vectors, by FISTA (equation 1).

    minimise  sum_i log(1 + exp(-y_i (w . X_i + b))) + lambda R(w)

R is the sum of the blocks' lengths (group), the sum of magnitudes (l1), or half the squared
length (l2). A sparse penalty is solved on a working set that grows until nothing else wants in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.model_selection import StratifiedKFold

from tsdetect.config import Penalty
from tsdetect.stages.kernel import kernel

MOST_STEPS = 400
TOLERANCE = 2e-4
FIRST_SET = {"group": 16, "l1": 256}
FEW_BAGS = 2000  # Up to here, l2 is solved in the space that the bags span.


@dataclass(frozen=True)
class Blocks:
    """Row i of `values` is block `groups[i]` of bag `bags[i]`. Blocks not listed are zero."""

    values: np.ndarray
    bags: np.ndarray
    groups: np.ndarray
    bag_count: int
    group_count: int

    def dot(self, weights: np.ndarray) -> np.ndarray:
        return _dot(self.values, self.bags, self.groups, weights, self.bag_count)

    def weighted_sum(self, per_bag: np.ndarray) -> np.ndarray:
        return _weighted_sum(self.values, self.bags, self.groups, per_bag, self.group_count)

    def only(self, groups: np.ndarray) -> Blocks:
        """The given groups, renumbered from zero."""
        slots = np.full(self.group_count, -1)
        slots[groups] = np.arange(len(groups))
        if len(groups) == self.group_count:
            return Blocks(self.values, self.bags, slots[self.groups], self.bag_count, len(groups))
        rows = np.flatnonzero(slots[self.groups] >= 0)
        kept = self.values[rows], self.bags[rows], slots[self.groups[rows]]
        return Blocks(*kept, self.bag_count, len(groups))

    def columns(self, chosen: np.ndarray) -> Blocks:
        """The dimensions with these rising flat numbers, each as a group of its own."""
        groups, within = np.divmod(chosen, self.values.shape[1])
        edges = np.searchsorted(groups, np.arange(self.group_count + 1))
        values, rows, numbers = _columns(self.values, self.groups, edges, within)
        return Blocks(values[:, None], self.bags[rows], numbers, self.bag_count, len(chosen))

    def principal(self) -> tuple[Blocks, np.ndarray]:
        """The bags on orthonormal axes of their span, and each axis as a sum of bags."""
        gram = np.zeros((self.bag_count, self.bag_count))
        for groups in np.array_split(np.arange(self.group_count), -(-self.group_count // 64)):
            part = self.only(groups)
            dense = np.zeros((self.bag_count, len(groups), self.values.shape[1]), np.float32)
            dense[part.bags, part.groups] = part.values
            flat = dense.reshape(self.bag_count, -1)
            gram += flat @ flat.T
        squares, vectors = np.linalg.eigh(gram)
        real = squares > 1e-7 * squares[-1]
        lengths, vectors = np.sqrt(squares[real]), vectors[:, real]
        values = (vectors * lengths).astype(np.float32).reshape(-1, 1)
        bags, axes = np.indices(vectors.shape).reshape(2, -1)
        return Blocks(values, bags, axes, self.bag_count, len(lengths)), vectors / lengths


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    bias: float

    def logits(self, blocks: Blocks) -> np.ndarray:
        return blocks.dot(self.weights) + self.bias


def cross_validate(
    blocks: Blocks,
    labels: np.ndarray,
    penalty: Penalty,
    shares: Sequence[float],
    folds: int,
    importance: np.ndarray | None = None,
) -> Linear:
    """Fit with the largest lambda whose held-out loss is within a standard error of the best."""
    if penalty == "l2" and blocks.values.shape[1] > 1 and blocks.bag_count <= FEW_BAGS:
        turned, axes = blocks.principal()
        model = cross_validate(turned, labels, penalty, shares, folds, importance)
        return Linear(blocks.weighted_sum(axes @ model.weights[:, 0]), model.bias)
    weights = np.ones(len(labels)) if importance is None else importance
    shares = sorted(shares, reverse=True)
    folds = min(folds, int(labels.sum()), int((~labels).sum()))
    if len(shares) > 1 and folds > 1:
        losses = np.zeros((len(shares), len(labels)))
        for _, held in StratifiedKFold(folds).split(labels, labels):
            counted = weights.copy()
            counted[held] = 0
            for row, model in zip(
                losses, path(blocks, labels, penalty, shares, counted), strict=True
            ):
                row[held] = (weights * _losses(model.logits(blocks), labels))[held]
        excess = losses - losses[losses.mean(axis=1).argmin()]
        close = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(labels))
        shares = shares[: close.argmax() + 1]
    return list(path(blocks, labels, penalty, shares, weights))[-1]


def path(
    blocks: Blocks,
    labels: np.ndarray,
    penalty: Penalty,
    shares: Sequence[float],
    counted: np.ndarray,
) -> Iterator[Linear]:
    """Models for falling shares of `critical_lambda`, each starting from the one before."""
    model = _prior(blocks, labels, counted)
    critical = critical_lambda(blocks, labels, penalty, counted)
    for share in shares:
        model = solve(blocks, labels, penalty, share * critical, counted, model)
        yield model


def critical_lambda(
    blocks: Blocks, labels: np.ndarray, penalty: Penalty, counted: np.ndarray
) -> float:
    """The smallest lambda that zeroes every weight; l2 has none, and gets the loss's curvature."""
    if penalty == "l2":
        return float(np.einsum("ij,ij->i", blocks.values, blocks.values) @ counted[blocks.bags]) / 4
    return float(
        _gradient_norms(blocks, labels, penalty, counted, _prior(blocks, labels, counted)).max()
    )


def solve(
    blocks: Blocks,
    labels: np.ndarray,
    penalty: Penalty,
    strength: float,
    counted: np.ndarray,
    start: Linear | None = None,
    tolerance: float = TOLERANCE,
) -> Linear:
    """The optimum for one lambda, where bag i counts `counted[i]` times."""
    model = start or _prior(blocks, labels, counted)
    if penalty == "l2":
        return _fista(blocks, labels, penalty, strength, counted, model, tolerance)
    shape, restrict = model.weights.shape, blocks.columns if penalty == "l1" else blocks.only
    units = model.weights.reshape(-1, 1) if penalty == "l1" else model.weights
    tried = np.asarray(units.any(axis=1))
    solved = False
    while True:
        norms = np.where(tried, 0, _gradient_norms(blocks, labels, penalty, counted, model))
        wanted = np.flatnonzero(norms > strength)
        wanted = wanted[np.argsort(-norms[wanted])[: max(FIRST_SET[penalty], tried.sum())]]
        if solved and not len(wanted):
            return model
        tried[wanted] = True
        active = np.flatnonzero(tried)
        part = Linear(units[active], model.bias)
        part = _fista(restrict(active), labels, penalty, strength, counted, part, tolerance)
        units = np.zeros_like(units)
        units[active] = part.weights
        model, solved = Linear(units.reshape(shape), part.bias), True


def _prior(blocks: Blocks, labels: np.ndarray, counted: np.ndarray) -> Linear:
    odds = (counted[labels].sum() + 1e-9) / (counted[~labels].sum() + 1e-9)
    return Linear(np.zeros((blocks.group_count, blocks.values.shape[1]), np.float32), np.log(odds))


def _losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(labels, -logits, logits))


def _gradient_norms(
    blocks: Blocks, labels: np.ndarray, penalty: Penalty, counted: np.ndarray, model: Linear
) -> np.ndarray:
    """For each block (under l1, each weight), the lambda below which it would leave zero."""
    slope = blocks.weighted_sum(counted * (expit(model.logits(blocks)) - labels))
    return np.abs(slope).ravel() if penalty == "l1" else np.linalg.norm(slope, axis=1)


def _shrink(weights: np.ndarray, amount: np.ndarray, penalty: Penalty) -> np.ndarray:
    if penalty == "l2":
        return weights / (1 + amount)
    size = np.abs(weights) if penalty == "l1" else np.linalg.norm(weights, axis=1, keepdims=True)
    return weights * np.maximum(1 - amount / (size + 1e-20), 0)


def _fista(
    blocks: Blocks,
    labels: np.ndarray,
    penalty: Penalty,
    strength: float,
    counted: np.ndarray,
    model: Linear,
    tolerance: float,
) -> Linear:
    """Accelerated proximal descent with backtracking and restarts.

    Each block's step is scaled by its own curvature bound, or rare words would barely move.
    """
    lengths = np.einsum("ij,ij->i", blocks.values, blocks.values) * counted[blocks.bags]
    curvature = np.bincount(blocks.groups, lengths, blocks.group_count)[:, None] / 4 + 1e-9
    curvature, bias_curvature = curvature.astype(np.float32), counted.sum() / 4
    ahead, logits = model, model.logits(blocks)
    logits_ahead, momentum, step, calm = logits, 1.0, 1.0, 0
    for _ in range(MOST_STEPS):
        residual = counted * (expit(logits_ahead) - labels)
        slope, loss = blocks.weighted_sum(residual), counted @ _losses(logits_ahead, labels)
        step *= 1.25
        while True:
            rate = np.float32(step) / curvature
            weights = _shrink(ahead.weights - rate * slope, rate * np.float32(strength), penalty)
            new = Linear(weights, ahead.bias - step * residual.sum() / bias_curvature)
            move, shift, new_logits = (
                weights - ahead.weights,
                new.bias - ahead.bias,
                new.logits(blocks),
            )
            distance = float((curvature * move * move).sum() + bias_curvature * shift * shift)
            bound = loss + residual @ (new_logits - logits_ahead) + distance / (2 * step)
            if counted @ _losses(new_logits, labels) <= bound + 1e-7 * loss or step < 1e-6:
                break
            step /= 2
        if (curvature * move * (weights - model.weights)).sum() < 0:
            momentum = 1.0
        following = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        push, momentum = (momentum - 1) / following, following
        ahead = Linear(
            weights + np.float32(push) * (weights - model.weights),
            new.bias + push * (new.bias - model.bias),
        )
        logits_ahead, logits, model = new_logits + push * (new_logits - logits), new_logits, new
        calm = calm + 1 if distance / step < tolerance * loss else 0
        if calm == 3:
            break
    return Linear(model.weights, float(model.bias))


@kernel
def _dot(
    values: np.ndarray, bags: np.ndarray, groups: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    out = np.zeros(count)
    for i in range(len(values)):
        value, weight, total = values[i], weights[groups[i]], np.float32(0)
        for d in range(len(value)):
            total += value[d] * weight[d]
        out[bags[i]] += total
    return out


@kernel
def _weighted_sum(
    values: np.ndarray, bags: np.ndarray, groups: np.ndarray, per_bag: np.ndarray, count: int
) -> np.ndarray:
    out = np.zeros((count, values.shape[1]), np.float32)
    for i in range(len(values)):
        value, total, weight = values[i], out[groups[i]], np.float32(per_bag[bags[i]])
        if weight != 0:
            for d in range(len(value)):
                total[d] += weight * value[d]
    return out


@kernel
def _columns(
    values: np.ndarray, groups: np.ndarray, edges: np.ndarray, within: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most = (edges[groups + 1] - edges[groups]).sum()
    out, rows, numbers = (
        np.empty(most, np.float32),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )
    count = 0
    for i, group in enumerate(groups):
        for column in range(edges[group], edges[group + 1]):
            out[count], rows[count], numbers[count] = values[i, within[column]], i, column
            count += out[count] != 0
    return out[:count], rows[:count], numbers[:count]
