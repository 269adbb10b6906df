"""Turn an action into lines for the journals of the sources that it concerns."""

import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from tsdetect.errors import TsdetectError
from tsdetect.reports.gallery import annotated_photo
from tsdetect.review import actions
from tsdetect.runs.folders import VIDEO
from tsdetect.survey.decisions import FIRST_ADDED_ID, Entry, Ledger
from tsdetect.survey.journal import Anchor, Decision, Facts, Line, Undo, Verdict
from tsdetect.tracking.signs import Sign, cut_out, to_jpeg
from tsdetect.video.images import read_image
from tsdetect.video.reader import VideoReader

LONGEST_FRAME = 2.0  # seconds

type Lines = dict[Path, list[Line]]


class ConflictError(TsdetectError):
    """The user acted on something that has changed since."""


def decide(ledger: Ledger, action: actions.Action, entries: Sequence[Entry]) -> Lines:
    lines: Lines = defaultdict(list)
    groups = [entries] if isinstance(action, actions.Merge) else [[entry] for entry in entries]
    for group in filter(None, groups):
        decision = _decision(ledger, action, group)
        for folder, anchors in _anchors(ledger, group).items():
            lines[folder].append(replace(decision, anchors=anchors * (decision.verdict != "open")))
    return lines


def undo(ledger: Ledger, action: str) -> Lines:
    journal = ledger.journal
    made = {one.id for one in journal.decisions.values() if one.action == action}
    if not made:
        raise ConflictError("That decision is not in these results.")
    standing = (one for one in journal.decisions.values() if one.action not in journal.undone)
    if any(made.intersection(one.replaces) for one in standing):
        raise ConflictError("That sign has been decided again in another tab, so it stays.")
    return {folder: [Undo(action)] for one in made for folder in journal.anchors[one]}


def add(ledger: Ledger, action: actions.Add, folder: Path, beside: Entry | None) -> Lines:
    """`beside` is a sign in the photo that the box is drawn on."""
    facts, anchor = Facts(family=""), Anchor(family=action.to.family, name=action.to.name)
    if action.position:
        facts.latitude, facts.longitude = action.position
    _rename(facts, action.to)
    if action.box:
        if beside:
            image, moment = read_image(annotated_photo(ledger.row(beside))), 0.0
            neighbour = ledger.anchor_of(beside)
            anchor.image, anchor.scene = neighbour.image, neighbour.scene
        else:
            image, moment = _frame_at(folder / VIDEO, action.time)
            moment += ledger.finder.sightings[folder].survey.start
            anchor.times = moment, moment, moment
        left, top, right, bottom = np.multiply(action.box, image.shape[1::-1] * 2)
        if min(right - left, bottom - top) < 4:
            raise TsdetectError("That box is too small to hold a sign.")
        anchor.boxes = [(moment, *action.box)]
        anchor.picture = to_jpeg(cut_out(image, (left, top, right, bottom)))
    numbers = (one.number + 1 for one in ledger.journal.decisions.values())
    decision = _new(action, "corrected", max([FIRST_ADDED_ID, *numbers]), facts)
    return {folder: [replace(decision, moved=bool(action.position), anchors=[anchor])]}


def _decision(ledger: Ledger, action: actions.Action, group: Sequence[Entry]) -> Decision:
    entry, sign = group[0], ledger.row(group[0]).sign
    facts = Facts(**{field: getattr(sign, field) for field in Facts.__struct_fields__})
    decision = _new(action, "confirmed", entry.id, facts)
    decision.replaces = [earlier.id for one in group for earlier in one.decisions]
    for one in reversed(group):  # What the user has placed stays placed, through a merge too.
        for earlier in reversed(one.decisions):
            if earlier.moved:
                _move(decision, earlier.facts.latitude, earlier.facts.longitude)
            if earlier.turned:
                facts.facing, decision.turned = earlier.facts.facing, True
    match action:
        case actions.Rename():
            _rename(facts, action.to)
        case actions.Move():
            _move(decision, *action.position)
        case actions.Turn():
            facts.facing, decision.turned = action.facing, True
    if isinstance(action, actions.Reject):
        decision.verdict = "rejected"
    elif isinstance(action, actions.Reset):
        decision.verdict = "open"
    elif decision.moved or decision.turned or len(group) > 1 or _differs(entry, facts):
        decision.verdict = "corrected"
    return decision


def _new(action: actions.Action, verdict: Verdict, number: int, facts: Facts) -> Decision:
    return Decision(
        id=secrets.token_hex(8),
        action=action.id,
        time=time.time(),
        verdict=verdict,
        number=number,
        facts=facts,
    )


def _differs(entry: Entry, facts: Facts) -> bool:
    """Whether the user says more than that the model was right."""
    was: Sign | Facts
    if len(entry.found) == 1:
        was = entry.found[0].sign
    elif entry.found or entry.verdict != "confirmed":
        return True
    else:
        was = entry.decisions[0].facts
    return (was.family, was.name, was.value) != (facts.family, facts.name, facts.value)


def _move(decision: Decision, latitude: float | None, longitude: float | None) -> None:
    decision.moved, facts = True, decision.facts
    facts.latitude, facts.longitude, facts.accuracy_m = latitude, longitude, None


def _rename(facts: Facts, to: actions.Name) -> None:
    """What the user did not type is kept where it still applies."""
    if to.name == facts.name and to.value is None:
        to = replace(to, value=facts.value, unit=facts.unit)
    elif all("speed" in (name or "") for name in (to.name, facts.name)):
        to = replace(to, unit=to.unit or facts.unit)
    facts.family, facts.name, facts.value, facts.unit = to.family, to.name, to.value, to.unit


def _anchors(ledger: Ledger, group: Sequence[Entry]) -> dict[Path, list[Anchor]]:
    """What each source shows of the sign now, or else showed when it was last decided."""
    anchors: dict[Path, list[Anchor]] = defaultdict(list)
    for entry in group:
        own: dict[Path, list[Anchor]] = defaultdict(list)
        for part in (part for row in entry.found for part in row.parts):
            own[part.folder].append(ledger.finder.sightings[part.folder].anchor(part.sign))
        for decision in entry.decisions:
            for folder, earlier in ledger.journal.anchors[decision.id].items():
                own.setdefault(folder, earlier)
        for folder, some in own.items():
            anchors[folder] += some
    return anchors


def _frame_at(video: Path, seconds: float) -> tuple[np.ndarray, float]:
    """The frame that a player shows at this time."""
    shown = None
    with VideoReader(video, start=max(seconds - LONGEST_FRAME, 0.0), end=seconds + 1e-3) as frames:
        for frame in frames:
            shown = frame
    assert shown and shown.time is not None
    return shown.image, shown.time
