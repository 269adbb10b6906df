"""report.html: the signs as a gallery and on their route, in one page that asks no server."""

import base64
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import cv2
import numpy as np

from tsdetect.reports.osm import osm_link
from tsdetect.reports.pages import render_page
from tsdetect.survey.merging import Row
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import shrink, to_jpeg

THUMBNAIL_SIZE = 112
ROUTE_POINTS = 50_000


def gallery_page(
    out: Path,
    title: str,
    rows: Sequence[Row],
    records: Sequence[dict[str, Any]],
    surveys: Sequence[Survey],
) -> str:
    @functools.cache
    def video_link(folder: Path) -> str | None:
        video = folder / "annotated.mp4"
        if not video.is_file():
            return None
        return quote(os.fsencode(Path(os.path.relpath(video, out)).as_posix()))

    signs = [
        record
        | {
            "label": row.sign.label,
            "file": Path(record["source"]).name,
            "picture": _thumbnail(row.sign.picture),
            "osm": osm_link(row.sign),
            "video": video_link(row.folder),
            "seek": (row.sign.best_time or 0.0) - row.survey.start,
        }
        for row, record in zip(rows, records, strict=True)
    ]
    return render_page("signs.html", title=title, data={"signs": signs, "routes": _routes(surveys)})


def _thumbnail(jpeg: bytes) -> str:
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert picture is not None
    return base64.b64encode(to_jpeg(shrink(picture, THUMBNAIL_SIZE), quality=80)).decode()


def _routes(surveys: Sequence[Survey]) -> list[list[list[float]]]:
    lines = [line for survey in surveys for line in survey.route]
    step = sum(map(len, lines)) // ROUTE_POINTS + 1
    return [np.round([*line[:-1:step], line[-1]], 6).tolist() for line in lines]
