from collections import Counter
from dataclasses import replace

import cv2
import fakes
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.drives import simulate, tally
from samples.world import Drive, RoadSign, random_drive
from tsdetect.errors import TsdetectError
from tsdetect.results import Detection
from tsdetect.survey.merging import sign_rows
from tsdetect.survey.stored import SURVEY_FILE, Survey, load_survey, save_survey
from tsdetect.tracking.signs import Vote, elect
from tsdetect.tracking.tracker import Tracker

FIFTY = "regulatory--maximum-speed-limit-50--g1"
BLANK = np.zeros((720, 1280, 3), np.uint8)
STOP = Detection((800.0, 200.0, 840.0, 240.0), 0.9, "stop", "regulatory--stop")


def scenery(seed):
    cells = np.random.default_rng(seed).integers(0, 255, (18, 32, 3), np.uint8)
    return cv2.resize(cells, (1280, 720))


def seen(drive, time):
    return [
        Detection(box, 0.9, drive.signs[index].family)
        for index, box in drive.boxes(time).items()
        if box[2] - box[0] >= 18
    ]


def follow(drive, start=0, end=np.inf, hidden=(0, 0), image=BLANK, **survey):
    tracker = Tracker()
    times = [time for time in drive.times if start <= time < end]
    for time in times:
        found = [] if hidden[0] <= time < hidden[1] else seen(drive, time)
        tracker.update(image, time - times[0], found)
    survey.setdefault("source", f"clip-{start}.mp4")
    return Survey(signs=tracker.finish(), end=times[-1] - times[0], **survey)


def one_pole(**settings):
    signs = [RoadSign(FIFTY, 50, 3, height) for height in (2.3, 3.1)]
    return Drive(signs, **{"seconds": 4, "speed": 14} | settings)


@pytest.mark.parametrize("rate", [5, 10, 30, 60])
def test_twins_on_one_pole_keep_their_tracks_through_an_occlusion(rate):
    drive, tracker, pairs, announced = one_pole(rate=rate), Tracker(), set(), []
    for time in drive.times:
        step = tracker.update(BLANK, time, [] if 2 < time < 2.6 else seen(drive, time))
        pairs |= {(level, found.track) for level, found in enumerate(step.detections)}
        announced += [sign.track for sign in step.confirmed]
    assert pairs == {(0, 1), (1, 2)}
    assert announced == [sign.track for sign in tracker.finish()] == [1, 2]


def test_a_lorry_at_a_red_light_does_not_make_a_second_sign():
    drive = one_pole(seconds=50, speed=8, rate=10, stop=(6, 45))
    assert len(follow(drive, hidden=(9, 40)).signs) == 2


def test_a_sharp_turn_does_not_break_the_track():
    tracker = Tracker()
    for frame in range(20):
        left = 1200 - 3 * frame**2
        tracker.update(BLANK, frame / 10, [replace(STOP, box=(left, 200, left + 30, 230))])
    (sign,) = tracker.finish()
    assert (sign.first_time, sign.last_time) == (0, 1.9)


def test_like_signs_in_a_row_stay_apart():
    drive = Drive([RoadSign(FIFTY, along, 3, 2.3) for along in (50, 62, 90, 150)], 11, 14)
    assert len(follow(drive).signs) == 4


def test_noisy_drives_are_listed_once():
    total = Counter()
    for drive in map(random_drive, (0, 1, 4, 5, 7)):
        total += tally(drive, *simulate(drive))[0]
    assert total["listed"] >= 0.98 * total["signs"]
    assert total["duplicates"] + total["false rows"] <= 0.02 * total["signs"]
    assert total["named wrong"] == 0


def test_a_distant_speck_that_is_lost_and_found_is_one_sign():
    drive, tracker = Drive([RoadSign(FIFTY, 90, 3, 2.3)], 10, 9, rate=10), Tracker()
    for time in drive.times:
        boxes = [] if 1 < time < 6 else drive.boxes(time).values()
        tracker.update(BLANK, time, [replace(STOP, box=box) for box in boxes])
    assert len(tracker.finish()) == 1


def test_a_flicker_is_no_sign_even_after_a_stall():
    tracker = Tracker()
    for frame in range(60):
        time = frame / 30 + (5 if frame >= 30 else 0)
        tracker.update(BLANK, time, [STOP] if frame in (3, 4, 5, 30) else [])
    assert tracker.finish() == []


