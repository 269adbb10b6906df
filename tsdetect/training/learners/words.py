"""Learn a vocabulary, and select from it the words that tell each family's bags from the rest."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from sklearn.decomposition import PCA

from tsdetect.config import Normalisation, WordSettings
from tsdetect.stages import fisher
from tsdetect.stages.appearance import Appearance
from tsdetect.stages.vocabulary import Assignment, Vocabulary
from tsdetect.training.context import Context
from tsdetect.training.solvers import lasso

KMEANS_ROUNDS = 4
SAMPLES_PER_WORD = 20
PRIOR_SAMPLES = 10  # A word's variance starts from this many samples' worth of the pooled one.


def learn_vocabulary(
    descriptors: np.ndarray, settings: WordSettings, rng: np.random.Generator, context: Context
) -> Vocabulary:
    """PCA, then a mixture by k-means and EM. Few descriptors get fewer words."""
    size = min(settings.dimensions, len(descriptors))
    pca = PCA(size, svd_solver="covariance_eigh").fit(descriptors)
    count = max(min(settings.words, len(descriptors) // SAMPLES_PER_WORD), 1)
    centre, basis = (
        pca.mean_.astype(np.float32),
        np.ascontiguousarray(pca.components_.T, np.float32),
    )
    points = (descriptors - centre) @ basis
    means = points[rng.choice(len(points), count, replace=False)]
    even = np.full(count, 1 / count, np.float32)
    vocabulary = Vocabulary(centre, basis, even, means, np.full_like(means, 1e-4))
    parts = np.array_split(points, 8)
    for turn in context.track(range(KMEANS_ROUNDS + settings.em_rounds), "Vocabulary"):
        fitted = _maximise(vocabulary, parts, turn >= KMEANS_ROUNDS, context)
        spherical = turn < KMEANS_ROUNDS - 1
        vocabulary = replace(vocabulary, means=fitted.means) if spherical else fitted
    return vocabulary


def _maximise(old: Vocabulary, parts: list[np.ndarray], soft: bool, context: Context) -> Vocabulary:
    """One round of EM. A Fisher vector holds exactly its sufficient statistics."""
    blocks = sum(
        context.map(lambda p: fisher.encode(old, p, old.assign(p, soft)).astype(float), parts)
    )
    blocks = blocks * np.sqrt(old.priors)[:, None]
    counts, (first, second) = blocks[:, :1], np.split(blocks[:, 1:], 2, axis=1)
    shift = first / np.maximum(counts, 1e-6)
    scatter = np.maximum(second * np.sqrt(2) + counts - counts * shift**2, 0) * old.variances
    pooled = scatter.sum(axis=0) / counts.sum() + 1e-6
    return replace(
        old,
        priors=((counts[:, 0] + 1) / (counts + 1).sum()).astype(np.float32),
        means=(old.means + shift * np.sqrt(old.variances)).astype(np.float32),
        variances=((scatter + PRIOR_SAMPLES * pooled) / (counts + PRIOR_SAMPLES)).astype(
            np.float32
        ),
    )


def encode_bag(
    vocabulary: Vocabulary, points: np.ndarray, assignment: Assignment, normalisation: Normalisation
) -> tuple[np.ndarray, np.ndarray]:
    """The words that occur in a bag, and their blocks of its normalised Fisher vector."""
    words, rows = np.unique(assignment.words, return_inverse=True)
    blocks = fisher.accumulate(vocabulary, points, assignment, rows, len(words))
    return words, fisher.normalise(blocks, normalisation)


def stack_bags(bags: Sequence[tuple[np.ndarray, np.ndarray]], group_count: int) -> lasso.Blocks:
    """Bags of (groups, blocks) as one training matrix."""
    groups = np.concatenate([groups for groups, _ in bags]).astype(np.int64)
    owners = np.repeat(np.arange(len(bags)), [len(groups) for groups, _ in bags])
    values = np.concatenate([blocks for _, blocks in bags], dtype=np.float32)
    return lasso.Blocks(values, owners, groups, len(bags), group_count)


def select_words(
    vocabulary: Vocabulary,
    blocks: lasso.Blocks,
    labels: np.ndarray,
    settings: WordSettings,
    context: Context,
    importance: np.ndarray | None = None,
) -> Appearance:
    """One sparse model for each column of `labels` (bag, family); `importance` has its shape."""

    def fit(family: int) -> lasso.Linear:
        counted = None if importance is None else importance[:, family]
        choice = settings.penalty, settings.lambdas, settings.folds
        return lasso.cross_validate(blocks, labels[:, family], *choice, counted)

    models = list(context.map(fit, range(labels.shape[1]), "Selecting words"))
    weights = np.stack([model.weights for model in models])
    selected = np.flatnonzero(weights.any(axis=(0, 2)))
    return Appearance(
        vocabulary,
        selected,
        np.ascontiguousarray(weights[:, selected]),
        np.array([model.bias for model in models], np.float32),
        settings.soft,
        settings.normalisation,
        settings.patch_score,
    )
