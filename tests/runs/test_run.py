"""`tsdetect run`: what it writes, what it leaves alone, and what it skips."""

import json
import os
from pathlib import Path

import cv2
import fakes
import media
import pytest
from fakes import invoke

from tests.runs.cards import signs

pytestmark = pytest.mark.usefixtures("workplace")


def clip(name, colour=fakes.RED, frames=15):
    return fakes.write_video(Path(name), fakes.drive(frames, colour))


def photo(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(cv2.imencode(Path(name).suffix, fakes.scene(fakes.sign_box(0)))[1])


def written_at(folder):
    return Path(folder, "detections.jsonl").stat().st_mtime_ns


def test_a_video_gives_a_log_a_video_and_one_row(capsys):
    assert invoke("run", clip("drive.mp4")) == 0
    folder = Path("runs/drive")
    lines = media.log(folder)
    assert [line["frame"] for line in lines] == list(range(15))
    assert (lines[9]["source"], lines[9]["time"]) == ("drive.mp4", 0.3)
    (found,) = lines[9]["detections"]
    assert found.pop("box") == pytest.approx(fakes.sign_box(9), abs=1)
    expected = {"score": 0.95, "family": "stop", "name": "regulatory--stop", "track": 1}
    assert found.items() >= expected.items()
    assert {"decode", "features", "boxes", "draw", "encode"} <= set(lines[9]["latency_ms"])
    assert len(media.times(folder / "annotated.mp4")) == 15
    (row,) = signs(folder)
    assert (folder / row["crop"]).is_file() and media.record(folder)["finished"]
    output = capsys.readouterr()
    assert not output.out and "1 sign found. 15 frames" in output.err


def test_span_options_and_quiet(capsys):
    options = "--start", "0:00.1", "--end", "0.4", "--every", "4", "--no-video", "--quiet"
    assert invoke("run", clip("a.mp4"), *options) == 0
    assert [line["frame"] for line in media.log(Path("runs/a"))] == [3, 7, 11]
    assert not Path("runs/a/annotated.mp4").exists()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.mp4"], 1, "missing.mp4: no such file"),
        (["nothing"], 1, "no videos or images"),
        (["rtsp://me:secret@127.0.0.1/cam"], 1, "tsdetect live"),
        (["a.mp4", "--start", "9"], 1, "the video lasts 0.5 s"),
        (["a.mp4", "--start", "2", "--end", "1"], 2, "must come after"),
        (["a.mp4", "--start", "soon"], 2, "is not a time"),
        (["a.mp4", "--every", "0"], 2, "--every"),
        (["a.mp4", "--out", "a.mp4"], 2, "is a file"),
        (["a.mp4", "--gpx", "missing.gpx"], 1, "missing.gpx"),
        (["a.mp4", "--novideo"], 2, "--no-video"),
    ],
)
def test_a_mistake_is_one_line(capsys, arguments, status, cause):
    clip("a.mp4")
    Path("nothing").mkdir()
    assert invoke("run", *arguments) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "secret" not in line
    assert not list(Path().glob("runs/*"))


def test_a_card_with_odd_names_strays_and_a_bad_file(capsys):
    clip("card/100/Fahrt ü [red].MP4")
    clip("card/101/Fahrt ü [red].MOV", fakes.BLUE)
    clip("card/crops.mp4", frames=16)
    photo("card/100/IMG.JPG")
    for stray in ("._a.mp4", "index.THM", "player.ts", ".trash/b.mp4"):
        Path("card", stray).parent.mkdir(exist_ok=True)
        Path("card", stray).write_text("stray")
    Path("card/0.mp4").touch()
    assert invoke("run", "card", "card/crops.mp4") == 1
    assert capsys.readouterr().err.count("error: ") == 1
    made = {path.parent.name for path in Path("runs").glob("*/detections.jsonl")}
    assert made == {"Fahrt ü [red]", "Fahrt ü [red]-2", "crops-2", "card"}
    assert not Path("runs/0").exists()
    assert {row["family"] for row in signs("runs")} == {"stop", "mandatory"}
    assert media.record(Path("runs"))["errors"] == ["card/0.mp4: the file is empty."]


def test_names_that_look_like_a_protocol_or_are_not_text():
    for name, colour in (("file:a.mp4", fakes.RED), (os.fsdecode(b"caf\xe9.mp4"), fakes.BLUE)):
        assert invoke("run", clip("a.mp4", colour).rename(name)) == 0
        assert len(media.log(Path("runs", Path(name).stem))) == 15
    photo(os.fsdecode(b"caf\xe9.jpg"))
    for _ in range(2):
        assert invoke("run", ".") == 0
    assert len(list(Path("runs").glob("*/run.json"))) == 3


def test_images_are_annotated_and_a_bad_one_is_told(capsys):
    for name in ("a.jpg", "a.png", "deep/a.jpg"):
        photo(f"shots/{name}")
    Path("shots/bad.jpg").write_text("no")
    assert invoke("run", "shots", "--labels", "coco") == 1
    assert "bad.jpg: not an image" in capsys.readouterr().err
    folder = Path("runs/shots")
    lines = media.log(folder)
    assert [line["source"] for line in lines] == ["shots/a.jpg", "shots/a.png", "shots/deep/a.jpg"]
    assert (lines[0]["time"], lines[0]["detections"][0]["track"]) == (None, None)
    assert len(list(folder.glob("annotated/**/*.jpg"))) == 3
    assert [row["also_in"] for row in signs(folder)] == ["shots/a.png | shots/deep/a.jpg"]
    assert len(json.loads((folder / "dataset/annotations.json").read_text())["annotations"]) == 3


