"""What is new, changed and missing between two lists of signs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tsdetect.survey.pairing import UNNAMED, kind_penalty, pair, spots_of, stance_penalty
from tsdetect.survey.rows import Row
from tsdetect.tracking.signs import Sign

type Kind = Literal["new", "changed", "missing", "not-passed", "same"]
KINDS: tuple[Kind, ...] = ("new", "changed", "missing", "not-passed", "same")


@dataclass(slots=True, eq=False)
class Known:
    """A sign of the earlier list. One from a map has a `node`, and a code that may fit several
    `names`, or none that is known. `road` is the bearing of the way that it is a node of."""

    sign: Sign
    row: Row | None = None
    node: int | None = None
    names: frozenset[str] = frozenset()
    road: float | None = None


@dataclass(slots=True)
class Change:
    kind: Kind
    old: Known | None
    new: Row | None


def find_changes(
    old: Sequence[Known], new: Sequence[Row], was_passed: Callable[[Known], bool]
) -> list[Change]:
    """Of `new`, only the rows with a position. In the order of `KINDS`."""
    new = [row for row in new if row.sign.latitude is not None]
    placed = [known for known in old if known.sign.latitude is not None]
    before, now = spots_of([known.sign for known in placed]), spots_of([row.sign for row in new])

    def unlike(rows: np.ndarray, olds: np.ndarray) -> np.ndarray:
        costs = kind_penalty(now[rows], before[olds])
        for index in np.flatnonzero(is_vague[olds]):
            sign, known = new[rows[index]].sign, placed[olds[index]]
            if sign.name and known.names:
                costs[index] = 0 if sign.name in known.names else np.inf
            elif not known.sign.family:
                costs[index] = 2 * UNNAMED
        return costs + stance_penalty(now[rows], before[olds])

    def replaced(rows: np.ndarray, olds: np.ndarray) -> np.ndarray:
        """The pairs found first stay, and show the GPS drift around the others."""
        costs = stance_penalty(now[rows], before[olds])
        are_free = (partner[rows] < 0) & ~is_taken[olds]
        are_free &= (now["family"][rows] == plate) == (before["family"][olds] == plate)
        return np.where(partner[rows] == olds, 0, np.where(are_free, costs + UNNAMED, np.inf))

    is_vague, plate = (
        np.array([len(k.names) > 1 or not k.sign.family for k in placed]),
        hash("plate"),
    )
    partner, is_taken = np.full(len(new), -1), np.zeros(len(placed), bool)
    alike, again = pair(now, before, unlike)
    partner[alike], is_taken[again] = again, True
    is_alike = partner >= 0
    rows, olds = pair(now, before, replaced)
    partner[rows] = olds
    changes = []
    for row, index, is_same in zip(new, partner, is_alike, strict=True):
        if index < 0:
            changes.append(Change("new", None, row))
        else:
            is_same &= placed[index].sign.in_force == row.sign.in_force
            changes.append(Change("same" if is_same else "changed", placed[index], row))
    found = {change.old for change in changes}
    changes += [
        Change("missing" if was_passed(known) else "not-passed", known, None)
        for known in old
        if known not in found
    ]
    return sorted(changes, key=lambda change: KINDS.index(change.kind))
