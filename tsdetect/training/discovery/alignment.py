"""Self-trained boxes: line up one family's patch clusters until they show the same thing.

The template is the mean of the best windows, whitened by the covariance of background windows.
Each cluster moves to where the template fits best, and the two steps alternate. The sign's extent
is where the aligned windows agree on edge direction.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tsdetect.stages import features, gate, geometry, pyramid, windows
from tsdetect.stages.features import CELL

CELLS = 10  # Along a window's side.
WINDOW = CELLS * CELL
ROOM = 1.4  # A window's side over its sign's.
CONTEXT, CONTEXT_PIXELS = 6.0, 168  # What is kept around a cluster, so images are read only once.
SHRINKAGE = 0.3
TRUSTED = 0.7  # The share of positive images that shape the template.
# Per round: cells searched each way, and octaves each way.
SEARCHES = ((4, 1.0), (4, 0.8), (3, 0.6), (3, 0.5), (3, 0.8), (2, 0.4), (3, 0.8), (1, 0.15))
RECENTRE_AFTER = (2, 3, 5)


@dataclass
class Cluster:
    """A cluster's surroundings: `picture` shows the square `region` of image number `image`."""

    image: int
    strength: float
    region: np.ndarray
    picture: np.ndarray

    @classmethod
    def around(cls, index: int, image: np.ndarray, box: np.ndarray, strength: float) -> Cluster:
        region = geometry.squares(geometry.centres(box), CONTEXT * geometry.sides(box))
        picture = windows.cut(image, windows.box_affines(region), CONTEXT_PIXELS)[0]
        return cls(index, strength, region, picture)

    def to_image(self, box: np.ndarray) -> np.ndarray:
        return geometry.absolute(box / CONTEXT_PIXELS - 0.5, self.region)


@dataclass(frozen=True)
class Alignment:
    """A box in its image and a template score for each cluster."""

    boxes: np.ndarray
    scores: np.ndarray


class Whitener:
    def __init__(self, background: np.ndarray) -> None:
        vectors = describe(background).reshape(len(background), -1)
        self.mean = vectors.mean(axis=0)
        covariance = np.cov(vectors, rowvar=False)
        ridge = SHRINKAGE * covariance.diagonal().mean() + 1e-6
        self.inverse = np.linalg.inv(covariance + ridge * np.eye(len(covariance))).astype(
            np.float32
        )

    def template(self, pictures: np.ndarray) -> np.ndarray:
        """Weights under which a background window scores with a deviation of about one."""
        difference = describe(pictures).reshape(len(pictures), -1).mean(axis=0) - self.mean
        weights = self.inverse @ difference
        return weights / np.sqrt(max(weights @ difference, 1e-9))


