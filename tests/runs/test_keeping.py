"""Results of other footage, or of more work, are never replaced; nor are the user's edits."""

import errno
import os
import shutil
from pathlib import Path

import fakes
import media
import pytest
from fakes import invoke
from hypothesis import given
from hypothesis import strategies as st

from tests.runs.cards import contents, film, is_intact, road, signs
from tsdetect.runs.recorder import Recorder
from tsdetect.runs.recordings import READ_WHOLE, content_digest
from tsdetect.runs.work import RunOptions

pytestmark = pytest.mark.usefixtures("workplace")


def fail_at(patch, frame, error):
    add = Recorder.add

    def failing(self, result):
        if result.index == frame:
            raise error
        add(self, result)

    patch.setattr(Recorder, "add", failing)


def write_track():
    points = "".join(
        f'<trkpt lat="50.000{second}" lon="8"><time>2024-05-01T10:00:0{second}Z</time></trkpt>'
        for second in range(5)
    )
    Path("t.gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')


def test_a_second_card_with_the_same_paths_replaces_nothing(capsys):
    def insert(*seeds):
        for number, seed in enumerate(seeds):
            film(f"card/{number}.mp4", road(seed, 20))
        assert invoke("run", "card", "--no-video") == 0

    insert(0, 1)
    first, listed = contents("runs/0") | contents("runs/1"), signs()
    insert(2, 3)
    assert is_intact(first) and "4 signs of all 4 sources" in capsys.readouterr().err
    assert all(row in signs() for row in listed) and Path("runs/0-2/signs.csv").exists()
    insert(2, 3, 4)
    assert is_intact(first) and sorted(row["id"] for row in signs()) == list("12345")


def test_a_list_of_results_that_are_gone_is_kept():
    for seed in range(3):
        film(f"card/{seed}.mp4", road(seed, 20))
    invoke("run", "card/0.mp4", "card/1.mp4", "--no-video")
    shutil.rmtree("runs/0")
    assert invoke("run", "card/1.mp4", "card/2.mp4", "--no-video") == 0
    assert [row["source"] for row in signs()] == ["card/0.mp4", "card/1.mp4"]
    assert [row["source"] for row in signs("runs/list-2")] == ["card/1.mp4", "card/2.mp4"]


def test_a_look_at_part_of_a_card_leaves_its_list():
    for seed in range(3):
        film(f"card/{seed}.mp4", road(seed, 20))
    invoke("run", "card", "--no-video")
    before = contents("runs")
    assert invoke("run", "card/0.mp4", "card/1.mp4", "--no-video") == 0
    assert invoke("run", "card", "--no-video", "--end", 1) == 0
    assert is_intact(before)


@pytest.mark.parametrize(
    "look",
    [
        "--start 0.5",
        "--end 0.5 --force",
        "--every 2",
        "--no-video",
        "--no-video --force",
        "--no-video --labels yolo",
        "--explain",
        "--only stop",
        "--stream 1",
    ],
)
def test_a_lesser_or_other_look_leaves_a_finished_clip(look):
    media.write(Path("a.mp4"), rear=fakes.drive(30, fakes.BLUE))
    invoke("run", "a.mp4")
    before = contents("runs")
    assert invoke("run", "a.mp4", *look.split()) == 0
    assert is_intact(before) and Path("runs/a-2").exists() == (look != "--no-video")


def test_more_work_takes_the_place_of_less():
    invoke("run", film("a.mp4"), "--end", 1, "--no-video")
    assert invoke("run", "a.mp4") == 0
    assert os.listdir("runs") == ["a"] and len(media.log(Path("runs/a"))) == 60  # noqa: PTH208
    assert [path.name for path in Path("runs/a").iterdir() if path.is_dir()] == ["crops"]


def test_a_recording_that_was_moved_and_touched_is_not_read_again(capsys):
    invoke("run", film("a.mp4"), "--no-video")
    Path("disk").mkdir()
    shutil.copyfile("a.mp4", "disk/b.mp4")
    assert invoke("run", "disk/b.mp4", film("c.mp4", road(1, 2)), "--no-video") == 0
    assert "Skipped 1 source" in capsys.readouterr().err
    assert {row["source"] for row in signs()} == {"disk/b.mp4"}


def test_the_verdict_on_the_clock_is_recorded():
    write_track()
    invoke("run", film("20240501_110000.mp4"), "--gpx", "t.gpx", "--gpx-offset", -3600)
    timing = media.record(Path("runs/20240501_110000"))["timing"]
    assert (timing["start"], timing["witness"]) == (1714557600, "option")


def test_positions_outlive_a_run_without_the_track():
    write_track()
    invoke("run", film("a.mp4"), "--no-video", "--gpx", "t.gpx", "--gpx-offset", 0)
    assert all(row["latitude"] for row in signs("runs/a"))
    before = contents("runs")
    assert invoke("run", "a.mp4", "--no-video") == invoke("run", "a.mp4") == 0
    assert is_intact(before)


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full"), IndexError()]
)
def test_finished_results_give_way_only_to_finished_ones(monkeypatch, error):
    invoke("run", film("a.mp4"), "--no-video")
    before = contents("runs")
    with monkeypatch.context() as patch:
        fail_at(patch, 20, error)
        assert invoke("run", "a.mp4") != 0
    assert is_intact(before) and len(media.log(Path("runs/a/unfinished"))) == 20
    assert invoke("run", "a.mp4") == 0
    assert [path.name for path in Path("runs/a").iterdir() if path.is_dir()] == ["crops"]
    assert len(media.times(Path("runs/a/annotated.mp4"))) == 60


