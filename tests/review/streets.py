"""Result folders of made-up drives, and a review of them."""

import csv
import secrets
import threading
from contextlib import contextmanager

import msgspec
import numpy as np
from fakes import scene, write_video

from tsdetect.review.actions import AnyAction
from tsdetect.review.exporting import Exporter
from tsdetect.review.server import application, listen, server_for
from tsdetect.review.session import Choice, Session
from tsdetect.runs.finishing import finish_run
from tsdetect.runs.folders import Record, write_record
from tsdetect.runs.recordings import digest
from tsdetect.runs.results import load_results, rewrite_exports
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign, to_jpeg

LIMIT = "regulatory--maximum-speed-limit-"
KINDS = [
    ("prohibitory", f"{LIMIT}50"),
    ("stop", "regulatory--stop"),
    ("prohibitory", f"{LIMIT}30"),
    ("danger", "warning--children"),
    ("yield", "regulatory--yield"),
    ("danger", None),
    ("mandatory", "regulatory--roundabout"),
    ("no-entry", "regulatory--no-entry"),
]
CHOICES = [
    *(Choice(*kind) for kind in KINDS),
    Choice("mandatory", "information--minimum-speed-45"),
    Choice("prohibitory", "regulatory--height-limit"),
    Choice("danger", "warning--roadworks", to_jpeg(scene())),
]
NORTH, EAST, METRE = 53.0, 9.5, 1 / 111_195
FRAME = scene()


def street(count=8, source="drive.mp4", north=NORTH, shift=0.0, first_track=1, day=0):
    """Signs in pairs on poles 40 m apart, each pair in view for a second. Later ones are less sure.

    `shift` moves the boxes, as another model's would be.
    """
    survey = Survey(source=source, signs=[], end=count / 2 + 1)
    survey.route = [[(north - 20 * METRE, EAST), (north + 20 * count * METRE, EAST)]]
    for number in range(count):
        pole, is_lower = divmod(number, 2)
        family, name = KINDS[number % 8]
        sign = Sign(
            family=family,
            name=name,
            score=0.95 - 0.4 * number / count,
            picture=to_jpeg(np.full((24, 24, 3), (number % 256, 99, 50 + 9 * shift), np.uint8)),
            track=first_track + number,
            first_time=float(pole),
            best_time=pole + 0.5,
            last_time=pole + 0.9,
            latitude=north + 40 * pole * METRE,
            longitude=EAST + 8 * METRE,
            accuracy_m=1.5,
            facing=180.0,
            side="right",
            camera_latitude=north + (40 * pole - 10) * METRE,
            camera_longitude=EAST,
            heading=0.0,
            seen=1.8e9 + 86400 * day + pole,
        )
        survey.signs.append(sign)
        for moment in (0.0, 0.5, 0.9):
            left, top = 90 + 40 * moment + shift, 10 + 26 * is_lower
            box = left, top, left + 20, top + 20
            survey.footage.add(FRAME, pole + moment, [(sign.track, box)])
    survey.footage.frames = bytearray()  # They are all alike, and would make streets seem copies.
    return survey


def save(folder, survey, video=False, **record):
    folder.mkdir(parents=True, exist_ok=True)
    if video:
        frames = [scene((20 + n % 40, 20, 44 + n % 40, 44)) for n in range(int(survey.end * 10))]
        write_video(folder / "annotated.mp4", frames, rate=10)
    finish_run(folder, survey, Record(survey.source, finished=True, **record))
    return folder


def combine(out, names, **record):
    write_record(out, Record("", finished=True, listed=[], members=list(names), **record))
    rewrite_exports(out)
    return out


def exported(folder):
    lines = (folder / "signs.csv").read_text("utf-8-sig").splitlines()
    return {int(row["id"]): row for row in csv.DictReader(lines)}


class Reviewer:
    """Acts as one tab of the page does."""

    def __init__(self, folder, session=None):
        self.folder = folder
        self.session = session or Session(folder, load_results(folder), CHOICES, lambda _: None)
        self.look()

    def look(self):
        self.signs = dict(self.session.views)

    def action(self, do, *ids, **fields):
        signs = [(number, self.signs[number]["revision"]) for number in ids]
        own = {"id": secrets.token_hex(4), "list": digest(str(self.folder.resolve()))}
        return own | {"do": do, "signs": signs} | fields

    def do(self, do, *ids, **fields):
        action = self.action(do, *ids, **fields)
        self.concerned = self.session.do(msgspec.convert(action, AnyAction))
        self.look()
        return action["id"]

    def exports(self):
        rewrite_exports(self.folder)
        return exported(self.folder)


@contextmanager
def serving(folder, port=0):
    """Gives the page's address. The exports are up to date once it has ended."""
    results, warnings = load_results(folder), []
    with listen(port) as listener, Exporter(folder, results, warnings.append) as exporter:
        session = Session(folder, results, CHOICES, exporter.schedule)
        server = server_for(application(session, exporter, warnings.append))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()
    assert warnings == []
