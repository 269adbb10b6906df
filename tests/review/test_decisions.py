"""Decisions reach the exports, and outlive whatever happens to the results."""

import json
import shutil

import cv2
import fakes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from review.streets import EAST, LIMIT, METRE, NORTH, Reviewer, combine, exported, save, street

from tsdetect.errors import TsdetectError
from tsdetect.review.deciding import ConflictError
from tsdetect.survey.journal import JOURNAL, inherit_decisions, read_journal

SEVENTY = {"family": "prohibitory", "name": f"{LIMIT}70", "value": 70}
GIVE_WAY = {"family": "yield", "name": "regulatory--yield"}
ADDED = 1_000_001


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "drive", street())


@pytest.fixture
def user(folder):
    return Reviewer(folder)


def verdicts(rows):
    return sorted((row["name"], row["review"]) for row in rows.values() if row["review"])


def names(rows):
    return [row["name"] for row in rows.values()]


def test_each_kind_of_decision_reaches_every_export(user, folder):
    user.do("rename", 1, to=SEVENTY)
    user.do("reject", 2)
    user.do("confirm", 3, 4)
    user.do("move", 5, position=(53.5, 9.25))
    user.do("turn", 5, facing=90)
    user.do("merge", 7, 6)
    user.do("add", to=GIVE_WAY, source=0, position=(53.25, 9.75))
    rows = user.exports()
    assert {number: row["review"] for number, row in rows.items()} == {
        **dict.fromkeys((1, 5, 7, ADDED), "corrected"),
        **{3: "confirmed", 4: "confirmed", 8: ""},
    }
    assert (rows[1]["name"], float(rows[1]["value"]), rows[1]["unit"]) == (f"{LIMIT}70", 70, "km/h")
    assert [float(rows[5][key]) for key in ("latitude", "longitude", "facing")] == [53.5, 9.25, 90]
    assert rows[7]["name"] == "regulatory--roundabout"
    for name in ("signs.geojson", "signs.gpx", "signs.osm", "report.html"):
        text = (folder / name).read_text()
        assert "53.25" in text and "maxspeed=70" in text.replace('" v="', "=")
        assert "highway=stop" not in text.replace('" v="', "=").replace("(highway=stop)", "")


def test_compare_sees_the_decisions(user, folder, tmp_path):
    old = save(tmp_path / "old", street(day=-9))
    user.do("rename", 1, to=SEVENTY)
    user.do("reject", 8)
    assert fakes.invoke("compare", old, folder, "--out", tmp_path / "changes") == 0
    table = (tmp_path / "changes" / "changes.csv").read_text()
    assert (table.count("changed"), table.count("missing")) == (1, 1)


def test_a_new_model_with_other_tracks_boxes_and_names_keeps_them(user, folder):
    user.do("rename", 1, to=SEVENTY)
    user.do("reject", 2)
    user.do("confirm", 4)
    again = street(shift=2.0, first_track=40)
    again.signs.reverse()
    for sign in again.signs:
        sign.family, sign.name = "other", None
        sign.latitude += 30 * METRE
    rows = exported(save(folder, again))
    assert len(rows) == 7
    assert verdicts(rows) == [(f"{LIMIT}70", "corrected"), ("warning--children", "confirmed")]
    assert {row["track"] for row in rows.values()} == {"40", "42", "43", "44", "45", "46", "47"}


def test_a_confirmed_sign_that_a_new_model_misses_stays_and_a_rejected_one_stays_away(user, folder):
    picture = (folder / exported(folder)[4]["crop"]).read_bytes()
    user.do("confirm", 4)
    user.do("reject", 2)
    again = street(shift=1.0)
    del again.signs[3], again.signs[1]
    rows = exported(save(folder, again))
    assert len(rows) == 7 and verdicts(rows) == [("warning--children", "confirmed")]
    assert (folder / rows[4]["crop"]).read_bytes() == picture
    assert float(rows[4]["latitude"]) == pytest.approx(NORTH + 40 * METRE)
    assert len(exported(save(folder, street(shift=2.0)))) == 7  # A third model finds both again.


def test_a_sign_seen_at_other_moments_is_known_by_its_position(user, folder):
    user.do("reject", 2)
    again = street(shift=1.0)
    again.footage.keep_only([1, *range(3, 9)])
    again.signs[1].first_time, again.signs[1].last_time = 0.95, 0.99
    again.signs[1].latitude += 2 * METRE
    assert "regulatory--stop" not in names(exported(save(folder, again)))


