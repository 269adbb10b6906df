"""`decisions.jsonl`: what the user decided about one source's signs. It is only ever added to.

A decision on a sign that several sources show is written, under one id, to each of their folders,
so it goes wherever any of that footage goes.
"""

import codecs
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from tsdetect.errors import TsdetectError
from tsdetect.results import Unit

JOURNAL = "decisions.jsonl"

type Verdict = Literal["confirmed", "corrected", "rejected", "open"]


class Anchor(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Where one source showed a sign, and what was found there."""

    key: str = ""  # Knows the very same detection again. Empty for a sign that the user added.
    family: str
    name: str | None = None
    times: tuple[float, float, float] | None = None  # first, best and last
    image: str | None = None  # percent-encoded, from the source
    scene: bytes = b""  # the sketch of that image
    boxes: list[tuple[float, float, float, float, float]] = []  # a time, and fractions of the frame
    picture: bytes = b""


class Facts(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Fields of a `Sign` as the user left it: enough to list it if no later model finds it."""

    family: str
    name: str | None = None
    value: float | None = None
    unit: Unit | None = None
    score: float = 1.0
    latitude: float | None = None
    longitude: float | None = None
    accuracy_m: float | None = None
    facing: float | None = None
    side: Literal["left", "right", "overhead"] | None = None
    camera_latitude: float | None = None
    camera_longitude: float | None = None
    heading: float | None = None
    seen: float | None = None
    in_force: bool = True


class Decision(msgspec.Struct, kw_only=True, omit_defaults=True, tag="decision"):
    """All that holds for one sign, in place of the decisions that it `replaces`.

    `action` is shared by decisions that were made, and are undone, together. `number` is the
    sign's id in the list that was open. Position and facing bind only if `moved` and `turned`.
    """

    id: str
    action: str
    time: float
    verdict: Verdict
    number: int
    facts: Facts
    moved: bool = False
    turned: bool = False
    replaces: list[str] = []
    anchors: list[Anchor] = []


class Undo(msgspec.Struct, tag="undo"):
    action: str


type Line = Decision | Undo

_DECODER = msgspec.json.Decoder(Decision | Undo)
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: number.item())  # NumPy's scalars


@dataclass
class Journal:
    """The decisions of many folders. `damaged` counts lines, such as one torn by a crash."""

    decisions: dict[str, Decision] = field(default_factory=dict)
    anchors: dict[str, dict[Path, list[Anchor]]] = field(default_factory=lambda: defaultdict(dict))
    undone: set[str] = field(default_factory=set)
    damaged: int = 0

    def read(self, folder: Path) -> None:
        for number, text in enumerate(_lines(folder), 1):
            try:
                self._enter(folder, _DECODER.decode(text))
            except msgspec.ValidationError as error:
                if not _is_json(text):
                    self.damaged += 1
                    continue
                raise TsdetectError(
                    f"{folder / JOURNAL}, line {number}: {error}. "
                    "If a newer tsdetect wrote it, upgrade; otherwise mend that line."
                ) from None
            except msgspec.DecodeError, UnicodeError:
                self.damaged += bool(text.strip())

    def write(self, lines: Mapping[Path, Sequence[Line]]) -> None:
        """On the disk, not just in its cache, when this returns."""
        for folder, own in lines.items():
            _append(folder / JOURNAL, _ENCODER.encode_lines(own))
            for line in own:
                self._enter(folder, line)

    def in_force(self) -> list[Decision]:
        """The newest first."""
        done = [one for one in self.decisions.values() if one.action not in self.undone]
        replaced = {earlier for one in done for earlier in one.replaces}
        standing = (one for one in done if one.id not in replaced and one.verdict != "open")
        return sorted(standing, key=lambda one: -one.time)

    def _enter(self, folder: Path, line: Line) -> None:
        if isinstance(line, Undo):
            self.undone.add(line.action)
        else:
            self.decisions[line.id] = line
            self.anchors[line.id][folder] = line.anchors


def read_journal(folders: Iterable[Path]) -> Journal:
    journal = Journal()
    for folder in folders:
        journal.read(folder)
    return journal


def inherit_decisions(
    earlier: Iterable[Path], folder: Path, conceal: Callable[[bytes], bytes] | None = None
) -> None:
    """Give `folder` the decisions that it lacks from earlier runs of the same footage.

    Their pictures are passed through `conceal`.
    """
    theirs, own = read_journal(earlier), read_journal([folder])
    lacking: list[Line] = [Undo(action) for action in sorted(theirs.undone - own.undone)]
    for decision in theirs.decisions.values():
        if decision.id not in own.decisions:
            lacking.append(_concealed(decision, conceal) if conceal else decision)
    if lacking:
        own.write({folder: lacking})


def _concealed(decision: Decision, conceal: Callable[[bytes], bytes]) -> Decision:
    for anchor in decision.anchors:
        anchor.picture = anchor.picture and conceal(anchor.picture)
    return decision


def decisions_key(folders: Iterable[Path]) -> str:
    """Changes with each decision, and is empty before the first."""
    paths = (folder / JOURNAL for folder in sorted(folders))
    sizes = [path.stat().st_size for path in paths if path.is_file()]
    return hashlib.sha256(repr(sizes).encode()).hexdigest()[:32] if sizes else ""


def _lines(folder: Path) -> list[bytes]:
    path = folder / JOURNAL
    return path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines() if path.is_file() else []


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text)
    except msgspec.DecodeError, UnicodeError:
        return False
    return True


def _append(path: Path, lines: bytes) -> None:
    with path.open("a+b") as file:
        if size := file.seek(0, os.SEEK_END):
            file.seek(size - 1)
            if file.read(1) != b"\n":  # A torn line must not take the next with it.
                lines = b"\n" + lines
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())
