"""Which of a frame's boxes belongs to which track, for all of them at once."""

from collections.abc import Sequence

import numpy as np

from tsdetect.results import Detection
from tsdetect.stages.geometry import containments, overlaps
from tsdetect.tracking.motion import GATE, Motion, best_pairs, is_cut_off, measure
from tsdetect.tracking.track import Track

# Costs are twice a negative log likelihood.
NEW_SIGN_COST = 26.0  # a lost sign does not claim a box that is likelier to be a new one
SURE_COST = 14.0  # below which a box is the same sign, whatever it was taken for
UNPAIRED_COST = 50.0
UNCONFIRMED_COST = 8.0  # so that a stray box cannot take a sign's track over
OTHER_FAMILY_COST = 10.0
SAME_FAMILY_COST = 1.4  # of a family that half of the sightings have
FAMILY_WEIGHT = 0.2  # Within a stack, a place says much more than a family that flickers.
OTHER_NAME_COST = 5.0
OTHER_SHAPE_COST = 12.0
SHAPE_NOISE = 0.2  # standard deviation of the log of width over height
RECENT = 0.5  # seconds
SAME_PLACE, WITHIN = 0.4, 0.75  # intersection over union, and over the smaller area


def match_costs(
    tracks: Sequence[Track],
    expected: Motion,
    interval: float,
    detections: Sequence[Detection],
    boxes: np.ndarray,
) -> np.ndarray:
    """The cost that each box is each track's sign; infinite where it cannot be.

    `expected` stacks a guess for each track; frames are `interval` seconds apart.
    """
    frame, last_boxes = tracks[0].frame, np.array([track.box for track in tracks])
    distance, volume = expected.surprise(*measure(boxes, frame))
    family_cost, name_cost = _label_costs(tracks, detections)
    squash = (_log_aspects(last_boxes)[:, None] - _log_aspects(boxes)) / SHAPE_NOISE
    whole = ~(is_cut_off(last_boxes, frame)[:, None] | is_cut_off(boxes, frame))
    shape_cost = np.minimum(squash**2, OTHER_SHAPE_COST) * whole
    likely = (distance <= GATE) & (shape_cost < OTHER_SHAPE_COST)
    likely &= (family_cost < OTHER_FAMILY_COST) | (distance + volume + shape_cost <= SURE_COST)
    # A jolt, a poor box or a misreading is believed only right where the sign just was.
    in_place = overlaps(expected.boxes(frame, last_boxes), boxes) > SAME_PLACE
    # One box around a sign and its neighbour must not cut the sign's track in two.
    in_place |= (containments(last_boxes, boxes) > WITHIN) & (family_cost < SAME_FAMILY_COST)
    since, sightings, confirmed = np.array(
        [[expected.time - track.motion.time, track.sightings, track.confirmed] for track in tracks]
    ).T[..., None]
    recent, unbroken = since <= RECENT, since <= 1.5 * interval
    # Else a false alarm's track, whose speed is anyone's guess, would claim boxes far and wide.
    trusted = np.where(recent, unbroken | (confirmed > 0), unbroken & (sightings == 1))
    likely &= trusted | (distance + volume <= NEW_SIGN_COST)
    allowed = np.where(recent, likely | in_place, likely & (name_cost == 0))
    costs = (
        np.minimum(distance, GATE) + volume + FAMILY_WEIGHT * family_cost + name_cost + shape_cost
    )
    costs += UNCONFIRMED_COST * (1 - confirmed)
    return np.where(allowed, costs, np.inf)


def _label_costs(
    tracks: Sequence[Track], detections: Sequence[Detection]
) -> tuple[np.ndarray, np.ndarray]:
    """A family costs less the more often the track has been taken for it, as look-alikes are."""
    column = {family: index for index, family in enumerate({one.family for one in detections})}
    shares = np.zeros((len(tracks), len(column) + 1))
    for row, track in zip(shares, tracks, strict=True):
        for vote in track.votes.values():
            row[column.get(vote.family, -1)] += vote.count / track.sightings
    shares = shares[:, [column[found.family] for found in detections]]
    family_cost = -2 * np.log(np.maximum(shares, 1e-9))
    ours, theirs = (np.array([one.name or "" for one in some]) for some in (tracks, detections))
    other_name = (ours[:, None] != theirs) & (ours[:, None] != "") & (theirs != "")
    return np.minimum(family_cost, OTHER_FAMILY_COST), OTHER_NAME_COST * other_name


def _log_aspects(boxes: np.ndarray) -> np.ndarray:
    width, height = np.maximum(boxes[:, 2:] - boxes[:, :2], 1).T
    return np.log(width / height)


def match(
    tracks: Sequence[Track],
    expected: Motion,
    interval: float,
    detections: Sequence[Detection],
    boxes: np.ndarray,
) -> list[tuple[int, int]]:
    """Pairs of a guess and a box. A track may be listed with several guesses, and uses its best."""
    costs = match_costs(tracks, expected, interval, detections, boxes)
    _, owner = np.unique([track.number for track in tracks], return_inverse=True)
    least = np.full((owner.max() + 1, len(boxes)), np.inf)
    np.minimum.at(least, owner, costs)
    return [
        (int(np.where(owner == row, costs[:, column], np.inf).argmin()), column)
        for row, column in best_pairs(least, UNPAIRED_COST)
    ]
