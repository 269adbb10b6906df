"""Which patches lie on a sign, and which sign each should vote for."""

import numpy as np

from tsdetect.stages import geometry
from tsdetect.training.deep.scenes import ANY_FAMILY, DECOY, Scene, sizes

STRIDE, PATCH = 8, 24
SMALLEST, LARGEST = 13.0, 46.0  # The signs that one level answers for, so each is in about two.
TOO_LARGE = 70.0  # From here a sign is background to this level.


def owners(centres: np.ndarray, units: np.ndarray, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """For patches of levels reduced `units` times: the box that each should vote for, or -1, and
    its label: 1 on a sign, 0 on background, and -1 where it counts neither way."""
    count = len(centres)
    if not len(scene.boxes):
        return np.full(count, -1), np.full(count, 0 if scene.exhaustive else -1)
    halves = (scene.boxes[:, 2:] - scene.boxes[:, :2]) / 2
    distances = np.abs(centres[:, None] - geometry.centres(scene.boxes))
    outside = (distances - np.maximum(halves, units[:, None, None] * STRIDE / 2)).max(axis=2)
    outside, size = outside / units[:, None], sizes(scene.boxes) / units[:, None]
    near = (outside < 3) & (scene.labels != DECOY) & (size < TOO_LARGE)
    fitting = near & (scene.labels >= ANY_FAMILY) & (size >= SMALLEST) & (size <= LARGEST)
    owner = np.where(fitting, size + 1000 * (outside > 0), np.inf).argmin(axis=1)
    on_sign = (fitting & (outside <= 0)).any(axis=1)
    background = ~near.any(axis=1) & scene.exhaustive
    return np.where(fitting.any(axis=1), owner, -1), np.where(on_sign, 1, background - 1)
