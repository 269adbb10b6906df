"""Ids that stay: each list remembers where in which footage it saw each of its signs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tsdetect.errors import TsdetectError
from tsdetect.survey.anchors import Sightings
from tsdetect.survey.journal import Anchor
from tsdetect.survey.rows import Row
from tsdetect.survey.sharing import shareable
from tsdetect.survey.stored import Survey, upgraded

IDS_FILE = "ids.msgpack"
MOST_BOXES = 6


class Ids(msgspec.Struct):
    """For each recording, the ids of its signs. Those that a later model misses stay too."""

    last: int = 0
    seen: dict[str, list[tuple[int, Anchor]]] = {}
    photo_folders: dict[str, str] = {}
    version: int = 1


def load_ids(folder: Path) -> Ids:
    path = folder / IDS_FILE
    if not path.exists():
        return Ids()
    try:
        ids = msgspec.msgpack.decode(path.read_bytes(), type=Ids)
    except msgspec.DecodeError as error:
        raise TsdetectError(
            f"{path} cannot be read ({error}). Delete it, and the signs are numbered afresh."
        ) from None
    upgraded({"version": ids.version}, "version", [], path)
    return ids


def save_ids(ids: Ids, folder: Path) -> None:
    draft = folder / f".{IDS_FILE}.part"
    draft.write_bytes(msgspec.msgpack.encode(ids))
    draft.replace(folder / IDS_FILE)


def number(rows: Sequence[Row], surveys: Mapping[Path, Survey], ids: Ids) -> None:
    """Give each row the lowest id that it had, or one never used, and enter that in `ids`."""
    row_of = {id(part.sign): row for row in rows for part in row.parts}
    earlier: dict[int, dict[Row, None]] = {}
    for survey in surveys.values():
        sightings = Sightings(survey)
        for key in _earlier_keys(survey, ids):
            for old, anchor in ids.seen.get(key, ()):
                for sign in sightings.showing(anchor):
                    if id(sign) in row_of:
                        earlier.setdefault(old, {})[row_of[id(sign)]] = None
    kept: dict[Row, int] = {}
    for old in sorted(earlier):
        if free := [row for row in earlier[old] if row not in kept]:
            kept[free[0]] = old
    is_first = not ids.last
    for row in rows:
        row.id = kept.get(row) or (row.id if is_first else ids.last + 1)
        ids.last = max(ids.last, row.id)
    renewed: dict[str, list[tuple[int, Anchor]]] = {}
    for survey in surveys.values():
        key, sightings = _key(survey), Sightings(survey)
        if key not in renewed:
            renewed[key] = [entry for entry in ids.seen.get(key, ()) if entry[0] not in earlier]
        renewed[key] += [
            (row_of[id(sign)].id, _slim(sightings.anchor(sign)))
            for sign in survey.signs
            if id(sign) in row_of
        ]
        if survey.stills:
            ids.photo_folders[key] = ascii(shareable(survey.source))
    ids.seen |= renewed


def _key(survey: Survey) -> str:
    return survey.recording or ascii(shareable(survey.source))


def _earlier_keys(survey: Survey, ids: Ids) -> set[str]:
    """A folder that has gained a photo is another recording, but shows the same signs."""
    path = ascii(shareable(survey.source)) if survey.stills else None
    return {_key(survey), *(key for key, folder in ids.photo_folders.items() if folder == path)}


def _slim(anchor: Anchor) -> Anchor:
    step = len(anchor.boxes) // MOST_BOXES + 1
    return replace(anchor, picture=b"", boxes=anchor.boxes[::-step][::-1])
