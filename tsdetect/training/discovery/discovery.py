"""From image labels to boxes: find each family's signs in the images that show it."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np

from tsdetect.datasets.dataset import Annotation, Example, label_matrix
from tsdetect.stages import geometry
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.training.discovery import alignment
from tsdetect.training.discovery.alignment import Cluster
from tsdetect.training.discovery.first_round import FirstRound
from tsdetect.video.images import read_image

CLUSTERS_PER_IMAGE = 5
CONTROL_IMAGES = 60  # Negative images, whose best scores show what chance can reach.
BACKGROUND_WINDOWS = 6000


@dataclass(frozen=True)
class Discovery:
    """The signs found in each example."""

    signs: list[list[Annotation]]

    def boxed(self, examples: Sequence[Example]) -> list[Example]:
        return [replace(e, signs=tuple(s)) for e, s in zip(examples, self.signs, strict=True)]


def discover(first: FirstRound, families: Sequence[str]) -> Discovery:
    appearance, examples, context = first.learn_appearance(families), first.examples, first.context
    labels = label_matrix(examples, families)
    visited = labels.copy()
    for family, column in enumerate(labels.T):
        negatives = context.rng("controls", family).permutation(np.flatnonzero(~column))
        visited[negatives[:CONTROL_IMAGES], family] = True

    def visit(index: int) -> tuple[dict[int, list[Cluster]], np.ndarray]:
        image, assigned = read_image(examples[index].path), first.assigned(examples[index])
        clusters = {
            family: _clusters(index, image, _only(appearance, family).filter_assigned(*assigned)[0])
            for family in np.flatnonzero(visited[index]).tolist()
        }
        rng, count = context.rng("background", index), -(-BACKGROUND_WINDOWS // len(examples))
        patches = rng.choice(assigned[0], count) if len(assigned[0]) else np.empty((0, 4))
        boxes = geometry.squares(geometry.centres(patches), 2 * geometry.sides(patches))
        return clusters, alignment.cut_windows(image, boxes)

    visits = list(context.map(visit, range(len(examples)), "Clustering patches"))
    whitener = alignment.Whitener(np.concatenate([background for _, background in visits]))

    def find(family: int) -> list[tuple[int, float, Annotation]]:
        clusters = [cluster for found, _ in visits for cluster in found.get(family, [])]
        images = np.array([cluster.image for cluster in clusters], int)
        positive = labels[images, family]
        if not positive.any():
            return []
        aligned = alignment.align(clusters, positive, whitener, context.rng("align", family))
        floor = _floor(images, aligned.scores, positive)
        chosen = np.flatnonzero(positive & (aligned.scores > floor))
        signs = [Annotation(tuple(aligned.boxes[i].tolist()), families[family]) for i in chosen]
        return list(zip(images[chosen], aligned.scores[chosen], signs, strict=True))

    results = list(context.map(find, range(len(families)), "Aligning signs"))
    signs: list[list[Annotation]] = [[] for _ in examples]
    for index, _, sign in sorted((row for rows in results for row in rows), key=lambda r: -r[1]):
        boxes = np.array([other.box for other in [sign, *signs[index]]])
        if not (geometry.containments(boxes[:1], boxes[1:]) > 0.4).any():
            signs[index].append(sign)
    return Discovery(signs)


def _only(appearance: Appearance, family: int) -> Appearance:
    return replace(appearance, weights=appearance.weights[family : family + 1])


def _clusters(index: int, image: np.ndarray, patches: Patches) -> list[Cluster]:
    wide = geometry.squares(geometry.centres(patches.boxes), 2 * geometry.sides(patches.boxes))
    groups = geometry.group(wide, patches.scores, 0.15)
    strengths = np.bincount(groups, patches.scores)
    boxes = geometry.group_means(patches.boxes, patches.scores, groups)
    best = np.argsort(-strengths)[:CLUSTERS_PER_IMAGE]
    return [Cluster.around(index, image, boxes[i], strengths[i]) for i in best]


def _floor(images: np.ndarray, scores: np.ndarray, positive: np.ndarray) -> float:
    """The score above which a window is a sign: past chance, and not far below a typical one."""
    best = np.full(images.max() + 1, -np.inf)
    np.maximum.at(best, images, scores)
    typical = np.median(best[np.unique(images[positive])])
    controls = best[np.unique(images[~positive])]
    return float(max(0.55 * typical, np.quantile(controls, 0.9) if len(controls) else 0))
