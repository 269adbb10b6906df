"""Lay the user's decisions over the rows that a model found."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from urllib.parse import unquote_to_bytes

from msgspec import structs

from tsdetect.survey.anchors import Finder, pictured
from tsdetect.survey.journal import Anchor, Decision, Journal, read_journal
from tsdetect.survey.rows import Row, joined
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

FIRST_ADDED_ID = 1_000_001  # Beyond those that runs give out.


@dataclass(slots=True, eq=False)
class Entry:
    """One sign under review: the rows found for it, and its decisions, the ruling one first.

    Several rows are found if the user merged them, and none if the user added the sign.
    """

    id: int
    found: list[Row]
    decisions: list[Decision] = field(default_factory=list)

    @property
    def verdict(self) -> str | None:
        return self.decisions[0].verdict if self.decisions else None


def apply_decisions(rows: list[Row], surveys: Mapping[Path, Survey]) -> list[Row]:
    """The list as the user left it. `rows` and their signs are not changed."""
    journal = read_journal(surveys)
    if not journal.decisions:
        return rows
    ledger = Ledger(rows, surveys, journal)
    return [ledger.row(entry) for entry in ledger.entries() if entry.verdict != "rejected"]


class Ledger:
    def __init__(
        self, rows: Sequence[Row], surveys: Mapping[Path, Survey], journal: Journal
    ) -> None:
        self.journal, self.finder = journal, Finder(rows, surveys)
        self._rows, self._surveys = rows, surveys
        self._shown: dict[str, list[Row]] = {}

    def entries(self) -> list[Entry]:
        """Every sign, rejected ones too. Where a merged row has both, keeping beats rejecting."""
        decisions = sorted(self.journal.in_force(), key=lambda one: one.verdict == "rejected")
        owners: dict[Row, Entry] = {}
        lost = [one for one in decisions if not _claim(one, self._in_footage(one), owners)]
        missed = []
        for decision in lost:
            anchors = self.journal.anchors[decision.id]
            nearby = self.finder.at_position(decision.facts, anchors)
            if _claim(decision, [row for row in nearby if row not in owners][:1], owners):
                continue
            if self.best_anchor(decision) and (
                decision.verdict != "rejected" or _is_added(anchors)
            ):
                missed.append(Entry(decision.number, [], [decision]))
        found = dict.fromkeys(owners.get(row) or Entry(row.id, [row]) for row in self._rows)
        missed.sort(key=lambda entry: entry.id)
        _renumber(missed, {row.id for row in self._rows})
        return [*found, *missed]

    def row(self, entry: Entry) -> Row:
        if not entry.decisions:
            return entry.found[0]
        ruling = entry.decisions[0]
        row = self._missed_row(ruling) if not entry.found else joined(entry.found)
        facts, sign = ruling.facts, structs.replace(row.sign)
        # A unit follows from the position, which a later run may be the first to give.
        sign.unit = facts.unit or (sign.unit if sign.name == facts.name else None)
        sign.family, sign.name, sign.value = facts.family, facts.name, facts.value
        for decision in reversed(entry.decisions):
            if decision.moved:
                sign.latitude, sign.longitude = decision.facts.latitude, decision.facts.longitude
                sign.accuracy_m = None
            if decision.turned:
                sign.facing = decision.facts.facing
            if decision.verdict in ("confirmed", "corrected") and sign.review != "corrected":
                sign.review = decision.verdict
        return replace(row, id=entry.id, sign=sign)

    def best_anchor(self, decision: Decision) -> tuple[Path, Anchor] | None:
        """The one with the largest picture, of those in footage that the list covers."""
        covered = (
            (folder, anchor)
            for folder, anchors in self.journal.anchors[decision.id].items()
            for anchor in anchors
            if self.finder.sightings[folder].covers(anchor)
        )
        return max(covered, key=lambda pair: len(pair[1].picture), default=None)

    def anchor_of(self, entry: Entry) -> Anchor:
        """Where the picture of an entry's row is from."""
        if entry.found:
            row = self.row(entry)
            return self.finder.sightings[row.folder].anchor(pictured(row))
        best = self.best_anchor(entry.decisions[0])
        assert best
        return best[1]

    def _in_footage(self, decision: Decision) -> list[Row]:
        if decision.id not in self._shown:
            self._shown[decision.id] = self.finder.in_footage(self.journal.anchors[decision.id])
        return self._shown[decision.id]

    def _missed_row(self, decision: Decision) -> Row:
        best = self.best_anchor(decision)
        assert best
        folder, anchor = best
        survey = self._surveys[folder]
        sign = Sign(picture=anchor.picture, **structs.asdict(decision.facts))
        if anchor.times:
            sign.first_time, sign.best_time, sign.last_time = anchor.times
        if anchor.image:
            sign.image = str(Path(survey.source, os.fsdecode(unquote_to_bytes(anchor.image))))
        return Row(decision.number, sign, sign.image or survey.source, folder, survey, [])


def _claim(decision: Decision, rows: Sequence[Row], owners: dict[Row, Entry]) -> bool:
    """Give `decision` its rows. It gets none if newer ones say that those are other signs."""
    free = [row for row in rows if row not in owners]
    rivals = (owners[row] for row in rows if row in owners)
    if decision.verdict == "rejected":
        entry = None if free else next(rivals, None)
    else:
        entry = next((one for one in rivals if _agree(one.decisions[0], decision)), None)
    if entry is None:
        if not free:
            return False
        free.sort(key=lambda row: row.id != decision.number)
        entry = Entry(free[0].id, [])
    entry.found += free
    entry.decisions.append(decision)
    owners.update(dict.fromkeys(free, entry))
    return True


def _agree(one: Decision, other: Decision) -> bool:
    first, second = one.facts, other.facts
    return (first.family, first.name, first.value) == (second.family, second.name, second.value)


def _is_added(anchors: Mapping[Path, Sequence[Anchor]]) -> bool:
    return not any(anchor.key for own in anchors.values() for anchor in own)


def _renumber(entries: Sequence[Entry], taken: set[int]) -> None:
    """Each list numbers its own rows, so an id from another may be in use."""
    clashing = []
    for entry in entries:
        if entry.id in taken:
            clashing.append(entry)
        taken.add(entry.id)
    free = (number for number in count(FIRST_ADDED_ID) if number not in taken)
    for entry, number in zip(clashing, free, strict=False):
        entry.id = number