@pytest.mark.parametrize(("change", "signs"), [("cut", 2), ("exposure", 1), ("wiper", 1)])
def test_only_a_cut_resets(change, signs):
    before = scenery(0)
    after = {"cut": scenery(1), "exposure": before // 2, "wiper": before.copy()}[change]
    if change == "wiper":
        after[:, :600] = 20
    tracker = Tracker()
    for frame in range(30):
        tracker.update(before if frame < 15 else after, frame / 30, [STOP])
    assert len(tracker.finish()) == signs


def test_a_lone_sign_against_the_sky_is_no_cut():
    tracker, detector = Tracker(), fakes.FakeDetector()
    for frame, image in enumerate(fakes.drive()):
        tracker.update(image, frame / 30, detector.detect(image))
    assert [sign.track for sign in tracker.finish()] == [1]


def test_drawn_boxes_are_steadier_than_detections_and_do_not_lag():
    drive = Drive([RoadSign(FIFTY, 50, 3, 2.3)], 3.2, 14, bumps=0.3)
    random, tracker, raw, drawn = np.random.default_rng(0), Tracker(), [], []
    for time in drive.times:
        for true in seen(drive, time):
            size = true.box[2] - true.box[0]
            noisy = tuple(true.box + random.normal(0, 0.04 * size, 2)[[0, 1, 0, 1]])
            for shown in tracker.update(BLANK, time, [replace(true, box=noisy)]).steady:
                raw.append(np.subtract(noisy, true.box) / size)
                drawn.append(np.subtract(shown.box, true.box) / size)
    assert np.diff(drawn, axis=0).std() < 0.8 * np.diff(raw, axis=0).std()
    assert np.abs(np.mean(drawn[-15:], axis=0)).max() < 0.04


def test_known_boxes_lead_to_the_next_frame():
    drive, tracker = one_pole(rate=10, bumps=0), Tracker()
    for time in drive.times[:30]:
        tracker.update(BLANK, time, seen(drive, time))
    expected = [found.box for found in seen(drive, drive.times[30])]
    assert np.allclose([found.box for found in tracker.known], expected, atol=6)


def test_the_picture_is_the_nearest_whole_view_and_survives_drawing():
    tracker = Tracker()
    for frame in range(20):
        image = np.full_like(BLANK, 10 * frame)
        left = 1210 + 2 * frame
        box = (left, 200, min(left + 30 + frame, 1280), 230 + frame)
        tracker.update(image, frame / 10, [replace(STOP, box=box)])
        image[:] = 255
    (sign,) = tracker.finish()
    assert sign.best_time == 1.3
    assert cv2.imdecode(np.frombuffer(sign.picture, np.uint8), 1).mean() == pytest.approx(130, 0.02)


@pytest.mark.parametrize(
    ("votes", "name"),
    [
        ({"a": 20, "b": 2, None: 20}, "a"),
        ({"a": 12, "b": 8}, None),
        ({"a": 3, None: 40}, None),
        ({"a": 1, None: 2}, None),
    ],
)
def test_a_name_needs_agreement(votes, name):
    assert elect([Vote("danger", key, n, n) for key, n in votes.items()]) == ("danger", name)


boxes = st.builds(
    lambda x, y, w, h: (x, y, x + w, y + h),
    *(st.floats(-20, 1290), st.floats(-20, 730), st.floats(0, 400), st.floats(0, 400)),
)


@given(st.lists(st.tuples(st.floats(-0.1, 2), st.lists(boxes, max_size=4)), max_size=15))
def test_any_boxes_get_one_track_each_and_are_announced_once(frames):
    tracker, time, announced = Tracker(), 0.0, []
    for gap, found in frames:
        time += gap
        step = tracker.update(BLANK, time, [replace(STOP, box=box) for box in found])
        assert [d.box for d in step.detections] == found
        assert len({d.track for d in step.detections}) == len(found)
        announced += [sign.track for sign in step.confirmed]
    assert sorted(announced) == [sign.track for sign in tracker.finish()]


def combined(tmp_path, *surveys):
    """Through the stored form, and out of order, as a resumed batch has them."""
    loaded = {}
    for number, survey in reversed(list(enumerate(surveys))):
        (folder := tmp_path / str(number)).mkdir()
        save_survey(survey, folder)
        loaded[folder] = load_survey(folder)
    return sign_rows(loaded)


@pytest.mark.parametrize("resumes", [1.0, 2.0, 2.5])
def test_clips_that_overlap_meet_or_skip_are_joined_by_their_clocks(tmp_path, resumes):
    first = follow(one_pole(), end=2, recorded=1000.0)
    second = follow(one_pole(), start=resumes, recorded=1000.0 + int(resumes))
    for sign in second.signs:
        sign.latitude = 53.0
    rows = combined(tmp_path, first, second)
    assert [(row.id, row.sign.latitude) for row in rows] == [(1, 53.0), (2, 53.0)]
    assert (rows[0].source, rows[0].also_in) == (second.source, [first.source])


def test_clips_without_clocks_are_joined_by_their_pictures(tmp_path):
    drive = one_pole(seconds=26, speed=8, rate=10, stop=(6, 20))
    spans = (0, 8), (8, 16), (16, 26)
    clips = [follow(drive, start, end, image=scenery(0)) for start, end in spans]
    assert [len(row.also_in) for row in combined(tmp_path, *clips)] == [2, 2]


@pytest.mark.parametrize(
    ("clocks", "scene"), [((None, None), 1), ((1e3, 9e4), 0), ((1e3, 1060.0), 1)]
)
def test_other_drives_are_not_joined(tmp_path, clocks, scene):
    first = follow(one_pole(), end=2, image=scenery(0), recorded=clocks[0])
    second = follow(one_pole(), start=2, image=scenery(scene), recorded=clocks[1])
    assert len(combined(tmp_path, first, second)) == 4


def test_the_next_sign_is_not_joined_to_one_just_passed(tmp_path):
    drive = Drive([RoadSign(FIFTY, along, 3, 2.3) for along in (50, 105)], 8, 14)
    clips = follow(drive, end=4, recorded=1000.0), follow(drive, start=4, recorded=1004.0)
    assert len(combined(tmp_path, *clips)) == 2


@pytest.mark.parametrize(
    ("stored", "cause"),
    [(b"\x85", "cannot be read"), (msgspec.msgpack.encode({"version": 99}), "newer")],
)
def test_an_unusable_survey_is_named(tmp_path, stored, cause):
    (tmp_path / SURVEY_FILE).write_bytes(stored)
    with pytest.raises(TsdetectError, match=cause):
        load_survey(tmp_path)
