"""Patches vote for rectangles, and the spatial verifier ranks the candidates that they form."""

from math import log
from typing import NamedTuple

import numpy as np

from tsdetect.config import VerifierName
from tsdetect.stages import geometry
from tsdetect.stages.appearance import Patches
from tsdetect.stages.kernel import kernel
from tsdetect.stages.verifiers import Verifiers
from tsdetect.stored import Stored

MEASURES = 14


class Candidates(NamedTuple):
    """The candidates' `boxes`; and for each patch, its vote and the candidate that it joined."""

    boxes: np.ndarray
    votes: np.ndarray
    groups: np.ndarray


class RectangleVotes(Stored, frozen=True):
    """Per word, a linear map from a descriptor to its sign's centre, log width and log height."""

    weights: np.ndarray
    biases: np.ndarray
    agreement: float  # Votes that overlap this much are one candidate.

    def __call__(self, patches: Patches) -> Candidates:
        moves = np.einsum("nd,nkd->nk", patches.points, self.weights[patches.words])
        moves = (moves + self.biases[patches.words]).clip(-2.5, 2.5)
        side = geometry.sides(patches.boxes)
        centres = geometry.centres(patches.boxes) + moves[:, :2] * side
        votes = geometry.squares(centres, side * np.exp(moves[:, 2:]))
        groups = geometry.group(votes, patches.scores, self.agreement)
        return Candidates(geometry.group_means(votes, patches.scores**2, groups), votes, groups)


def measure(
    name: VerifierName,
    verifiers: Verifiers,
    patches: Patches,
    candidates: Candidates,
    frame_height: int,
) -> np.ndarray:
    """A row for each candidate. With no verifier, all but its best patch's score are zero."""
    boxes, votes, groups = candidates
    rows = np.zeros((len(boxes), MEASURES), np.float32)
    np.maximum.at(rows[:, 0], groups, patches.scores)
    if name != "none":
        rows[:, 1] = verifiers.group_scores(name, patches, groups)
        rows[:, 2:7] = _consensus(boxes, votes, groups, patches.boxes, patches.scores)
        rows[:, 7:] = _placement(boxes, rows[:, 0].copy(), frame_height)
    return rows


@kernel
def _consensus(
    boxes: np.ndarray,
    votes: np.ndarray,
    groups: np.ndarray,
    squares: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """Of each candidate's patches: their log count and mean score, the log of their votes' error,
    the log share of its box that they cover, and their log share of the score that lies in it."""
    out = np.empty((len(boxes), 5), np.float32)
    for c, box in enumerate(boxes):
        width, height = box[2] - box[0], box[3] - box[1]
        count = total = error = area = inside = 0.0
        for p, square in enumerate(squares):
            x, y = (square[0] + square[2]) / 2, (square[1] + square[3]) / 2
            inside += scores[p] * (box[0] < x < box[2] and box[1] < y < box[3])
            if groups[p] == c:
                count, total, area = (
                    count + 1,
                    total + scores[p],
                    area + (square[2] - square[0]) ** 2,
                )
                for k in range(4):
                    error += abs(votes[p, k] - box[k]) / (height if k % 2 else width) / 4
        out[c, 0], out[c, 1], out[c, 2] = log(count), total / count, log((error + 0.15) / count)
        out[c, 3], out[c, 4] = log(area / (width * height)), log(total / (inside + 1))
    return out


@kernel
def _placement(boxes: np.ndarray, scores: np.ndarray, frame_height: int) -> np.ndarray:
    """Of each candidate: how low and how high in the frame it is; its log size, and that squared;
    how long it is; and the best score among candidates that touch it, and that lie over it."""
    out = np.zeros((len(boxes), 7), np.float32)
    for c, box in enumerate(boxes):
        width, height = box[2] - box[0], box[3] - box[1]
        down, size = (box[1] + box[3]) / 2 / frame_height, min(log(width * height / 900) / 2, 1.5)
        out[c, 0], out[c, 1] = min(max(down - 0.45, 0), 0.25), max(0.45 - down, 0)
        out[c, 2], out[c, 3], out[c, 4] = size, size**2, log(width / height)
        for o, other in enumerate(boxes):
            across = min(box[2], other[2]) - max(box[0], other[0])
            along = min(box[3], other[3]) - max(box[1], other[1])
            if o != c and across > -0.4 * width and along > -0.4 * height:
                over = max(across, 0) * max(along, 0) > 0.4 * width * height
                out[c, 5 + over] = max(out[c, 5 + over], scores[o] - 2)
    return out
