"""Learn where each word's patches lie on their sign."""

from collections.abc import Iterable

import numpy as np

from tsdetect.stages import geometry
from tsdetect.stages.appearance import Patches
from tsdetect.stages.boxes import Votes

RIDGE = 0.3


def learn_votes(examples: Iterable[tuple[Patches, np.ndarray]], word_count: int) -> Votes:
    """Ridge regression per word, from patches and the box of each one's sign. A word with few
    patches votes for the typical move."""
    rows = []
    for patches, signs in examples:
        offsets = geometry.relative(signs, patches.boxes)
        moves = np.hstack([geometry.centres(offsets), np.log(geometry.sides(offsets))])
        rows.append((patches.words, patches.points, moves))
    word_of, points, moves = map(np.concatenate, zip(*rows, strict=True))
    typical = moves.sum(axis=0) / max(len(moves), 1)
    inputs = np.column_stack([points, np.ones(len(points))])
    solutions = np.zeros((word_count, 3, inputs.shape[1]), np.float32)
    for word, solution in enumerate(solutions):
        x, y = inputs[word_of == word], moves[word_of == word] - typical
        solution[:] = np.linalg.solve(x.T @ x + RIDGE * np.eye(x.shape[1]), x.T @ y).T
    return Votes(solutions[:, :, :-1].copy(), (solutions[:, :, -1] + typical).astype(np.float32))