@pytest.mark.parametrize("other", [{"facing": 0.0}, {"side": "left"}, {"latitude": NORTH + 1e-4}])
def test_a_like_sign_nearby_is_not_taken_for_the_rejected_one(user, folder, other):
    user.do("reject", 2)
    again = street(shift=1.0)
    again.footage.keep_only([1, *range(3, 9)])
    for field, value in ({"first_time": 0.95, "last_time": 0.99} | other).items():
        setattr(again.signs[1], field, value)
    assert "regulatory--stop" in names(exported(save(folder, again)))


def test_further_passes_keep_them_and_refine_only_what_was_not_moved(user, folder, tmp_path):
    user.do("reject", 2)
    user.do("confirm", 3)
    user.do("move", 5, position=(53.5, 9.25))
    save(tmp_path / "later", street(source="later.mp4", north=NORTH + METRE, shift=3.0, day=7))
    rows = exported(combine(tmp_path, ["drive", "later"]))
    by_name = {row["name"]: row for row in rows.values()}
    assert len(rows) == 7 and "regulatory--stop" not in by_name
    thirty = by_name[f"{LIMIT}30"]
    assert (thirty["review"], thirty["passes"]) == ("confirmed", "2")
    assert float(thirty["latitude"]) > NORTH + 40.2 * METRE
    assert by_name["regulatory--yield"]["latitude"] == "53.5"


def test_a_decision_in_the_list_of_all_reaches_each_source(folder, tmp_path):
    later = save(tmp_path / "later", street(source="later.mp4", shift=3.0, day=7))
    Reviewer(combine(tmp_path, ["drive", "later"])).do("rename", 1, to=SEVENTY)
    for one in (folder, later):
        assert verdicts(Reviewer(one).exports()) == [(f"{LIMIT}70", "corrected")]


def test_passes_that_were_decided_apart_lose_no_sign(user, tmp_path):
    later = Reviewer(save(tmp_path / "later", street(source="later.mp4", shift=3.0, day=7)))
    user.do("confirm", 1, 2, 3)
    later.do("rename", 1, to=SEVENTY)
    later.do("reject", 2)
    later.do("confirm", 3)
    rows = exported(combine(tmp_path, ["drive", "later"]))
    assert [name for name, _ in verdicts(rows)] == [
        *(f"{LIMIT}{limit}" for limit in (30, 50, 70)),
        "regulatory--stop",
    ]


def test_a_sign_added_by_its_box_becomes_the_one_that_a_later_model_finds(tmp_path):
    poorer = street()
    del poorer.signs[0]
    folder = save(tmp_path / "drive", poorer, video=True)
    user = Reviewer(folder)
    user.do("add", to=SEVENTY, source=0, time=0.55, box=(110 / 160, 10 / 96, 130 / 160, 30 / 96))
    added = user.exports()[ADDED]
    assert (float(added["best_time"]), added["latitude"]) == (0.5, "")
    assert cv2.imread(folder / added["crop"]).shape[:2] == pytest.approx((28, 28), abs=2)
    rows = exported(save(folder, street(shift=1.0)))
    assert len(rows) == 8 and verdicts(rows) == [(f"{LIMIT}70", "corrected")]


def test_a_run_in_another_folder_inherits_them_once(user, folder, tmp_path):
    user.do("undo", of=user.do("reject", 1))
    user.do("reject", 2)
    other = tmp_path / "drive-2"
    other.mkdir()
    inherit_decisions([folder], other)
    size = (other / JOURNAL).stat().st_size
    inherit_decisions([folder], other)
    assert (other / JOURNAL).stat().st_size == size
    assert len(exported(save(other, street(shift=1.0)))) == 7


def test_a_private_run_inherits_no_sharp_picture(user, folder, tmp_path):
    user.do("confirm", 1, 2)
    inherit_decisions([folder], tmp_path, lambda picture: b"blurred")
    kept = read_journal([tmp_path]).decisions.values()
    assert [anchor.picture for one in kept for anchor in one.anchors] == [b"blurred"] * 2


def test_runs_of_real_files_keep_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tsdetect.geo.sources.read_embedded", lambda video: [])
    fakes.install(monkeypatch)
    fakes.write_video(tmp_path / "a.mp4")
    assert fakes.invoke("run", "a.mp4") == 0
    Reviewer(tmp_path / "runs/a").do("rename", 1, to=GIVE_WAY)
    fakes.install(monkeypatch, fingerprint="newer")
    for options, place in ((), "a"), (("--every", 2, "--no-video"), "a-2"):
        assert fakes.invoke("run", "a.mp4", *options) == 0
        assert verdicts(exported(tmp_path / "runs" / place)) == [("regulatory--yield", "corrected")]


