"""`tsdetect compare`, on stored surveys of made-up streets."""

import csv
import shutil
from pathlib import Path

import pytest
from fakes import invoke

from samples.town import KINDS, Post, Street, surveyed
from tests.runs.cards import contents, is_intact
from tests.runs.test_format1 import FROZEN
from tsdetect.runs.finishing import finish_run
from tsdetect.runs.folders import Record
from tsdetect.runs.work import RunOptions

pytestmark = pytest.mark.usefixtures("workplace")

THIRTY, FIFTY, SEVENTY, STOP, YIELD, CHILDREN, NO_STOPPING, _ = KINDS
BEFORE = [Post(60, 3, *FIFTY), Post(60, 3, *CHILDREN), Post(140, 3, *NO_STOPPING)]
BEFORE += [Post(220, 3, *YIELD), Post(400, 3, *SEVENTY)]
AFTER = [Post(60, 3, *THIRTY), Post(60, 3, *CHILDREN), Post(100, 3, *STOP), Post(220, 3, *YIELD)]
EXPECTED = [
    ("new", "stop"),
    ("changed", "maximum-speed-limit-30"),
    ("missing", "no-stopping"),
    ("not-passed", "maximum-speed-limit-70"),
    ("same", "children"),
    ("same", "yield"),
]


def stored(name, survey, **options):
    Path(name).mkdir()
    work = RunOptions(**options).work(name, "model", stills=False)
    finish_run(Path(name), survey, Record(survey.source, finished=True, work=work))
    return name


def table(old, new):
    assert invoke("compare", old, new, "--out", "out") == 0
    return list(csv.DictReader(Path("out/changes.csv").read_text().splitlines()))


def changes(old, new):
    return sorted((row["change"], row["name"].split("--")[-1]) for row in table(old, new))


@pytest.fixture
def old():
    return stored("old", surveyed(Street(BEFORE)))


def test_the_out_folder_of_one_source_stands_for_it(old):
    Path("autumn").mkdir()
    stored("autumn/clip", surveyed(Street(AFTER), 1, span=(0, 300)))
    assert changes(old, "autumn") == sorted(EXPECTED)


@pytest.mark.parametrize("rear", [False, True])
@pytest.mark.parametrize("earlier", ["old", "old/signs.osm"])
def test_each_change_is_found(old, earlier, rear):
    stored("new", surveyed(Street(AFTER), 1, span=(0, 300), rear=rear))
    before = contents("old") | contents("new")
    assert changes(earlier, "new") == sorted(EXPECTED) and is_intact(before)
    (changed,) = (row for row in table(earlier, "new") if row["change"] == "changed")
    assert (changed["old_value"], changed["value"], changed["unit"]) == ("50", "30", "km/h")
    assert "was maximum speed limit 50" in Path("out/changes.html").read_text()


@pytest.mark.parametrize("earlier", ["old", "old/signs.osm"])
@pytest.mark.parametrize(
    ("origin", "turn", "span"),
    [(450, 180, 450), (30j, 0, 450), (130 - 200j, 90, 400), (0, 0, 30), (395, 0, 100)],
    ids=["the other way", "a parallel road", "a crossing road", "ends before", "begins at it"],
)
def test_a_sign_that_was_not_driven_up_to_is_never_missing(old, earlier, origin, turn, span):
    street = Street([], Street([]).place(origin), Street([]).bearing + turn)
    stored("new", surveyed(street, 1, span=(0, span)))
    assert {change for change, _ in changes(earlier, "new")} == {"not-passed"}


def test_a_family_that_was_not_looked_for_is_not_missing(old):
    stored("new", surveyed(Street([]), 1, span=(0, 450)), only=frozenset({"yield"}))
    assert [name for change, name in changes(old, "new") if change == "missing"] == ["yield"]


def test_a_sign_that_is_taped_over_has_changed_and_one_left_unnamed_has_not(old):
    survey = surveyed(Street(BEFORE), 1)
    survey.signs[0].in_force, survey.signs[1].name = False, None
    listed = changes(old, stored("new", survey))
    assert [one for one in listed if one[0] != "same"] == [("changed", "maximum-speed-limit-50")]


def test_a_mapped_sign_with_no_direction_is_for_the_traffic_at_its_kerb():
    nodes = "".join(
        '<node id="{}" lat="{}" lon="{}"><tag k="traffic_sign" v="{}"/></node>'.format(
            number, *Street([]).place(place), code
        )
        for number, (place, code) in enumerate(
            [(60 + 3j, "DE:274"), (100 + 3j, "XX:1"), (150 + 4j, "DE:205"), (180 - 7j, "DE:267")], 1
        )
    )
    Path("map.osm").write_text(f"<osm>{nodes}</osm>")
    stored("new", surveyed(Street(AFTER[::2]), 1, gps_noise=0, span=(0, 300)))
    found = {row["old_id"]: row["change"] for row in table("map.osm", "new")}
    assert found == {"1": "same", "2": "same", "3": "missing", "4": "not-passed"}


def test_a_folder_of_the_first_release_is_compared_and_left_alone():
    shutil.copytree(FROZEN, "first")
    before = contents("first")
    assert [change for change, _ in changes("first", "first")] == ["same"] * 4
    assert contents("first") == before


def test_an_edited_table_is_kept(old):
    table(old, old)
    table(old, old)
    Path("out/changes.csv").write_text("mine")
    assert len(table(old, old)) == 5
    assert contents("out/kept") == {Path("out/kept/changes.csv"): b"mine"}


def test_what_cannot_be_compared_is_named(old, capsys):
    survey = surveyed(Street([]), span=(0, 50))
    survey.route = []
    assert invoke("compare", old, stored("blind", survey)) == invoke("compare", ".", old) == 1
    assert invoke("compare", "nowhere", old) == invoke("compare", old, "old/signs.osm") == 2
    told = capsys.readouterr().err
    assert "blind has no positions" in told and "not a result folder" in told
    assert not Path("changes").exists()
