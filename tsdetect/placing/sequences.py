"""Which boxes of photos taken along a road show one sign.

A sign of height H that fills s of the frame is f H / s away. So from photo to photo 1 / s falls
by the distance gone over f H, and the box moves out from the centre as fast as it grows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsdetect.placing.bearings import UNUSUAL, USUAL
from tsdetect.tracking.motion import best_pairs

REACH = 3  # photos for which a sign may be missed, and one more
# Standard deviations: as shares, in frame widths (across and down), and in metres.
SIZE_NOISE, LENS_NOISE = 0.1, 0.35
AIM_NOISE, MOUNT_NOISE = np.array([0.09, 0.05]), np.array([0.07, 0.05])
FIX_NOISE = 2.0
# Squared standard deviations.
GATE, OTHER_FAMILY, MISSED = 13.0, 7.0, 2.0


class Shot(NamedTuple):
    """A box in lengths of the longer side from the centre, `metres` along the sequence."""

    photo: int
    metres: float
    family: str
    name: str | None
    box: np.ndarray


def link(shots: Sequence[Shot], focal: float) -> list[list[int]]:
    """Each sign's shots, which come in order of `photo`. The camera may look ahead or back."""
    return min((_linked(shots, focal, way) for way in (1, -1)), key=lambda one: one[0])[1]


def _linked(shots: Sequence[Shot], focal: float, way: int) -> tuple[float, list[list[int]]]:
    chains: list[list[int]] = []
    recent: list[list[int]] = []
    total = 0.0 if way > 0 else GATE / 2
    photos = [shot.photo for shot in shots]
    for new in np.split(np.arange(len(shots)), np.flatnonzero(np.diff(photos)) + 1):
        recent = [one for one in recent if photos[new[0]] - photos[one[-1]] <= REACH]
        lasts = [
            shots[one[-1]]._replace(name=next(filter(None, (shots[i].name for i in one)), None))
            for one in recent
        ]
        costs = np.reshape(
            [[_cost(a, shots[b], focal, way) for b in new.tolist()] for a in lasts], (-1, len(new))
        )
        pairs = {column: row for row, column in best_pairs(costs, GATE)}
        for column, index in enumerate(new.tolist()):
            if column in pairs:
                recent[pairs[column]].append(index)
                total += costs[pairs[column], column] - GATE
            else:
                chains.append([index])
                recent.append(chains[-1])
    return total, chains


def _cost(before: Shot, after: Shot, focal: float, way: int) -> float:
    if before.name and after.name and before.name != after.name:
        return math.inf
    height, spread = UNUSUAL.get(after.family, USUAL)
    old, new = (1 / (shot.box[3] - shot.box[1]) for shot in (before, after))
    nearer = way * (after.metres - before.metres) / (focal * height)
    variance = SIZE_NOISE**2 * (old**2 + new**2) + (FIX_NOISE / focal / height) ** 2
    variance += (spread**2 + LENS_NOISE**2) * nearer**2
    cost = (old - new - nearer) ** 2 / variance
    growth = old / new
    was, now = ((shot.box[:2] + shot.box[2:]) / 2 for shot in (before, after))
    variances = AIM_NOISE**2 + (MOUNT_NOISE * (growth - 1)) ** 2 + 2 * (SIZE_NOISE * now) ** 2
    cost += ((now - was * growth) ** 2 / variances).sum()
    cost += OTHER_FAMILY * (before.family != after.family)
    cost += MISSED * (after.photo - before.photo - 1)
    return cost if cost < GATE else math.inf
