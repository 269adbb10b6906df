"""The paper's model: appearance, then layout with whole images as bags, and no network."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tsdetect.config import TrainSettings
from tsdetect.datasets.dataset import Example, label_matrix
from tsdetect.model.paper import Paper
from tsdetect.stages import boxes, geometry, salience
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.boxes import Found, Votes
from tsdetect.stages.features import Sift
from tsdetect.training.discovery.close_ups import TOP_PATCHES, learn_from_close_ups, rough_boxes
from tsdetect.training.discovery.first_round import FirstRound
from tsdetect.training.learners.spatial import Bags, learn_verifiers, whole_bag
from tsdetect.training.learners.votes import learn_votes
from tsdetect.video.images import read_image


def learn_paper(first: FirstRound, families: tuple[str, ...], settings: TrainSettings) -> Paper:
    context, appearance = first.context, first.learn_appearance(families)
    salient, close_ups = first.settings.salient_patches, bool(settings.close_ups.views)
    if close_ups:
        learn = partial(learn_from_close_ups, first, appearance, families, settings.close_ups)
        key = [appearance, first.examples, settings.close_ups]
        salient, appearance = 0, context.cached("close-ups", key, Appearance, learn)

    def visit(example: Example) -> tuple[Bags, Patches]:
        patches = positive_patches(first.features, appearance, salient, example)
        best = patches.take(np.argsort(-patches.scores)[: TOP_PATCHES * len(example.labels)])
        return whole_bag(patches, bool(example.labels)), best

    bags, best = zip(*context.map(visit, first.examples, "Positive patches"), strict=True)
    count, labels = len(appearance.selected), label_matrix(first.examples, families)
    verifiers = learn_verifiers(bags, count, first.settings.folds, context)
    votes = _self_taught_votes(best, labels, count) if settings.boxes == "votes" else None
    return Paper(families, first.features, appearance, verifiers, salient, close_ups, votes)


def positive_patches(
    features: Sift, appearance: Appearance, salient: int, example: Example
) -> Patches:
    levels = features.extract(read_image(example.path))
    positions = salience.choose(levels, salient)
    return appearance.filter(*appearance.vocabulary.gather(levels, positions, features.colour))[0]


def _self_taught_votes(images: Sequence[Patches], labels: np.ndarray, word_count: int) -> Votes:
    """A box around patches is often too large or too small, but not on average. So words learn
    to vote for those boxes, and then for the boxes that they voted for."""

    def examples(find: Callable[[Patches], Found]) -> Iterator[tuple[Patches, np.ndarray]]:
        yield images[0].take(np.empty(0, int)), np.empty((0, 4))
        for index, family in np.argwhere(labels):
            own = images[index].take(images[index].families == family)
            for box in find(own).boxes[:1]:
                centres = geometry.centres(own.boxes)
                inside = ((centres > box[:2]) & (centres < box[2:])).all(axis=1)
                square = geometry.squares(geometry.centres(box), np.sqrt(geometry.areas(box[None])))
                yield own.take(inside), square

    draft = learn_votes(examples(rough_boxes), word_count)
    return learn_votes(examples(lambda own: boxes.voted(draft, own, own.scores, 0)), word_count)