def test_photos_keep_them_when_others_are_added(tmp_path, monkeypatch):
    def photo(name, grey, colour):
        image = fakes.scene((90, 20, 114, 44), colour)
        image[50:] = grey
        cv2.imwrite(tmp_path / "photos" / name, image)

    monkeypatch.chdir(tmp_path)
    fakes.install(monkeypatch)
    (tmp_path / "photos").mkdir()
    photo("b.png", 20, fakes.RED)
    assert fakes.invoke("run", "photos") == 0
    user = Reviewer(tmp_path / "runs/photos")
    user.do("rename", 1, to=GIVE_WAY)
    user.do("add", to=SEVENTY, source=0, photo_of=1, box=(0.1, 0.1, 0.3, 0.4))
    photo("a.png", 240, fakes.BLUE)
    assert fakes.invoke("run", "photos", "--out", "runs") == 0
    newest = max((tmp_path / "runs").glob("photos*"))
    assert sorted((row["source"], row["family"]) for row in exported(newest).values()) == [
        ("photos/a.png", "mandatory"),
        ("photos/b.png", "prohibitory"),
        ("photos/b.png", "yield"),
    ]


def test_results_of_the_first_release_can_be_reviewed(tmp_path, request):
    old = request.config.rootpath / "tests/fixtures/format1/result"
    user = Reviewer(shutil.copytree(old, tmp_path / "result"))
    first, second, *rest = user.signs
    user.do("reject", first)
    user.do("confirm", second)
    rows = user.exports()
    assert list(rows) == [second, *rest] and rows[second]["review"] == "confirmed"


def test_a_line_torn_by_a_crash_costs_no_other(user, folder):
    user.do("reject", 1)
    whole = (folder / JOURNAL).read_bytes()
    for length in (1, 30, len(whole) - 9):
        (folder / JOURNAL).write_bytes(whole + whole[:length])
        Reviewer(folder).do("reject", 2)
        journal = read_journal([folder])
        assert (len(journal.in_force()), journal.damaged) == (2, 1)


def test_a_journal_saved_by_an_editor_reads_the_same_and_a_newer_one_is_refused(user, folder):
    user.do("reject", 1)
    text = (folder / JOURNAL).read_text()
    (folder / JOURNAL).write_text(f"\n{text}\n", "utf-8-sig", newline="\r\n")
    assert 1 not in Reviewer(folder).exports()
    (folder / JOURNAL).write_text(text + json.dumps({"type": "split"}))
    with pytest.raises(TsdetectError, match=r"line 2.*upgrade"):
        Reviewer(folder)


@pytest.mark.parametrize("same_server", [True, False])
def test_two_tabs_do_not_overwrite_each_other(user, folder, same_server):
    other = Reviewer(folder, user.session if same_server else None)
    first = user.do("rename", 1, to=SEVENTY)
    with pytest.raises(ConflictError, match="#1 was changed"):
        other.do("reject", 2, 1)
    other.do("reject", 3)
    assert list(user.exports()) == [1, 2, 4, 5, 6, 7, 8]
    other.do("move", 1, position=(NORTH, EAST))
    with pytest.raises(ConflictError, match="decided again"):
        user.do("undo", of=first)
    assert user.exports()[1]["name"] == f"{LIMIT}70"


def test_an_action_that_is_sent_twice_is_done_once(user):
    for _ in range(2):
        user.do("add", id="same", to=GIVE_WAY, source=0, position=(53.25, 9.75))
    assert user.concerned == [ADDED] and len(user.signs) == 9


FIELDS = {
    "confirm": {},
    "reject": {},
    "reset": {},
    "merge": {},
    "rename": {"to": SEVENTY},
    "move": {"position": (53.5, 9.25)},
    "turn": {"facing": 12},
    "add": {"to": GIVE_WAY, "source": 0, "position": (53.25, 9.75)},
}


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(list(FIELDS)), st.sets(st.integers(0, 9))), max_size=7))
def test_undoing_retraces_every_step_and_a_restart_changes_nothing(tmp_path_factory, steps):
    folder = save(tmp_path_factory.mktemp("drive"), street())
    user, trail = Reviewer(folder), []
    for do, places in steps:
        before = user.signs
        ids = np.array(sorted(before)).take([0, *places], mode="wrap").tolist()
        trail.append((user.do(do, *dict.fromkeys(ids), **FIELDS[do]), before))
    assert Reviewer(folder).signs == user.signs
    for action, before in reversed(trail):
        user.do("undo", of=action)
        assert user.signs == before
