"""Learn the paper's two stages on the learnt descriptors: words, votes, layouts and the ranking."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from tsdetect.config import VerifierName, WordSettings
from tsdetect.model.deep import DeepProposer, Ranking
from tsdetect.stages import fisher, geometry
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.deep.features import LearntFeatures
from tsdetect.stages.deep.votes import Candidates, RectangleVotes, measure
from tsdetect.stages.verifiers import Verifiers
from tsdetect.training.context import Context
from tsdetect.training.deep.scenes import ANY_FAMILY, DECOY, Scene
from tsdetect.training.deep.targets import PATCH, owners
from tsdetect.training.learners.spatial import Bags, learn_verifiers
from tsdetect.training.learners.words import learn_vocabulary
from tsdetect.training.solvers import lasso

WORDS, KEPT_SHARE = 256, 0.25
MOST_PATCHES = 1000
SAMPLES = 200_000
PATCH_FLOOR = -4.0  # The log-odds that a patch needs to vote.
AGREEMENT = 0.38
LAYOUT_FRAMES = 700


class Described(NamedTuple):
    """A scene's patches past the gate: each one's label, sign, and share of that sign."""

    scene: Scene
    squares: np.ndarray
    descriptors: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    shares: np.ndarray


class Voted(NamedTuple):
    patches: Patches
    candidates: Candidates
    outcomes: np.ndarray
    scene: Scene


def describe(features: LearntFeatures, scene: Scene) -> Described:
    squares, descriptors = features.describe(features.extract(scene.image), MOST_PATCHES)
    owner, labels = owners(geometry.centres(squares), geometry.sides(squares)[:, 0] / PATCH, scene)
    truth = np.vstack([scene.boxes, [0, 0, 1, 1]], dtype=np.float32)[owner]
    shares = (owner >= 0) * np.minimum(12 / np.bincount(owner + 1, minlength=1)[owner + 1], 2)
    return Described(scene, squares, descriptors, labels, truth, shares)


def learn_proposer(frames: Sequence[Described], context: Context) -> DeepProposer:
    """The ranking learns from frames that the layouts never saw, so it trusts them no more than
    they deserve."""
    rng = context.rng("proposer")
    columns = list(zip(*frames, strict=True))[1:]
    squares, descriptors, labels, truth, shares = map(np.concatenate, columns)
    some = rng.permutation(np.flatnonzero(labels >= 0))[:SAMPLES]
    importance = np.where(labels == 1, shares, 1)
    appearance = _learn_appearance(descriptors[some], labels[some] == 1, importance[some], context)
    voting = shares > 0
    votes = _learn_votes(appearance, *(c[voting] for c in (squares, descriptors, truth, shares)))
    voted = []
    for index in rng.permutation(len(frames)):
        scene, squares, descriptors, *_ = frames[index]
        patches, _ = appearance.filter(squares, appearance.vocabulary.project(descriptors))
        if len(patches.scores):
            candidates = votes(patches)
            voted.append(Voted(patches, candidates, outcomes(candidates.boxes, scene), scene))
    cut = min(LAYOUT_FRAMES, len(voted) // 2)
    bags = [_bags(*frame[:3]) for frame in voted[:cut]]
    verifiers = learn_verifiers(bags, len(appearance.selected), 3, context)
    rankings = {name: _rank(name, verifiers, voted[cut:]) for name in get_args(VerifierName)}
    return DeepProposer(appearance, votes, verifiers, rankings)


def outcomes(boxes: np.ndarray, scene: Scene) -> np.ndarray:
    """1 for a box that fits a sign, 0 for one that does not, and -1 where it cannot be said."""
    overlaps = geometry.overlaps(boxes, scene.boxes)
    fits = (overlaps[:, scene.labels >= ANY_FAMILY] >= 0.5).any(axis=1)
    clear = (overlaps[:, scene.labels != DECOY] < 0.4).all(axis=1) & scene.exhaustive
    return np.where(fits, 1, clear - 1)


def _learn_appearance(
    descriptors: np.ndarray, labels: np.ndarray, importance: np.ndarray, context: Context
) -> Appearance:
    """Each patch is a bag of one. The group penalty falls until it would keep too many words;
    the weights of those it kept are then fitted again, nearly free of it."""
    # Weight decay leaves some directions of the descriptor unused, which would break the mixture.
    spreads = np.linalg.eigvalsh(np.cov(descriptors.T))
    settings = WordSettings(words=WORDS, dimensions=int((spreads > 1e-3 * spreads.max()).sum()))
    # Plain signs need few words. Left to them, they would take up all that may be kept.
    rng = context.rng("words")
    samples = descriptors[rng.random(len(labels)) < np.where(labels, 0.05, 0.5)]
    vocabulary = learn_vocabulary(samples, settings, rng, context)
    points, rows = vocabulary.project(descriptors), np.arange(len(labels))
    assignment = vocabulary.assign(points)
    vectors = fisher.accumulate(vocabulary, points, assignment, rows, len(rows))
    words = assignment.words.astype(np.int64)
    blocks = lasso.Blocks(vectors, rows, words, len(rows), len(vocabulary.priors))
    for model in lasso.path(blocks, labels, "group", [0.9**k for k in range(1, 60)], importance):
        kept = model.weights[:, 0] > 0  # A word that speaks against signs is dropped as well.
        if kept.sum() > KEPT_SHARE * len(kept):
            break
        selected = np.flatnonzero(kept)
    inside = np.isin(words, selected)
    slots = np.searchsorted(selected, words[inside])
    blocks = lasso.Blocks(vectors[inside], rows[: len(slots)], slots, len(slots), len(selected))
    *_, model = lasso.path(blocks, labels[inside], "group", (0.1, 0.01), importance[inside])
    biases = np.array([model.bias], np.float32)
    margin = float(model.bias) - PATCH_FLOOR
    return Appearance(
        vocabulary, selected, model.weights[None], biases, False, "none", "linear", margin
    )


def _learn_votes(
    appearance: Appearance,
    squares: np.ndarray,
    descriptors: np.ndarray,
    truth: np.ndarray,
    shares: np.ndarray,
) -> RectangleVotes:
    """One map for all patches, then each word's correction to it."""
    points, side = appearance.vocabulary.project(descriptors), geometry.sides(squares)
    shifts = (geometry.centres(truth) - geometry.centres(squares)) / side
    targets = np.hstack([shifts, np.log((truth[:, 2:] - truth[:, :2]) / side)])
    inputs = np.column_stack([points, np.ones(len(points))])

    def fit(rows: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Reweighted, so that a patch which took two signs for one does not drag the rest."""
        x, y, change = inputs[rows], targets[rows] - inputs[rows] @ start.T, np.zeros_like(start)
        for _ in range(3 * bool(len(x))):
            errors = np.abs(y - x @ change.T).mean(axis=1)
            weights = shares[rows] / np.maximum(errors / 0.05, 1)
            change = Ridge(3, fit_intercept=False).fit(x, y, weights).coef_
        return start + change

    words = appearance.vocabulary.assign(points).words
    common = fit(np.isin(words, appearance.selected), np.zeros((4, inputs.shape[1])))
    maps = np.array([fit(words == word, common) for word in appearance.selected], np.float32)
    return RectangleVotes(maps[..., :-1].copy(), maps[..., -1].copy(), AGREEMENT)


def _bags(patches: Patches, candidates: Candidates, labels: np.ndarray) -> Bags:
    groups, known = candidates.groups, labels >= 0
    members = np.where(known, np.cumsum(known) - 1, -1)[groups]
    return Bags(patches, members, 1 / np.bincount(groups)[groups], labels[known] == 1)


def _rank(name: VerifierName, verifiers: Verifiers, voted: Sequence[Voted]) -> Ranking:
    measures = np.concatenate(
        [measure(name, verifiers, v.patches, v.candidates, len(v.scene.image)) for v in voted]
    )
    labels = np.concatenate([frame.outcomes for frame in voted])
    line = LogisticRegression(max_iter=500).fit(measures[labels >= 0], labels[labels >= 0])
    return Ranking(line.coef_[0].astype(np.float32), float(line.intercept_[0]))