def test_results_beside_the_sources_are_not_taken_for_sources():
    clip("card/a.mp4")
    photo("card/b.jpg")
    assert invoke("run", "card", "--out", "card") == 0
    before = signs("card"), sorted(Path("card").rglob("*"))
    assert invoke("run", "card", "--out", "card") == 0
    assert (signs("card"), sorted(Path("card").rglob("*"))) == before


def test_a_folder_of_the_users_is_left_alone():
    original = clip("annotated/annotated.mp4").read_bytes()
    assert invoke("run", "annotated/annotated.mp4", "--out", ".") == 0
    assert [path.read_bytes() for path in Path("annotated").iterdir()] == [original]
    assert Path("annotated-2/annotated.mp4").is_file()


def test_the_combined_list_replaces_no_file_of_the_users(capsys):
    Path("signs.csv").write_text("mine")
    assert invoke("run", clip("a.mp4"), clip("b.mp4"), "--out", ".") == 2
    assert "signs.csv would be overwritten" in capsys.readouterr().err
    assert Path("signs.csv").read_text() == "mine"


def test_a_second_run_keeps_what_was_added_or_edited(capsys):
    invoke("run", clip("a.mp4"))
    for name in ("notes.txt", "crops/mine.jpg", "signs.csv"):
        Path("runs/a", name).write_text("mine")
    assert invoke("run", "a.mp4", "--force") == 0
    for name in ("notes.txt", "crops/mine.jpg", "kept/signs.csv"):
        assert Path("runs/a", name).read_text() == "mine"
    assert "signs.csv had been edited" in capsys.readouterr().err
    assert len(signs("runs/a")) == 1


def test_results_outlive_a_source_that_can_no_longer_be_read():
    invoke("run", clip("a.mp4"))
    Path("a.mp4").write_text("ruined")
    assert invoke("run", "a.mp4") == 1
    assert len(media.log(Path("runs/a"))) == 15


def test_sources_of_one_name_do_not_collide_across_runs():
    for name, colour in (("x/a.mp4", fakes.RED), ("y/a.mp4", fakes.BLUE)):
        invoke("run", clip(name, colour))
    assert [signs(f"runs/{name}")[0]["family"] for name in ("a", "a-2")] == ["stop", "mandatory"]


def test_finished_work_is_skipped_however_the_path_is_spelt(capsys):
    invoke("run", clip("a.mp4"))
    before = written_at("runs/a")
    assert invoke("run", Path("a.mp4").absolute(), "--threads", "1", "--no-video") == 0
    assert written_at("runs/a") == before
    assert "Skipped 1 source" in capsys.readouterr().err


@pytest.mark.parametrize("change", ["source", "model", "every", "video", "lost", "survey"])
def test_any_change_redoes_the_work(monkeypatch, capsys, change):
    invoke("run", clip("a.mp4"), "--no-video")
    options = {"every": ["--no-video", "--every", "2"], "video": []}.get(change, ["--no-video"])
    if change == "source":
        clip("a.mp4", fakes.BLUE)
    elif change == "model":
        fakes.install(monkeypatch, fingerprint="other")
    elif change == "lost":
        Path("runs/a/detections.jsonl").unlink()
    elif change == "survey":
        Path("runs/a/survey.msgpack").write_text("ruined")
    assert invoke("run", "a.mp4", *options) == 0
    assert "Skipped" not in capsys.readouterr().err
    assert Path("runs/a-2").exists() == (change in ("source", "every"))
    assert len(signs("runs/a")) == 1 and not Path("runs/a/kept").exists()


def test_a_new_track_moves_the_signs_without_reading_the_frames_again():
    invoke("run", clip("a.mp4"))
    before = written_at("runs/a")
    points = "".join(
        f'<trkpt lat="50.00{second}" lon="8"><time>2024-05-01T10:00:0{second}Z</time></trkpt>'
        for second in range(9)
    )
    Path("track.gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')
    for offset in (2, 5):
        assert invoke("run", "a.mp4", "--gpx", "track.gpx", "--gpx-offset", offset) == 0
        latitude = float(signs("runs/a")[0]["camera_latitude"])
        assert latitude == pytest.approx(50 + (offset + 14 / 30) / 1000, abs=1e-6)
    assert written_at("runs/a") == before


def test_damage_is_in_the_summary(capsys):
    data = bytearray(
        media.write(Path("a.mp4"), media.noisy_drive(60), options={"crf": "16"}).read_bytes()
    )
    data[len(data) // 2 : len(data) // 2 + 6000] = bytes(6000)
    Path("a.mp4").write_bytes(data)
    assert invoke("run", "a.mp4") == 0
    messages = capsys.readouterr().err
    assert "a.mp4: damaged in" in messages and "1 source had damaged" in messages


def test_no_file_is_left_open():
    handles = Path("/proc/self/fd")
    if not handles.is_dir():
        pytest.skip("needs /proc")
    for index in range(4):
        media.write(Path(f"{index}.mp4"), fakes.drive(6), sound="aac")
    invoke("run", "0.mp4")
    before = len(list(handles.iterdir()))
    assert invoke("run", ".", "--start", "0.1") == 0
    assert len(list(handles.iterdir())) <= before
