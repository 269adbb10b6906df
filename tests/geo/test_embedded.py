import re
import struct

import pytest

from tests.geo.drives import clip, gpx, located, northward, novatek_fix, second_of, with_fixes
from tsdetect.geo import exiftool as tool
from tsdetect.survey.positions import time_lapse_of
from tsdetect.video.lapse import TimeLapse

pytestmark = pytest.mark.usefixtures("exiftool")


@pytest.mark.parametrize("header", [0, -20, 45, 60, 7200, None])
def test_fixes_that_span_a_clip_outrank_its_clock_and_the_offset(tmp_path, header):
    video = with_fixes(clip(tmp_path / "a.mp4", header, 60), range(60))
    for track in (None, gpx(tmp_path / "day.gpx", range(-8000, 8000, 5))):
        survey, notes = located(video, track, offset=-7200, times=(4.5, 59.5))
        assert (second_of(survey), second_of(survey, 1), notes) == (4.5, 59.5, [])
        assert survey.timing.witness == "fixes"


@pytest.mark.parametrize("seconds", [range(20, 60), range(40), [-5000, -4999, *range(20, 60)]])
def test_the_clock_tells_a_late_lock_from_a_lost_one(tmp_path, seconds):
    survey, _ = located(with_fixes(clip(tmp_path / "a.mp4", 7200, 60), seconds), times=(30,))
    assert second_of(survey) == 30


def test_a_late_lock_with_a_wrong_clock_asks_for_the_offset(tmp_path):
    video = with_fixes(clip(tmp_path / "a.mp4", 10, 60), range(20, 60))
    survey, (note,) = located(video, times=(30,))
    assert second_of(survey) is None
    offset = int(re.search(r"--gpx-offset (\S+) if the GPS locked late", note)[1])
    assert second_of(located(video, offset=offset, times=(30,))[0]) == 30


@pytest.mark.parametrize("seconds", [range(60), range(0, 60, 6), range(14, 60)])
def test_fixes_give_the_rate_of_a_time_lapse(tmp_path, seconds):
    survey, _ = located(with_fixes(clip(tmp_path / "a.mp4"), seconds))
    assert (second_of(survey), survey.timing.rate, survey.timing.rate_witness) == (27, 6, "gps")


def test_the_rate_is_known_before_the_frames_are_read(tmp_path):
    assert time_lapse_of(with_fixes(clip(tmp_path / "a.mp4"), range(60))) == TimeLapse(6, "gps")
    assert time_lapse_of(with_fixes(clip(tmp_path / "b.mp4"), range(11))).factor == 1


def test_a_track_that_contradicts_the_clips_own_fixes_is_not_used(tmp_path):
    track = gpx(tmp_path / "other.gpx", where=lambda second: northward(second + 7200))
    survey, (note,) = located(with_fixes(clip(tmp_path / "a.mp4"), range(10)), track)
    assert second_of(survey) == 4.5 and "other.gpx" in note


@pytest.mark.parametrize("name", ["a.TS", "-Straße #1 東京.TS"])
def test_fixes_in_an_undeclared_stream_of_a_transport_stream(tmp_path, name):
    with clip(video := tmp_path / name, None).open("ab") as file:
        for second in range(10):
            head = struct.pack(">BHB", 0x47, 0x4300, 0x10 + second) + b"\0\0\1\xbf\0\xb2"
            file.write((head + novatek_fix(second)).ljust(188, b"\0"))
    assert second_of(located(video)[0]) == 4.5


def test_gopro_track_is_read_from_the_video(shared_data):
    survey, notes = located(shared_data / "formats" / "gopro_max_gpmf.mp4", times=(5.005, 10.47))
    assert (notes, survey.timing.witness, survey.timing.rate) == ([], "fixes", 1)
    assert survey.signs[0].camera_latitude == pytest.approx(33.1267192, abs=1e-7)
    assert survey.signs[0].longitude == pytest.approx(-117.3273, abs=1e-4)


def test_an_exiftool_that_does_not_know_gps9_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tsdetect.geo.exiftool._run", lambda _: [{"Doc1:GoPro_GPS9": "1 2 3"}])
    (note,) = located(clip(tmp_path / "a.mp4"))[1]
    assert "too old" in note


def test_a_missing_exiftool_is_named_unless_there_is_a_track(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (note,) = located(video := clip(tmp_path / "a.mp4"))[1]
    assert "ExifTool is missing" in note
    assert located(video, gpx(tmp_path / "t.gpx"))[1] == []


@pytest.mark.parametrize("lost", [False, True])
def test_short_clips_share_a_start_of_exiftool_and_keep_their_own_fixes(
    tmp_path, monkeypatch, lost
):
    videos = [with_fixes(clip(tmp_path / f"{n}.mp4"), range(n)) for n in (5, 3, 8)]
    starts, run = [], tool._run
    monkeypatch.setattr(tool, "_run", lambda some: starts.append(some) or run(some))
    with tool.expecting([videos[0], *lost * [tmp_path / "gone.mp4"], *videos[1:]]):
        assert [len(list(tool.read_embedded(video))) for video in videos] == [5, 3, 8]
    assert len(starts) == 1 + lost