@pytest.mark.parametrize("has_room_for_checksums", [True, False])
def test_a_rerun_after_a_full_disk_keeps_edits_and_files(monkeypatch, has_room_for_checksums):
    full = OSError(errno.ENOSPC, "No space left on device")

    def refuse(*arguments):
        raise full

    with monkeypatch.context() as patch:
        fail_at(patch, 20, full)
        if not has_room_for_checksums:
            patch.setattr("tsdetect.runs.results.write_record", refuse)
        assert invoke("run", film("a.mp4"), "--labels", "yolo") == 1
    mine = (
        "signs.csv",
        "detections.jsonl",
        "dataset/labels/frame-000005.txt",
        "dataset/images/my.jpg",
    )
    for name in (*mine, "notes.txt"):
        Path("runs/a", name).write_text("mine")
    assert invoke("run", "a.mp4", "--labels", "yolo") == 0
    assert all(Path("runs/a/kept", name).read_text() == "mine" for name in mine)
    assert Path("runs/a/notes.txt").exists() and len(signs("runs/a")) == 2
    assert Path("runs/a/kept/annotated.mp4").exists() != has_room_for_checksums


def test_an_edited_list_stays_in_place_until_it_must_change():
    for seed in range(2):
        film(f"card/{seed}.mp4", road(seed, 20))
    invoke("run", "card", "--no-video")
    Path("runs/signs.csv").write_text("mine")
    invoke("run", "card", "--no-video")
    assert Path("runs/signs.csv").read_text() == "mine"
    film("card/2.mp4", road(2, 20))
    invoke("run", "card", "--no-video")
    assert Path("runs/kept/signs.csv").read_text() == "mine" and len(signs()) == 3


def test_large_files_of_one_size_header_and_tail_are_told_apart():
    data = bytearray(2 * READ_WHOLE)
    Path("a").write_bytes(data)
    data[READ_WHOLE : READ_WHOLE + 300_000] = b"\1" * 300_000
    Path("b").write_bytes(data)
    assert content_digest(Path("a")) != content_digest(Path("b"))


works = st.builds(
    RunOptions,
    video=st.booleans(),
    start=st.sampled_from([0.0, 1.0]),
    end=st.sampled_from([None, 5.0]),
    every=st.integers(1, 2),
    only=st.frozensets(st.sampled_from("ab")),
).map(lambda options: options.work("clip", "model", stills=False))


@given(works, works)
def test_two_runs_replace_each_other_only_if_they_are_the_same(one, other):
    assert (one.covers(other) and other.covers(one)) == (one == other)
