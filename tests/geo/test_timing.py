import re

import av
import cv2
import numpy as np
import pytest

from tests.geo.drives import (
    START,
    clip,
    flow_of,
    gpx,
    located,
    nmea_text,
    northward,
    second_of,
    steps_of,
    town,
)
from tsdetect.geo.egomotion import stops_and_turns
from tsdetect.geo.timing import can_learn
from tsdetect.video.lapse import TimeLapse

pytestmark = pytest.mark.usefixtures("no_fixes_inside")
ZERO = START.timestamp()
TOWN = town(1, 6 * 3600)
NOON = 3 * 3600  # where in TOWN second 0 is


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Eight hours due north, which the picture cannot tell apart."""
    return gpx(tmp_path_factory.mktemp("day") / "day.gpx", range(-14400, 14400, 5))


@pytest.fixture(scope="module")
def day_in_town(tmp_path_factory):
    path = tmp_path_factory.mktemp("day") / "day.gpx"
    return gpx(path, range(-NOON, NOON), lambda second: TOWN[10 * (NOON + second)])


def offsets_in(note):
    return [int(offset) for offset in re.findall(r"--gpx-offset (-?\d+)", note)]


@pytest.mark.parametrize("seconds", [range(11), range(-5, 20), range(-600, 5000, 2), range(2, 9)])
def test_a_right_clock_with_a_track_of_the_drive_needs_no_option(tmp_path, seconds):
    survey, notes = located(clip(tmp_path / "a.mp4"), gpx(tmp_path / "t.gpx", seconds))
    assert (second_of(survey), notes) == (4.5, [])
    assert (survey.timing.start, survey.timing.witness) == (ZERO, "header")


@pytest.mark.parametrize("hours", [0, 2, -3, 1])
def test_a_long_featureless_track_leaves_the_zone_open(tmp_path, day, hours):
    video = clip(tmp_path / "a.mp4", 3600 * hours)
    straight = steps_of(1.5 * np.arange(200) + 0j, 0, 10)
    survey, (note,) = located(video, day, egomotion=straight)
    assert (second_of(survey), survey.timing.witness) == (None, "none")
    assert 0 in offsets_in(note) and (hours < 0 or -7200 in offsets_in(note))
    assert second_of(located(video, day, -3600 * hours)[0]) == 4.5


@pytest.mark.parametrize("header", [0, 7200, 3600, -20, 7200 + 95, 90, -8e8, None])
def test_stops_and_turns_find_the_clip_on_a_long_track(tmp_path, day_in_town, header):
    video = clip(tmp_path / "a.mp4", header, 90)
    survey, notes = located(video, day_in_town, egomotion=steps_of(TOWN, NOON, 90))
    assert notes == []
    assert survey.timing.start == pytest.approx(ZERO, abs=0.6 if header else 1.0)


@pytest.mark.parametrize("seed", range(2, 6))
def test_a_clip_of_another_drive_is_not_placed(tmp_path, day_in_town, seed):
    video = clip(tmp_path / "a.mp4", 0, 180)
    survey, (note,) = located(video, day_in_town, egomotion=steps_of(town(seed, 200), 0, 180))
    assert survey.timing.start is None and "--gpx-offset" in note


@pytest.mark.parametrize("header", [0, 7200])
def test_a_moving_picture_rules_out_the_hours_when_the_car_was_parked(tmp_path, header):
    track = gpx(
        tmp_path / "t.gpx", range(-14400, 14400, 5), lambda t: northward(min(max(t, -100), 100))
    )
    straight = steps_of(1.5 * np.arange(200) + 0j, 0, 10)
    assert second_of(located(clip(tmp_path / "a.mp4", header), track, egomotion=straight)[0]) == 4.5


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (7200, range(-99, 99)),
        (-18000, range(11)),
        (172800, range(11)),
        (10, range(11)),
        (-6, range(11)),
    ],
)
def test_a_wrong_clock_gives_no_position_but_the_offset_that_mends_it(tmp_path, header, seconds):
    video, track = clip(tmp_path / "a.mp4", header), gpx(tmp_path / "t.gpx", seconds)
    survey, (note,) = located(video, track)
    assert second_of(survey) is None and offsets_in(note)[-1] == -header
    assert second_of(located(video, track, -header)[0]) == 4.5


@pytest.mark.parametrize("header", [7200, -20, 10, None])
def test_a_track_of_the_clips_name_and_length_outranks_its_clock(tmp_path, header):
    gpx(tmp_path / "a.gpx")
    assert second_of(located(clip(tmp_path / "a.mp4", header))[0]) == 4.5


def test_without_a_clock_the_offset_counts_from_the_tracks_start(tmp_path):
    video, track = clip(tmp_path / "a.mp4", None), gpx(tmp_path / "t.gpx", range(-60, 60))
    assert "--gpx-offset" in located(video, track)[1][0]
    assert second_of(located(video, track, 60)[0]) == 4.5
    assert second_of(located(video, gpx(track))[0]) == 4.5


def test_a_time_in_the_name_is_local(tmp_path):
    video = clip(tmp_path / "2026_0614_113000_F.mp4", None)
    assert second_of(located(video, gpx(tmp_path / "t.gpx", range(-60, 60)))[0]) == 4.5


@pytest.mark.parametrize("offset", [0, -60])
def test_the_name_shows_that_the_header_marks_the_end(tmp_path, day, offset):
    survey, _ = located(clip(tmp_path / "20260614_093000_NF.mp4", 60, 60), day, offset)
    assert second_of(survey) == 4.5


@pytest.mark.parametrize(
    ("name", "header", "tags"),
    [
        ("VID_20260614_113000.mp4", 0, {}),
        ("VID_20260614_113000.mp4", 10, {}),
        ("a.mp4", 10, {"com.android.version": "16"}),
        ("a.mov", 500, {"com.apple.quicktime.creationdate": "2026-06-14T11:30:00+0200"}),
    ],
)
def test_a_camera_that_knows_its_zone_is_believed(tmp_path, day, name, header, tags):
    assert second_of(located(clip(tmp_path / name, header, tags=tags), day)[0]) == 4.5


@pytest.mark.parametrize("names", ["GX010007 GX020007 GX030007", "GOPR0007 GP010007 GP020007"])
def test_chapters_follow_on(tmp_path, names):
    videos = [clip(tmp_path / f"{name}.MP4") for name in names.split()]
    track = gpx(tmp_path / "t.gpx", range(31))
    assert [second_of(located(video, track)[0]) for video in videos] == [4.5, 14.5, 24.5]
    videos[0].unlink()
    survey, (note,) = located(videos[2], track)
    assert second_of(survey) is None and "chapter" in note


@pytest.mark.parametrize(("scene", "second"), [(0, 14.5), (1, 4.5)])
def test_numbered_files_of_one_time_are_chapters_if_the_picture_goes_on(tmp_path, scene, second):
    noise = np.random.default_rng(0).integers(0, 255, (2, 16, 24, 3), "u1")
    scenes = [cv2.resize(one, (192, 128)) for one in noise]
    clip(tmp_path / "part9.mp4", pictures=[scenes[0]] * 10)
    video = clip(tmp_path / "part10.mp4", pictures=[scenes[scene]] * 10)
    assert second_of(located(video, gpx(tmp_path / "t.gpx", range(21)))[0]) == second


def test_a_neighbour_with_fixes_corrects_the_cameras_clock(tmp_path, day):
    (tmp_path / "0002.nmea").write_text(nmea_text(range(60, 70)))
    first, second = clip(tmp_path / "0001.mp4", 7180), clip(tmp_path / "0002.mp4", 7240)
    stranger = clip(tmp_path / "phone.mp4", 7180)
    verdicts = {video: located(video, day)[0].timing for video in (first, second, stranger)}
    assert [can_learn(*pair, verdicts) for pair in verdicts.items()] == [True, False, False]
    survey, notes = located(first, day, others=verdicts)
    assert (second_of(survey), survey.timing.witness, notes) == (4.5, "neighbour", [])
    assert not can_learn(first, survey.timing, verdicts)


def test_a_rough_rate_is_made_exact_by_a_track_of_the_clip_or_is_asked_for(tmp_path):
    video, rough = clip(tmp_path / "a.mp4"), TimeLapse(9, "picture")
    assert second_of(located(video, gpx(tmp_path / "t.gpx", range(151)), lapse=rough)[0]) == 67.5
    track = gpx(tmp_path / "long.gpx", range(-100, 900))
    survey, (note,) = located(video, track, lapse=rough)
    assert second_of(survey) is None and "--time-lapse" in note
    assert second_of(located(video, track, lapse=TimeLapse(15, "option"))[0]) == 67.5


def test_a_neighbours_turns_correct_a_clock_that_is_a_little_slow(tmp_path, day_in_town):
    turning, dark = clip(tmp_path / "1.mp4", 7180, 90), clip(tmp_path / "2.mp4", 7270)
    verdicts = {
        turning: located(turning, day_in_town, egomotion=steps_of(TOWN, NOON, 90))[0].timing
    }
    assert located(dark, day_in_town)[0].timing.start is None
    timing = located(dark, day_in_town, others=verdicts)[0].timing
    assert timing.start == pytest.approx(ZERO + 90, abs=0.6)


def test_a_neighbour_shows_that_the_camera_stamps_each_clips_end(tmp_path, day):
    (tmp_path / "1.nmea").write_text(nmea_text(range(-60, 0)))
    long, short = clip(tmp_path / "1.mp4", 0, 60), clip(tmp_path / "2.mp4", 10)
    verdicts = {long: located(long, day)[0].timing}
    assert second_of(located(short, day, others=verdicts)[0]) == 4.5


def test_a_noisy_track_in_a_traffic_jam_does_not_overrule_a_right_clock(tmp_path):
    noise = np.random.default_rng(0).normal(0, 1, (400, 2)) @ [1, 1j]
    track = gpx(tmp_path / "t.gpx", range(-100, 300), lambda t: 2 * t + noise[t])
    steps = steps_of(0.2 * np.arange(2000) + 0j, 0, 180)
    timing = located(clip(tmp_path / "a.mp4", 0, 180), track, egomotion=steps)[0].timing
    assert timing.start == ZERO


def test_a_mirrored_picture_does_not_overrule_a_right_clock(tmp_path, day_in_town):
    steps = [(a, b, -turn, flow) for a, b, turn, flow in steps_of(TOWN, NOON, 180)]
    assert (
        located(clip(tmp_path / "a.mp4", 0, 180), day_in_town, egomotion=steps)[0].timing.start
        == ZERO
    )


def test_a_cameras_log_that_outlasts_a_plain_clip_asks_for_the_rate(tmp_path):
    (tmp_path / "a.nmea").write_text(nmea_text(range(60)))
    video = clip(tmp_path / "a.mp4")
    assert "--time-lapse" in located(video)[1][0]
    for rate in (1, 6):
        survey, _ = located(video, lapse=TimeLapse(rate, "option"))
        assert second_of(survey) == 4.5 * rate


@pytest.mark.parametrize("pixels", [0, 3, -12])
def test_the_meter_reads_a_turn_despite_forward_travel(pixels):
    world = cv2.resize(np.random.default_rng(0).integers(0, 255, (40, 80, 3), "u1"), (1280, 640))
    frames = []
    for frame in range(11):
        zoom = 1.01**frame
        view = np.array(
            [[zoom, 0, 320 - zoom * (640 + pixels * frame)], [0, zoom, 180 - zoom * 320]]
        )
        frames.append((cv2.warpAffine(world, view, (640, 360)), frame / 10))
    began, ended, turn, _ = np.array(stops_and_turns(flow_of(frames))).T
    assert turn.sum() / (ended - began).sum() == pytest.approx(10.5 * pixels / 640, abs=0.008)


def test_a_real_turn_settles_the_clock(tmp_path, shared_data):
    folder = shared_data / "positions" / "kitti" / "00"
    with av.open(str(folder / "first-200-frames.mp4")) as file:
        flow = flow_of((one.to_ndarray(format="bgr24"), one.time) for one in file.decode(video=0))
    truth = 1317639335  # 2011-10-03T10:55:35Z
    for error in (0, 7200):
        video = clip(tmp_path / "a.mp4", truth + error - ZERO, 20)
        survey, _ = located(video, folder / "track.gpx", egomotion=stops_and_turns(flow))
        assert survey.timing.start == truth
