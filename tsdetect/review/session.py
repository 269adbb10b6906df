"""A result folder under review, as all open tabs share it."""

import secrets
import threading
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tsdetect.errors import TsdetectError
from tsdetect.reports.gallery import Gallery
from tsdetect.reports.osm import osm_tags, with_unit
from tsdetect.review import actions, deciding
from tsdetect.review.deciding import ConflictError
from tsdetect.runs.recordings import digest
from tsdetect.runs.results import Results
from tsdetect.stages.naming.reading import MEASURES, kind_of
from tsdetect.survey.decisions import Entry, Ledger
from tsdetect.survey.journal import decisions_key, read_journal
from tsdetect.survey.rows import Row

type Fields = dict[str, Any]


class Choice(NamedTuple):
    """A name that a sign can be given, or with none a family."""

    family: str
    name: str | None
    picture: bytes | None = None


class Session:
    """`on_decided` is given the source folders whose journals have grown."""

    def __init__(
        self,
        folder: Path,
        results: Results,
        choices: Sequence[Choice],
        on_decided: Callable[[Collection[Path]], None],
    ) -> None:
        self.folder, self.choices, self._results = folder, choices, results
        self._on_decided, self._lock = on_decided, threading.Lock()
        self._gallery = Gallery(folder, results.surveys, results.sources, only_inside=True)
        self._list, self._epoch = digest(str(folder.resolve())), secrets.token_hex(8)
        self._journal_key = decisions_key(results.surveys)
        self.ledger = Ledger(results.rows, results.surveys, read_journal(results.surveys))
        self._entries = {entry.id: entry for entry in self.ledger.entries()}
        self.views = {number: self._view(entry) for number, entry in self._entries.items()}
        self._version = 0
        self._changed_in: dict[int, int] = {}

    def page(self) -> str:
        with self._lock:
            self._catch_up()
            review = {"list": self._list, "epoch": self._epoch, "version": self._version}
            review["choices"] = [
                (one.family, one.name, bool(one.picture), MEASURES.get(kind_of(one.name or "")))
                for one in self.choices
            ]
            signs = [self.views[number] for number in self._entries]
        heading = f"Review {self._gallery.title(self._results.title)}"
        return self._gallery.render(heading, signs, review)

    def picture(self, number: int) -> bytes:
        entry = self._entries.get(number)
        return self.ledger.row(entry).sign.picture if entry else b""

    def changes(self, since: int) -> Fields:
        """The signs that differ from what a tab had at that version, and those that are gone."""
        with self._lock:
            self._catch_up()
            changed = [number for number, version in self._changed_in.items() if version > since]
            return {
                "epoch": self._epoch,
                "version": self._version,
                "signs": [self.views[number] for number in changed if number in self.views],
                "gone": [number for number in changed if number not in self.views],
            }

    def do(self, action: actions.Action) -> list[int]:
        """All of it or none, and saved by the time it returns the ids of the signs concerned."""
        with self._lock:
            self._catch_up()
            journal = self.ledger.journal
            if action.list != self._list:
                raise ConflictError("This address now serves other results. Reload the page.")
            if not any(one.action == action.id for one in journal.decisions.values()):
                lines = self._lines(action)
                try:
                    journal.write(lines)
                finally:
                    self._journal_key = decisions_key(self._results.surveys)
                    self._renew()
                    self._on_decided(lines)
            return [
                entry.id
                for entry in self._entries.values()
                if entry.decisions and entry.decisions[0].action == action.id
            ]

    def _lines(self, action: actions.Action) -> deciding.Lines:
        if isinstance(action, actions.Undo):
            is_done = action.of in self.ledger.journal.undone
            return {} if is_done else deciding.undo(self.ledger, action.of)
        if isinstance(action, actions.Add):
            return self._added(action)
        for number, revision in action.signs:
            if self.views.get(number, {}).get("revision") != revision:
                raise ConflictError(
                    f"Sign #{number} was changed in another tab, so this was not saved. "
                    "It is shown as it is now."
                )
        entries = [self._entries[number] for number in dict(action.signs)]
        return deciding.decide(self.ledger, action, entries)

    def _added(self, action: actions.Add) -> deciding.Lines:
        beside = self._entries.get(action.photo_of) if action.photo_of is not None else None
        row = beside and self.ledger.row(beside)
        if action.photo_of is not None and not (row and row.sign.image):
            raise TsdetectError(f"Sign #{action.photo_of} has no photo.")
        source = self._gallery.sources[action.source : action.source + 1]
        folder = row.folder if row else source[0].folder if source else None
        if folder not in self._results.surveys or not (action.box or action.position):
            raise TsdetectError("A new sign needs a source that was read, and a box or a position.")
        return deciding.add(self.ledger, action, folder, beside)

    def _catch_up(self) -> None:
        """Another `review` may be open on the same sources."""
        surveys = self._results.surveys
        if (key := decisions_key(surveys)) != self._journal_key:
            self.ledger = Ledger(self._results.rows, surveys, read_journal(surveys))
            self._journal_key = key
            self._renew()

    def _renew(self) -> None:
        before, self._entries = self._entries, {one.id: one for one in self.ledger.entries()}
        self._version += 1
        for number in before.keys() - self._entries.keys():
            del self.views[number]
            self._changed_in[number] = self._version
        for number, entry in self._entries.items():
            earlier = before.get(number)
            if not earlier or (earlier.found, earlier.decisions) != (entry.found, entry.decisions):
                self.views[number] = self._view(entry)
                self._changed_in[number] = self._version

    def _view(self, entry: Entry) -> Fields:
        row = self.ledger.row(entry)
        if entry.decisions:
            row.sign = with_unit(row.sign)
        shown = zlib.crc32(row.sign.picture)
        picture = f"api/signs/{row.id}/{shown}.jpg" if row.sign.picture else None
        state = [one.id for one in entry.decisions], row.sign.family, row.sign.name
        more: Fields = {"revision": zlib.crc32(repr(state).encode(), shown)}
        if entry.verdict == "rejected":
            more["review"] = "rejected"
        if not entry.found and (boxes := self.ledger.anchor_of(entry).boxes):
            more["box"] = min(boxes, key=lambda box: abs(box[0] - (row.sign.best_time or 0.0)))[1:]
        return self._gallery.sign(row, picture, osm_tags=_tags(row), **more)


def _tags(row: Row) -> str | None:
    tags = osm_tags(row.sign, [plate.sign for plate in row.plates])
    return " ".join(map("=".join, tags.items())) or None
