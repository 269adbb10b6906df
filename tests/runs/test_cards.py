"""A whole card: its copies give one row a sign, and its bad files are named and passed."""

import errno
import os
import shutil
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import xor
from pathlib import Path

import cv2
import media
import pytest
from fakes import invoke
from msgspec.structs import replace

from tests.runs.cards import contents, film, road, signs
from tsdetect.survey.merging import sign_rows
from tsdetect.survey.sharing import shareable
from tsdetect.survey.stored import load_survey
from tsdetect.video.reader import VideoReader

pytestmark = pytest.mark.usefixtures("workplace")

MAIN = "card/Movie/0001.MP4"


def copy(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(MAIN, name)


def listed(*options):
    assert invoke("run", "card", "--no-video", *options) == 0
    return signs() if Path("runs/signs.csv").exists() else signs("runs/0001")


COPIES = {
    "protected": lambda: copy("card/Movie/RO/0001.MP4"),
    "sorted first": lambda: copy("card/Event/Locked/0001.MP4"),
    "excerpt": lambda: film("card/Event/9.MP4", road()[14:40]),
    "small twin": lambda: film("card/Movie/0000_S.MP4", width=160),
    "slow small twin": lambda: film("card/Movie/0000_S.MP4", road()[1::3], 160, rate=5),
    "preview": lambda: film("card/Movie/GL0001.LRV", width=160),
    "recycle bin": lambda: film("card/$RECYCLE.BIN/S-1/$R0.MP4", road(1)),
    "thumbnail": lambda: cv2.imwrite("card/T01.jpg", cv2.resize(road()[25], (160, 96))),
    "snapshot": lambda: cv2.imwrite("card/shot.jpg", cv2.resize(road()[25], (640, 384))),
}


@pytest.mark.parametrize("kind", [*COPIES, "all"])
def test_a_copy_adds_no_row(kind):
    film(MAIN)
    for name, make in COPIES.items():
        if kind in (name, "all"):
            make()
    assert [row["source"] for row in listed()] == [MAIN, MAIN]


@pytest.mark.parametrize("overlap", [0, 2, 8, 30])
def test_clips_that_overlap_with_no_clock_give_one_row_a_sign(overlap):
    film("card/1.MP4", road()[: 14 + overlap])
    film("card/2.MP4", road()[14:])
    assert [row["family"] for row in listed()] == ["stop", "mandatory"]


def test_a_twin_gives_the_signs_that_the_best_copy_ends_before():
    film(MAIN, road()[:22])
    film("card/twin.MP4", width=160)
    assert [row["source"] for row in listed()] == [MAIN, "card/twin.MP4"]


def test_an_excerpt_of_a_wait_at_a_light_adds_no_row():
    film(MAIN, road()[:15] + road()[15:16] * 40)
    film("card/Event/1.MP4", road()[15:16] * 20)
    assert len(listed()) == 1


@pytest.mark.parametrize(
    "other",
    [
        lambda: road(1),
        lambda: road(speed=5.5),
        lambda: road()[::-1],
        lambda: [image[:, ::-1] for image in road()],
    ],
    ids=["another road", "the same road, faster", "backwards", "mirrored"],
)
@pytest.mark.parametrize("width", [160, 320])
def test_other_footage_is_no_copy(other, width):
    film(MAIN)
    film("card/Movie/0001_R.MP4", other(), width)
    assert len(listed()) == 4


@pytest.mark.parametrize(
    ("name", "later", "north", "rows"),
    [("RO/1.MP4", 30, 0, 2), ("RO/1.MP4", 86400, 0, 4), ("2.MP4", 30, 0, 4), ("2.MP4", 0, 1, 4)],
)
def test_clocks_and_positions_keep_like_pictures_apart(name, later, north, rows):
    invoke("run", film("1.MP4"), "--no-video")
    first, second = (load_survey(Path("runs/1"), Path(source)) for source in ("1.MP4", name))
    for survey, time, latitude in ((first, 1e9, 50), (second, 1e9 + later, 50 + north)):
        survey.recorded = time
        survey.signs = [replace(sign, latitude=latitude, longitude=8) for sign in survey.signs]
    assert len(sign_rows({Path("a"): first, Path("b"): second})) == rows


@pytest.mark.parametrize(("names", "joined"), [("F R", 0), ("F F", 1), ("A B A", 1)])
def test_a_sign_continues_only_on_its_own_camera(names, joined):
    cameras, surveys = names.split(), {}
    for number, camera in enumerate(cameras):
        images = road(number)[14:] if number else road()[:14]
        invoke("run", film(f"{min(number, 1)}_{camera}.MP4", images), "--no-video")
        folder = Path(f"runs/{min(number, 1)}_{camera}")
        surveys[folder] = replace(load_survey(folder), recorded=1e9 + min(number, 1) + number / 99)
    sources = [{row.source, *row.also_in} for row in sign_rows(surveys) if row.also_in]
    assert sources == [{f"0_{cameras[0]}.MP4", f"1_{cameras[0]}.MP4"}] * joined


def test_a_clip_learns_its_clock_from_a_neighbour(capsys):
    def write_track(name, seconds):
        points = "".join(
            f'<trkpt lat="{50 + second / 1e4}" lon="8"><time>{moment.isoformat()}</time></trkpt>'
            for second in seconds
            for moment in [datetime(2024, 5, 1, 10, tzinfo=UTC) + timedelta(seconds=second)]
        )
        Path(name).write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')

    # The camera is two hours and 20 s ahead, which only the later clip's own log can show.
    film("card/20240501_120020.mp4")
    film("card/20240501_120120.mp4", road(1))
    with Path("card/20240501_120120.NMEA").open("w") as log:
        for second in range(5):
            body = f"GPRMC,10010{second},A,5000.{360 + 6 * second},N,00800.0,E,22,0,010524,,"
            print(f"${body}*{reduce(xor, body.encode()):02X}", file=log)
    write_track("day.gpx", range(-9000, 9000, 5))
    rows = listed("--gpx", "day.gpx")
    assert float(rows[0]["camera_latitude"]) == pytest.approx(50 + 26 / 15 / 1e4, abs=1e-4)
    assert signs("runs/20240501_120020")[0]["latitude"] == rows[0]["latitude"]
    assert "warning" not in capsys.readouterr().err
    Path("runs/20240501_120020/signs.csv").write_text("mine")
    assert listed("--gpx", "day.gpx") == rows
    assert Path("runs/20240501_120020/signs.csv").read_text() == "mine"
    assert invoke("run", "card/20240501_120020.mp4", "--gpx", "day.gpx") == 0
    assert signs("runs/20240501_120020")[0]["latitude"] == rows[0]["latitude"]


def test_a_preview_whose_video_is_gone_is_read():
    film(MAIN)
    film("card/Movie/GL0002.LRV", road(1), 160)
    assert len(listed()) == 4


def test_what_is_not_read_is_named(monkeypatch, capsys):
    film(MAIN)
    for name in ("a.360", "b.INSV", "empty.mp4", "empty too.mp4", "locked/c.mp4"):
        Path("card", name).parent.mkdir(exist_ok=True)
        Path("card", name).touch()
    Path("elsewhere").mkdir()
    Path("card/link").symlink_to("../elsewhere", target_is_directory=True)
    scandir = os.scandir

    def guarded(path="."):  # Permissions would not stop root.
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert invoke("run", "card", "--no-video") == 1
    told = capsys.readouterr().err
    for name in ("a.360", "b.INSV", "empty.mp4", "empty too.mp4", "locked", "link"):
        assert f"error: {Path('card', name)}: " in told
    assert len(signs()) == 2


@pytest.mark.parametrize("error", [IndexError(), MemoryError(), OSError(errno.EIO, "I/O error")])
@pytest.mark.parametrize("frames", [0, 20])
def test_no_single_file_ends_a_card(monkeypatch, capsys, error, frames):
    read = VideoReader.__iter__

    def failing(self):
        for frame in read(self):
            if self.path.stem == "0" and frame.index == frames:
                raise error
            yield frame

    monkeypatch.setattr(VideoReader, "__iter__", failing)
    for seed in range(2):
        film(f"card/{seed}.mp4", road(seed))
    assert invoke("run", "card", "--no-video", "--threads", 1, "--time-lapse", 1) == 1
    assert capsys.readouterr().err.count("error: card/0.mp4: ") == 1
    assert len(signs()) == (3 if frames else 2) and media.record(Path("runs/1"))["finished"]


def test_a_name_as_long_as_can_be_gets_a_folder():
    for seed in range(2):
        film(f"card/{seed}/{'é' * 125}.mp4", road(seed, 20))
    assert len(listed()) == 2


def test_the_home_folder_is_in_nothing_that_is_written(monkeypatch, tmp_path):
    home = tmp_path / "user name"
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    film(home / "a.mp4")
    film(home / "card/b.mp4", road()[10:40])
    cv2.imwrite(str(home / "shot.jpg"), road(1)[10])
    for name in ("bad.mp4", "bad.jpg", "a.gpx", "c.360"):
        (home / name).write_text("no")
    for _ in range(2):
        assert invoke("run", home, "--labels", "coco", "--out", home / "runs") == 1
    assert {row["source"] for row in signs(home / "runs")} == {"~/a.mp4", "~/shot.jpg"}
    for path, data in contents(home / "runs").items():
        for name in ("user name", "user%20name"):
            assert name not in str(path.relative_to(home)) and name.encode() not in data


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/srv/kim/a.mp4: see /srv/kim/a.gpx", "~/a.mp4: see ~/a.gpx"),
        ("/srv/kimberley/a.mp4", None),
        ("card/home/front/a.mp4", None),
        ("/media/card/a.mp4", None),
        ("/run/media/kim/CARD/a.mp4", "~/CARD/a.mp4"),
        ("../../home/lee/a.mp4", "~/a.mp4"),
        ("/Users/Lee Ray/a.mp4", "~/a.mp4"),
        (r"C:\Users\lee\a.mp4", r"~\a.mp4"),
    ],
)
def test_only_home_folders_are_hidden(monkeypatch, text, shown):
    monkeypatch.setenv("HOME", "/srv/kim")
    assert shareable(text) == (shown or text)