def describe(pictures: np.ndarray) -> np.ndarray:
    """(picture, y, x, channel) cells of square pictures, without the ring at their border."""
    count, side = pictures.shape[:2]
    planes = pyramid.split(pictures.reshape(count * side, side, 3))
    cells = gate.normalise(features.pool_cells(*planes, CELL), gate.FLAT_CELL).astype(np.float32)
    cells[:8] = np.sqrt(cells[:8] / 255)
    cells[8:] = np.tanh((cells[8:] - 128) / 48) * 0.5
    return cells.transpose(1, 2, 0).reshape(count, side // CELL, side // CELL, -1)[:, 1:-1, 1:-1]


def cut_windows(picture: np.ndarray, boxes: np.ndarray, reach: int = 0) -> np.ndarray:
    """Each window with `reach` cells around it, and the ring that `describe` drops."""
    affines = windows.box_affines(boxes, (reach + 1) / CELLS)
    return windows.cut(picture, affines, WINDOW + 2 * CELL * (reach + 1))


def align(
    clusters: list[Cluster], positive: np.ndarray, whitener: Whitener, rng: np.random.Generator
) -> Alignment:
    """Align all clusters to the template of those marked as lying in a `positive` image."""
    images = np.array([cluster.image for cluster in clusters])
    start = geometry.squares(
        np.full(2, CONTEXT_PIXELS / 2), np.array([2 * CONTEXT_PIXELS / CONTEXT])
    )
    boxes = np.tile(start, (len(clusters), 1))
    scores = np.array([cluster.strength for cluster in clusters])
    for turn, search in enumerate(SEARCHES):
        best = _trusted(images, np.where(positive, scores, -np.inf))
        template = whitener.template(_pictures(clusters, boxes, best))
        late = turn > RECENTRE_AFTER[-1]
        for i in np.flatnonzero(positive | late):
            boxes[i], scores[i] = _search(clusters[i].picture, boxes[i], template, *search, rng)
        scores[positive | late] -= template @ whitener.mean
        best = _trusted(images, np.where(positive, scores, -np.inf))
        pictures = _pictures(clusters, boxes, best)
        signs = geometry.absolute(extent(pictures), boxes)
        if turn in RECENTRE_AFTER:
            moved = geometry.squares(geometry.centres(signs), ROOM * geometry.sides(signs))
            boxes[positive] = moved[positive]
    found = [cluster.to_image(box) for cluster, box in zip(clusters, signs, strict=True)]
    return Alignment(np.array(found), scores)


def extent(pictures: np.ndarray) -> np.ndarray:
    """The box, relative to the window, where the pictures agree on edge direction."""
    agreement = np.zeros(pictures.shape[1:3], np.complex64)
    for picture in pictures.astype(np.float32):
        slope = cv2.Sobel(picture, -1, 1, 0) + 1j * cv2.Sobel(picture, -1, 0, 1)
        power = (np.abs(slope) ** 2).sum(axis=2)
        agreement += (slope**2).sum(axis=2) / (power + 0.1 * power.mean() + 1)
    strength = cv2.resize(np.abs(agreement), None, fx=4, fy=4)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(
        (strength >= 0.5 * strength.max()).astype(np.uint8)
    )
    large = 1 + np.flatnonzero(
        stats[1:, cv2.CC_STAT_AREA] >= 0.2 * stats[1:, cv2.CC_STAT_AREA].max()
    )
    x, y, width, height = cv2.boundingRect(np.isin(parts, large).astype(np.uint8))
    return (np.array([x, y, x + width, y + height], np.float32) - len(strength) / 2) / (4 * WINDOW)


def _trusted(images: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The best cluster of each of the better images."""
    order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    best = order[np.sort(np.unique(images[order], return_index=True)[1])]
    return best[: max(round(TRUSTED * len(best)), 1)]


def _pictures(clusters: list[Cluster], boxes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.concatenate([cut_windows(clusters[i].picture, boxes[i]) for i in chosen])


def _search(
    picture: np.ndarray,
    box: np.ndarray,
    template: np.ndarray,
    reach: int,
    octaves: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """The best window near `box`. Each scale's grid is shifted at random, to fill between cells."""
    side = geometry.sides(box) * 2 ** np.append(np.linspace(-octaves, octaves, 8), 0)[:, None]
    side = side.clip(CONTEXT_PIXELS / CONTEXT / 2, CONTEXT_PIXELS)
    shifts = rng.uniform(-0.5, 0.5, (len(side), 2))
    shifts[-1] = 0
    tried = geometry.squares(geometry.centres(box) + shifts * side / CELLS, side)
    cells = describe(cut_windows(picture, tried, reach))
    views = sliding_window_view(cells, (CELLS, CELLS, cells.shape[3]), axis=(1, 2, 3))
    scores = views.reshape(*views.shape[:3], -1) @ template
    scale, y, x = np.unravel_index(scores.argmax(), scores.shape)
    step = (np.array([x, y, x, y]) - reach) * side[scale] / CELLS
    return tried[scale] + step, float(scores.max())
