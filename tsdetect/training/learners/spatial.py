"""Learn the spatial verifiers from bags of positive patches, each labelled as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsdetect.stages import ngrams, spatial
from tsdetect.stages.appearance import Patches
from tsdetect.stages.kernel import kernel
from tsdetect.stages.verifiers import Verifiers
from tsdetect.training.context import Context
from tsdetect.training.learners.ngrams import learn_trees
from tsdetect.training.solvers import lasso

LAMBDAS = (0.3, 0.1, 0.03, 0.01, 0.003)
PLENTY = 5000  # With this many bags the smallest lambda wins, and cross-validation only costs time.
NGRAM_ROUNDS, NGRAM_DEPTH = 12, 2


@dataclass(frozen=True)
class Bags:
    """One image's patches. Patch i is in bag `members[i]`, or only a neighbour if that is -1.

    A bag is a whole image, or a candidate; it scores the sum of `shares` times its patches' scores.
    """

    patches: Patches
    members: np.ndarray
    shares: np.ndarray
    labels: np.ndarray


def whole_bag(patches: Patches, label: bool) -> Bags:
    """An image as one bag. Its descriptors are dropped, as layouts do not need them."""
    lean, count = patches._replace(points=patches.points[:, :0].copy()), len(patches.scores)
    return Bags(lean, np.zeros(count, int), np.ones(count), np.array([label]))


def learn_verifiers(
    images: Sequence[Bags], word_count: int, folds: int, context: Context
) -> Verifiers:
    def learn(kind: spatial.Kind) -> spatial.Layout:
        return learn_layout(images, word_count, kind, folds)

    kinds: list[spatial.Kind] = ["fisher", "histogram"]
    fisher, histogram = context.map(learn, kinds, "Spatial layouts")
    return Verifiers(fisher, histogram, learn_ngrams(images, word_count))


def learn_ngrams(images: Sequence[Bags], word_count: int) -> ngrams.NgramVerifier:
    """Each patch takes its bag's label and its share of the bag's weight."""
    rows = []
    for image in images:
        used, patches = image.members >= 0, image.patches
        around = ngrams.surroundings(patches.boxes, ngrams.VERIFIER_SPACING)[used]
        vectors = ngrams.cooccurrences(patches.words, around)
        rows.append(
            (patches.words[used], vectors, image.labels[image.members[used]], image.shares[used])
        )
    anchors, vectors, labels, shares = map(np.concatenate, zip(*rows, strict=True))
    examples = anchors, vectors, labels[:, None], shares
    return ngrams.NgramVerifier(*learn_trees(*examples, word_count, NGRAM_ROUNDS, NGRAM_DEPTH))


def learn_layout(
    images: Sequence[Bags], word_count: int, kind: spatial.Kind, folds: int
) -> spatial.Layout:
    """An l1 model over pairs of words."""
    labels = np.concatenate([image.labels for image in images])
    shares = LAMBDAS if len(labels) < PLENTY else LAMBDAS[-1:]
    model = lasso.cross_validate(describe(images, word_count, kind), labels, "l1", shares, folds)
    size = spatial.displacement_table(kind).shape[1]
    return spatial.Layout(kind, model.weights.reshape(word_count, word_count, size), model.bias)


def describe(images: Sequence[Bags], word_count: int, kind: spatial.Kind) -> lasso.Blocks:
    """Each bag's spatial descriptor: a block for every pair of words that occurs in it."""
    table, rows, bag_count = spatial.displacement_table(kind), [], 0
    for image in images:
        patches, members = image.patches, image.members.astype(np.int64)
        factors = image.shares.astype(np.float32), patches.scores.astype(np.float32)
        pairs, order = spatial.neighbours(patches.boxes), np.lexsort((patches.words, members))
        values, bags, groups = _pool(
            pairs, order, members, patches.words.astype(np.int64), *factors, table, word_count
        )
        rows.append((values, bags + bag_count, groups))
        bag_count += len(image.labels)
    values, bags, groups = map(np.concatenate, zip(*rows, strict=True))
    return lasso.Blocks(values, bags, groups, bag_count, word_count**2)


@kernel
def _pool(
    pairs: np.ndarray,
    order: np.ndarray,
    members: np.ndarray,
    words: np.ndarray,
    shares: np.ndarray,
    scores: np.ndarray,
    table: np.ndarray,
    word_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Blocks, their bags and their word pairs. `order` sorts the patches by bag, then by word."""
    edges = np.searchsorted(pairs[:, 0], np.arange(len(words) + 1))
    most = min(len(pairs), len(words) * word_count)
    values = np.empty((most, table.shape[1]), np.float32)
    bags, groups = np.empty(most, np.int64), np.empty(most, np.int64)
    latest, count = np.full(word_count, -1), 0  # The last block made for each word of q.
    for p in order[members[order] >= 0]:
        for i in range(edges[p], edges[p + 1]):
            q = pairs[i, 1]
            row, group = latest[words[q]], words[p] * word_count + words[q]
            if row < 0 or bags[row] != members[p] or groups[row] != group:
                row = latest[words[q]] = count
                values[row], bags[row], groups[row], count = 0, members[p], group, count + 1
            value, phi, weight = values[row], table[pairs[i, 2]], shares[p] * scores[q]
            for d in range(len(phi)):
                value[d] += weight * phi[d]
    return values[:count].copy(), bags[:count].copy(), groups[:count].copy()
