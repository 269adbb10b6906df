"""Boxes as rows of left, top, right, bottom."""

import numpy as np

from tsdetect.stages.kernel import kernel


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of every box in `first` with every box in `second`."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def containments(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over the smaller area, which is one when either box lies inside the other."""
    smaller = np.minimum(areas(first)[:, None], areas(second))
    return intersections(first, second) / np.maximum(smaller, 1e-9)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return np.maximum(high - low, 0).prod(axis=2)


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: np.ndarray) -> np.ndarray:
    """The longer side of each box, as a column."""
    return (boxes[..., 2:] - boxes[..., :2]).max(axis=-1, keepdims=True)


def squares(centre: np.ndarray, side: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - side / 2, centre + side / 2], axis=-1, dtype=np.float32)


def relative(boxes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Each box measured from its reference's centre, in units of the reference's side."""
    centre = centres(references)
    return (boxes - np.concatenate([centre, centre], axis=-1)) / sides(references)


def absolute(offsets: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The inverse of `relative`."""
    centre = centres(references)
    return offsets * sides(references) + np.concatenate([centre, centre], axis=-1)


def group(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """A group number for each box: the best free box claims every free one that overlaps it."""
    order = np.argsort(-scores, kind="stable")
    return _claim(np.ascontiguousarray(boxes, np.float32), order, overlap)


def group_means(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = [np.bincount(groups, weights * column) for column in values.T]
    return (np.array(sums) / np.bincount(groups, weights)).T.astype(np.float32, order="C")


@kernel
def _claim(boxes: np.ndarray, order: np.ndarray, overlap: float) -> np.ndarray:
    groups, count = np.full(len(boxes), -1), 0
    for rank, i in enumerate(order):
        if groups[i] >= 0:
            continue
        groups[i], a = count, boxes[i]
        for j in order[rank:]:
            b = boxes[j]
            width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
            if width > 0 and height > 0 and groups[j] < 0:
                both = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
                if width * height > overlap * (both - width * height):
                    groups[j] = count
        count += 1
    return groups
