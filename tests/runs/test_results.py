"""A folder grows by further runs, keeps its ids, and opens again."""

import json
import shutil
from pathlib import Path

import cv2
import fakes
import pytest
from fakes import invoke

from tests.runs.cards import contents, film, road, signs
from tests.runs.test_format1 import FROZEN
from tsdetect.runs.results import load_results, rewrite_exports
from tsdetect.survey.anchors import Sightings
from tsdetect.survey.journal import Decision, Facts, Journal

pytestmark = pytest.mark.usefixtures("workplace")


def run(*arguments):
    return invoke("run", *arguments, "--no-video", "--quiet")


def ids(folder="runs"):
    return {(row["source"], row["family"]): int(row["id"]) for row in signs(folder)}


def reject(folder):
    (_, survey, sign), *_ = load_results(folder).rows[0].parts
    facts, anchors = Facts(family=sign.family), [Sightings(survey).anchor(sign)]
    decision = Decision(
        id="d", action="a", time=1, verdict="rejected", number=1, facts=facts, anchors=anchors
    )
    Journal().write({folder: [decision]})


def test_ids_stay_as_footage_is_added_before_and_after():
    run(film("m.mp4"))
    known = ids("runs/m")
    for seed, name in enumerate(("z.mp4", "a.mp4"), 1):
        run(film(name, road(seed, 20)))
        assert ids().items() > known.items()
        known = ids()
    assert sorted(known.values()) == [1, 2, 3, 4]


def test_ids_outlive_a_model_that_misses_a_sign(monkeypatch):
    run(film("a.mp4"))
    known = ids("runs/a")
    with monkeypatch.context() as patch:
        fakes.install(patch, fingerprint="blind to red")
        patch.delitem(fakes.HUES, "stop")
        run("a.mp4")
    assert [(row["id"], row["track"]) for row in signs("runs/a")] == [("2", "1")]
    run("a.mp4")
    assert ids("runs/a") == known


def test_ids_and_decisions_outlive_a_photo_added_to_a_folder():
    Path("shots").mkdir()
    for seed in (1, 2):
        cv2.imwrite(f"shots/{seed}.png", road(seed)[10])
    run("shots")
    reject(Path("runs/shots"))
    cv2.imwrite("shots/0.png", road(0)[10])
    run("shots")
    assert ids() == {("shots/2.png", "stop"): 2, ("shots/0.png", "stop"): 3}
    assert len(signs("runs/shots-2")) == 2


@pytest.mark.parametrize("by", ["a rewrite", "a skipped run", "a forced run"])
def test_a_decision_reaches_every_list(by):
    for seed in range(2):
        film(f"card/{seed}.mp4", road(seed, 20))
    run("card")
    reject(Path("runs/0"))
    if by == "a rewrite":
        assert rewrite_exports(Path("runs"), [Path("runs/0")]) == []
    else:
        run("card", *["--force"] * (by == "a forced run"))
    assert list(ids().values()) == [2] and signs("runs/0") == []
    assert [path.name for path in Path("runs").rglob("*.jpg")] == [
        "sign-00002.jpg",
        "sign-00001.jpg",
    ]
    assert not list(Path("runs").rglob("kept*"))


def test_every_input_has_a_state():
    film("card/good.mp4", road(frames=20))
    shutil.copy("card/good.mp4", "card/twin.mp4")
    Path("card/empty.mp4").touch()
    assert run("card", "typo.mp4") == 1
    assert run(film("more.mp4", road(1, 20)), "--start", 0.5) == 0
    states = {one.path: (one.state, *one.notes) for one in load_results(Path("runs")).sources}
    assert states.pop("card/empty.mp4")[0] == "failed" and "--start" in states.pop("more.mp4")[-1]
    assert {path: state[0] for path, state in states.items()}.keys() == {
        "card/good.mp4",
        "card/twin.mp4",
    }
    assert states["card/twin.mp4"] == ("copy", "The same as card/good.mp4.")


def test_a_card_with_nothing_readable_still_gets_its_overview():
    for name in ("a.mp4", "b.mp4"):
        Path(name).write_text(name)
    assert run("a.mp4", "b.mp4") == 1
    assert "b.mp4" in Path("runs/report.html").read_text() and signs() == []


def test_a_combined_list_of_the_first_release_opens():
    shutil.copytree(FROZEN, "runs/drive")
    shutil.copy(FROZEN / "signs.csv", "runs")
    files = {"signs.csv": json.loads((FROZEN / "run.json").read_text())["files"]["signs.csv"]}
    record = {"written_by": "tsdetect", "source": "", "format": 1, "finished": True, "files": files}
    Path("runs/run.json").write_text(json.dumps(record))
    before, known = contents("runs"), ids()
    assert len(load_results(Path("runs")).rows) == 4 and contents("runs") == before
    assert rewrite_exports(Path("runs")) == [] and ids() == known
    assert all(row["camera_latitude"] == row["latitude"] != "" for row in signs())


def test_a_damaged_neighbour_does_not_fail_a_run(capsys):
    run(film("a.mp4", road(frames=20)))
    Path("runs/a/survey.msgpack").write_text("no")
    assert run(film("b.mp4", road(1, 20))) == 0 and len(signs("runs/b")) == 1
    assert "survey.msgpack cannot be read" in capsys.readouterr().err
