"""The page of signs: list, frame and map. It is `report.html`, and the base of `review`."""

import base64
import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, Literal
from urllib.parse import quote

import numpy as np
from markupsafe import Markup

from tsdetect.reports.pages import render_page
from tsdetect.survey.anchors import Sightings, pictured
from tsdetect.survey.rows import Row
from tsdetect.survey.sharing import shareable
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

EMBEDDED_BYTES = 12_000_000  # of pictures. More would slow the page, and are read from `crops/`.
ROUTE_POINTS = 50_000
PLAIN = ("family", "name", "value", "unit", "side", "passes", "review", "in_force")
DECIMALS = {"score": 3, "best_time": 3, "accuracy_m": 1, "facing": 0, "seen": 0}
DECIMALS |= dict.fromkeys(("latitude", "longitude", "camera_latitude", "camera_longitude"), 7)

type Fields = dict[str, Any]


@dataclass(frozen=True)
class SourceState:
    """What became of one input. `notes` are sentences on what is missing from it."""

    path: str
    folder: Path | None
    state: Literal["complete", "partial", "failed", "copy"]
    notes: list[str] = field(default_factory=list)


def gallery_page(
    out: Path,
    title: str,
    rows: Sequence[Row],
    records: Sequence[Fields],
    surveys: Mapping[Path, Survey],
    sources: Sequence[SourceState] = (),
) -> str:
    """`records` are the rows as they are exported."""
    page, signs, size = Gallery(out, surveys, sources), [], 0
    for row, record in zip(rows, records, strict=True):
        size += len(row.sign.picture)
        picture = _embedded(row.sign) if size <= EMBEDDED_BYTES else record["crop"]
        signs.append(page.sign(row, picture, osm_tags=record["osm_tags"]))
    return page.render(f"Signs in {page.title(title)}", signs)


def sign_page(
    out: Path,
    title: str,
    rows: Sequence[Row],
    surveys: Mapping[Path, Survey],
    tags: Mapping[int, str] = frozendict(),
    remarks: Mapping[int, str] = frozendict(),
    heading: str | None = None,
) -> str:
    """The same page for any rows. `tags` are badges to filter by; both mappings are by id."""
    page = Gallery(out, surveys)
    signs = [
        page.sign(row, _embedded(row.sign), tag=tags.get(row.id), remark=remarks.get(row.id))
        for row in rows
    ]
    return page.render(heading or f"Signs in {title}", signs)


class Gallery:
    """What the page's script is told. Links are relative to `out`, and may be kept inside it."""

    def __init__(
        self,
        out: Path,
        surveys: Mapping[Path, Survey],
        sources: Sequence[SourceState] = (),
        only_inside: bool = False,
    ) -> None:
        self._out, self._surveys, self._only_inside = out, surveys, only_inside
        known = {source.folder for source in sources if source.state != "copy"}
        others = (
            SourceState(survey.source, folder, "complete")
            for folder, survey in surveys.items()
            if folder not in known
        )
        self.sources = [*sources, *others]
        self._numbers = {
            source.folder: number
            for number, source in enumerate(self.sources)
            if source.state != "copy"
        }
        self._sightings = {folder: Sightings(survey) for folder, survey in surveys.items()}

    def title(self, of_one: str) -> str:
        """Sources that gave nothing count too."""
        return f"{len(self.sources)} sources" if len(self.sources) > 1 else of_one

    def sign(self, row: Row, picture: str | None, **more: object) -> Fields:
        sign = row.sign
        fields: Fields = {"id": row.id, "picture": picture, "sure": round(sureness(sign), 3)}
        fields |= {key: getattr(sign, key) for key in PLAIN}
        for key, decimals in DECIMALS.items():
            number = getattr(sign, key)
            fields[key] = number and round(float(number), decimals)
        fields["plates"] = [plate.id for plate in row.plates] or None
        if (sightings := self._sightings.get(row.folder)) is not None:
            shown_in = (self._numbers.get(part.folder) for part in row.parts)
            fields["source"] = self._numbers[row.folder]
            fields["also"] = sorted(set(shown_in) - {fields["source"], None}) or None
            fields["box"] = sightings.best_box(pictured(row))
            if sign.image:
                fields["file"] = shareable(PurePath(sign.image).name)
                fields["photo"] = self._link(annotated_photo(row))
        return {key: value for key, value in (fields | more).items() if value is not None}

    def render(self, heading: str, signs: Sequence[Fields], review: Fields | None = None) -> str:
        """`review` is what the script that makes decisions needs, and brings that script in."""
        labels = _distinct([shareable(source.path) for source in self.sources])
        data = {
            "signs": signs,
            "sources": list(map(self._source, self.sources, labels, strict=True)),
            "routes": _routes(list(self._surveys.values())),
            "review": review,
        }
        text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        return render_page(
            "signs/page.html", heading=heading, data=Markup(text), review=review is not None
        )

    def _source(self, source: SourceState, label: str) -> Fields:
        fields: Fields = {"label": label, "path": shareable(source.path), "state": source.state}
        fields["notes"] = list(map(shareable, source.notes))
        if source.folder and source.folder != self._out:
            fields["report"] = self._link(source.folder / "report.html")
        if source.folder and source.folder in self._surveys and source.state != "copy":
            survey = self._surveys[source.folder]
            fields |= {"start": float(survey.start), "end": float(survey.end)}
            fields |= {"stills": survey.stills, "read": True}
            fields["video"] = self._link(source.folder / "annotated.mp4")
        return fields

    def _link(self, path: Path) -> str | None:
        link = Path(os.path.relpath(path, self._out))
        if not path.is_file() or (self._only_inside and ".." in link.parts):
            return None
        return quote(os.fsencode(link.as_posix()))


def annotated_photo(row: Row) -> Path:
    image = PurePath(row.sign.image or "")
    name = image.relative_to(row.survey.source)
    path = row.folder / "annotated" / (name if name.parts else image.name)
    return path if path.suffix == ".jpg" else path.with_name(f"{path.name}.jpg")


def sureness(sign: Sign) -> float:
    """The score, less the share of sightings that called the sign something else."""
    total = sum(vote.weight for vote in sign.votes)
    if sign.review or not total:
        return float(sign.score)
    agreeing = (v for v in sign.votes if v.family == sign.family and v.name in (None, sign.name))
    return float(sign.score * sum(vote.weight for vote in agreeing) / total)


def _embedded(sign: Sign) -> str | None:
    if not sign.picture:
        return None
    return f"data:image/jpeg;base64,{base64.b64encode(sign.picture).decode()}"


def _distinct(paths: Sequence[str]) -> list[str]:
    """Each path's name, with as many folders as tell it from the others."""
    parts = [re.split(r"[\\/]", path.rstrip("\\/")) for path in paths]
    tails = Counter(tuple(one[start:]) for one in parts for start in range(len(one)))
    labels = []
    for one in parts:
        starts = reversed(range(len(one)))
        labels.append("/".join(one[next((n for n in starts if tails[tuple(one[n:])] == 1), 0) :]))
    return labels


def _routes(surveys: Sequence[Survey]) -> list[list[list[float]]]:
    lines = [line for survey in surveys for line in survey.route]
    step = sum(map(len, lines)) // ROUTE_POINTS + 1
    return [np.round([*line[:-1:step], line[-1]], 6).tolist() for line in lines]
