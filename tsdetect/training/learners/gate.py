"""Learn the gate: patches centred on a sign against the background of whole frames."""

from copy import replace

import numpy as np

from tsdetect.config import SignSettings
from tsdetect.stages.gate import INPUTS, Forest, Gate, View
from tsdetect.training.solvers.boosting import boost
from tsdetect.training.training_set import TrainingImage, TrainingSet

NEGATIVES_PER_EXAMPLE = 30
# The shares of background patches that pass each forest. They fix the cost of a frame.
DENSE_PASS, SPARSE_PASS = 0.02, 0.0022


def learn_gate(data: TrainingSet, settings: SignSettings) -> Gate:
    parts = list(data.mosaics(_sign_patches, settings.examples, "Sign patches"))
    positives, importance = (np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))
    wanted = NEGATIVES_PER_EXAMPLE * settings.examples

    def grow(title: str, before: Forest | None, frames: int, trees: int, passing: float) -> Forest:
        each = -(-wanted // frames)
        found = data.frames(lambda frame: _background(frame, before, each), frames, title)
        negatives = np.concatenate(list(found), axis=1)
        if negatives.shape[1] < 2:  # So plain a background needs no second forest.
            assert before
            return before
        # The floor comes from patches that the trees have not met.
        control = negatives[:, ::10].copy()
        negatives = np.delete(negatives, np.s_[::10], axis=1)
        forest = boost(positives, negatives, importance, trees, data.context.rng(title))
        floor = np.quantile(forest.score_columns(control), 1 - passing)
        return replace(forest, floor=int(floor) + 1)

    few = max(settings.frames // 2, 1)
    dense = grow("First forest", None, few, settings.dense_trees, DENSE_PASS)
    passing = SPARSE_PASS / DENSE_PASS
    return Gate(
        dense, grow("Second forest", dense, settings.frames, settings.sparse_trees, passing)
    )


def _columns(view: View, positions: np.ndarray) -> np.ndarray:
    columns = np.empty((INPUTS, len(positions)), np.uint8)
    view.gather(positions, columns)
    return columns


def _sign_patches(mosaic: TrainingImage) -> tuple[np.ndarray, np.ndarray]:
    """Columns of the patches on signs, and weights under which every sign counts the same."""
    columns, owners = [], []
    for level in mosaic.levels:
        view = View(level)
        positions = view.positions()
        owner = mosaic.owners(level.boxes(positions))
        columns.append(_columns(view, positions[owner >= 0]))
        owners.append(owner[owner >= 0])
    owner = np.concatenate(owners)
    return np.concatenate(columns, axis=1), 1 / np.bincount(owner)[owner]


def _background(frame: TrainingImage, forest: Forest | None, count: int) -> np.ndarray:
    """Columns of up to `count` background patches that pass `forest`."""
    views = [View(level) for level in frame.levels]
    found = [view.slide(forest)[0] if forest else view.positions() for view in views]
    share = count / max(sum(map(len, found)), 1)
    columns = [np.empty((INPUTS, 0), np.uint8)]
    for level, view, positions in zip(frame.levels, views, found, strict=True):
        positions = positions[frame.rng.random(len(positions)) < share]
        columns.append(_columns(view, positions[frame.clear(level.boxes(positions))]))
    return np.concatenate(columns, axis=1)
