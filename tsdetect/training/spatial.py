"""Learn the spatial verifiers from bags of positive patches, each labelled as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tsdetect.stages import spatial
from tsdetect.stages.appearance import Patches
from tsdetect.stages.verifiers import Verifiers
from tsdetect.training import lasso
from tsdetect.training.workshop import Workshop

LAMBDAS = (0.03, 0.01, 0.003)


@dataclass(frozen=True)
class Bags:
    """One image's patches. Patch i is in bag `members[i]`, or only a neighbour if that is -1.

    A bag is a whole image, or a candidate; it scores the sum of `shares` times its patches' scores.
    """

    patches: Patches
    members: np.ndarray
    shares: np.ndarray
    labels: np.ndarray


def learn_verifiers(
    images: Sequence[Bags], word_count: int, folds: int, shop: Workshop
) -> Verifiers:
    def learn(kind: spatial.Kind) -> spatial.Layout:
        return learn_layout(images, word_count, kind, folds)[0]

    kinds: list[spatial.Kind] = ["fisher", "histogram"]
    return Verifiers(*shop.map(learn, kinds, "Spatial layouts"))


def learn_layout(
    images: Sequence[Bags], word_count: int, kind: spatial.Kind, folds: int
) -> tuple[spatial.Layout, float]:
    """An l1 model over pairs of words, and its bias for a whole bag."""
    labels = np.concatenate([image.labels for image in images])
    model = lasso.cross_validate(describe(images, word_count, kind), labels, "l1", LAMBDAS, folds)
    size = spatial.displacement_table(kind).shape[1]
    return spatial.Layout(kind, model.weights.reshape(word_count, word_count, size)), model.bias


def describe(images: Sequence[Bags], word_count: int, kind: spatial.Kind) -> lasso.Blocks:
    """Each bag's spatial descriptor: a block for every pair of words that occurs in it."""
    table, pair_count = spatial.displacement_table(kind), word_count**2
    keys, values, bag_count = [], [], 0
    for image in images:
        pairs = spatial.neighbours(image.patches.boxes)
        p, q, entry = pairs[image.members[pairs[:, 0]] >= 0].T
        words, bags = image.patches.words, image.members[p] + bag_count
        key, row = np.unique(bags * pair_count + words[p] * word_count + words[q], False, True)
        weights = (image.shares[p] * image.patches.scores[q]).astype(np.float32)
        keys.append(key)
        values.append(sparse.coo_array((weights, (row, entry)), (len(key), len(table))) @ table)
        bag_count += len(image.labels)
    bags, groups = np.divmod(np.concatenate(keys), max(pair_count, 1))
    return lasso.Blocks(np.concatenate(values), bags, groups, bag_count, pair_count)
