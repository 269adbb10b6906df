"""One row for a sign that several passes, days or cameras saw, by where it stands."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
lazy from scipy.spatial import KDTree

from tsdetect.survey.footage import SIGHTING
from tsdetect.survey.pairing import (
    OTHER_SIDE,
    REACH,
    SPOT,
    kind_penalty,
    pair,
    spots_of,
    stance_penalty,
)
from tsdetect.survey.rows import SAME_PASS, Part, Row, best_placed, joined, numbered_signs, pooled

SAME_POLE = 4.0  # metres; like signs in a row stand further apart
OTHER_HEIGHT = 0.15  # penalty for one sign height, and at most 1: mounts and hills differ too


def merge_passes(rows: Sequence[Row]) -> list[Row]:
    """Each pass in turn is paired with the signs known so far, so time grows with the footage."""
    placed = [row for row in rows if _is_placed(row)]
    spots = spots_of([row.sign for row in placed])
    spots["height"] = _heights(placed)
    known, groups = np.zeros(len(placed), SPOT), list[list[Row]]()
    for lap in _laps(placed, spots):
        seen, centre = spots[lap], spots["at"][lap[0]]
        radius = np.abs(seen["at"] - centre).max() + REACH
        near = np.arange(len(groups))
        for axis in range(3):
            near = near[np.abs(known["at"][near, axis] - centre[axis]) < radius]
        found, again = _again([placed[n] for n in lap], seen, groups, known, near)
        for index, group in zip(lap[found], again, strict=True):
            groups[group].append(placed[index])
        known[again] = _refined(known[again], seen[found])
        fresh = np.delete(lap, found)
        known[len(groups) : len(groups) + len(fresh)] = spots[fresh]
        groups += ([placed[index]] for index in fresh)
    merged = {row: None for group in groups for row in group[1:]}
    merged_into = {group[0]: joined(group) for group in groups}
    return [merged_into.get(row, row) for row in rows if row not in merged]


def mend_tracks(rows: Sequence[Row]) -> list[Row]:
    """One row for a sign that was hidden for longer than its track lasts."""
    of_video = defaultdict(list)
    for row in rows:
        if len(row.parts) == 1 and not row.survey.stills and _is_placed(row):
            of_video[id(row.survey)].append(row)
    groups: dict[Row, list[Row]] = {}
    for own in of_video.values():
        spots = spots_of([row.sign for row in own])
        first, last = np.array([_span(row.parts[0]) for row in own]).T
        near = KDTree(spots["at"]).query_pairs(SAME_POLE, output_type="ndarray")
        before, after = np.concatenate([near, near[:, ::-1]]).T
        pause, both = first[after] - last[before], (spots[before], spots[after])
        apart = np.sum((both[0]["at"] - both[1]["at"]) ** 2, axis=1)
        apart /= both[0]["variance"] + both[1]["variance"]
        fits = (pause > 0) & (pause <= SAME_PASS) & (apart < 9)
        fits &= kind_penalty(*both) + stance_penalty(*both) < OTHER_SIDE
        # The shortest pauses first, so that each piece is followed by the next.
        for index in np.flatnonzero(fits)[np.argsort(pause[fits])]:
            early, late = own[before[index]], own[after[index]]
            head, tail = groups.get(early, [early]), groups.get(late, [late])
            if head[-1] is early and tail[0] is late:
                groups |= dict.fromkeys(head + tail, head + tail)
    pieces = (groups.get(row, [row]) for row in rows)
    return [
        pooled(group, group, best_placed([one.sign for one in group]), group[-1].sign)
        if len(group) > 1
        else row
        for row, group in zip(rows, pieces, strict=True)
        if group[0] is row
    ]


def _is_placed(row: Row) -> bool:
    return bool(row.sign.accuracy_m) and row.sign.facing is not None


def _again(
    rows: Sequence[Row],
    seen: np.ndarray,
    groups: Sequence[list[Row]],
    known: np.ndarray,
    near: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Which of a lap's signs are known, and their groups."""

    def penalty(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        both = seen[new], known[near[old]]
        costs = kind_penalty(*both) + stance_penalty(*both)
        higher = np.nan_to_num(both[0]["height"] - both[1]["height"])
        costs += np.minimum(OTHER_HEIGHT * higher**2, 1)
        for index in np.flatnonzero(np.isfinite(costs)):
            if _of_one_pass(rows[new[index]], groups[near[old[index]]][-1]):
                costs[index] = np.inf
        return costs

    if not len(near):
        return near, near
    found, again = pair(seen, known[near], penalty)
    return found, near[again]


def _refined(known: np.ndarray, seen: np.ndarray) -> np.ndarray:
    share = known["variance"] / (known["variance"] + seen["variance"])
    better = np.where(share > 0.5, seen, known)
    better["at"] = known["at"] + share[:, None] * (seen["at"] - known["at"])
    better["variance"] = (1 - share) * known["variance"]
    better["name"] = np.where(known["name"], known["name"], seen["name"])
    better["value"] = np.fmax(known["value"], seen["value"])
    return better


def _heights(rows: Sequence[Row]) -> list[float]:
    """Below the middle of the picture, in sign heights: this keeps a stack of boards in order."""
    heights: dict[int, float] = {}
    for survey in {id(row.survey): row.survey for row in rows}.values():
        seen = np.frombuffer(survey.footage.sightings, SIGHTING)
        numbers, owners = np.unique_inverse(seen["sign"])
        top, bottom = seen["box"][:, 1], seen["box"][:, 3]
        below, tall = (np.bincount(owners, one) for one in ((top + bottom - 1) / 2, bottom - top))
        signs = numbered_signs(survey)
        for number, height in zip(numbers.tolist(), below / tall.clip(1e-6), strict=True):
            heights[id(signs.get(number))] = height
    return [heights.get(id(row.parts[0].sign), math.nan) for row in rows]


def _laps(rows: Sequence[Row], spots: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each source, cut where it comes back to a place that it has been."""
    of_source = defaultdict(list)
    for index, row in enumerate(rows):
        of_source[id(row.parts[0].survey)].append(index)
    for indices in of_source.values():
        spans = np.array([_span(rows[index].parts[0]) for index in indices])
        order = np.argsort(spans[:, 0], kind="stable")
        in_turn, (first, last) = np.array(indices)[order], spans[order].T
        before, after = KDTree(spots["at"][in_turn]).query_pairs(REACH, output_type="ndarray").T
        is_return = first[after] - last[before] > SAME_PASS
        latest = np.full(len(indices), -1)
        np.maximum.at(latest, after[is_return], before[is_return])
        cuts = [0]
        for index in np.flatnonzero(latest >= 0).tolist():
            if latest[index] >= cuts[-1]:
                cuts.append(index)
        yield from np.split(in_turn, cuts[1:])


def _span(part: Part) -> tuple[float, float]:
    """When it was in view, in real seconds of its source."""
    sign, factor = part.sign, part.survey.lapse.factor
    if sign.first_time is None or sign.last_time is None:
        return (sign.seen or math.nan,) * 2
    return sign.first_time * factor, sign.last_time * factor


def _of_one_pass(one: Row, other: Row) -> bool:
    """Whether one camera showed them as two signs."""
    return any(
        not (first[0] - second[1] > SAME_PASS or second[0] - first[1] > SAME_PASS)
        for mine in one.parts
        for theirs in other.parts
        if mine.survey is theirs.survey
        for first, second in [(_span(mine), _span(theirs))]
    )
