"""Made-up drives without pixels, from boxes and corners to the map."""

import copy
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.mounted import Camera, MountedDrive
from samples.simulation import observed
from samples.world import START, RoadSign
from tsdetect.geo.clip import Placement
from tsdetect.geo.route import Fix, Position, Route
from tsdetect.placing import drives
from tsdetect.placing.sites import radius
from tsdetect.survey.footage import SIGHTING
from tsdetect.survey.positions import place_signs
from tsdetect.survey.stored import load_survey, save_survey
from tsdetect.tracking.signs import Sign
from tsdetect.video.lapse import TimeLapse

STOP = "regulatory--stop--g1"
SIGNS = [
    RoadSign(STOP, 40, 3.0, 2.4),
    RoadSign(STOP, 60, -6.5, 2.4, 0.6),
    RoadSign(STOP, 75, 3.5, 2.4, 0.9, skew=45),
    RoadSign(STOP, 95, -1.0, 6.0, 1.0),
    RoadSign(STOP, 115, 4.0, 2.2),
]
DRIVE = MountedDrive(SIGNS, 10, 12, rate=10, seed=1, bend=14, camera=Camera(80, False, 7, -4, 2))
DRIVES = {
    "skewed": DRIVE,
    "narrow": replace(DRIVE, camera=Camera(60), rate=30),
    "fisheye": replace(DRIVE, camera=Camera(140, True, -6, 3, -2)),
    "mirrored": replace(DRIVE, camera=replace(DRIVE.camera, mirrored=True)),
    "rear": replace(DRIVE, rear=True),
    "mirrored rear": replace(DRIVE, rear=True, camera=replace(DRIVE.camera, mirrored=True)),
    "straight mirrored rear": replace(DRIVE, rear=True, bend=0, camera=Camera(mirrored=True)),
    "red light": replace(DRIVE, seconds=24, stop=(6, 16)),
}


@cache
def seen(name):
    return observed(DRIVES[name])


def placed(survey, fixes, early=0.0):
    survey = copy.deepcopy(survey)
    start = START.timestamp() - early
    return survey, place_signs(survey, Placement(Route(fixes), start, "log", TimeLapse()))


def errors(drive, survey):
    truths = (Position(*drive.sign_position(sign.track - 1), None) for sign in survey.signs)
    found = (Position(sign.latitude, sign.longitude, None) for sign in survey.signs)
    return np.array([a.metres_to(b) for a, b in zip(truths, found, strict=True)])


@pytest.mark.parametrize("name", [name for name in DRIVES if "straight" not in name])
def test_signs_are_put_where_they_stand(name):
    drive = DRIVES[name]
    survey, notes = placed(seen(name), drive.fixes())
    assert (len(survey.signs), notes, survey.looks_back) == (5, [], drive.rear)
    assert np.median(errors(drive, survey)) < 0.6 and errors(drive, survey).max() < 1.5
    assert [sign.side for sign in survey.signs] == [drive.sign_side(i) for i in range(5)]
    for index, sign in enumerate(survey.signs):
        assert abs(math.remainder(sign.facing - drive.sign_facing(index), 360)) < 20
        assert sign.accuracy_m < 2 and sign.seen == START.timestamp() + sign.last_time
        camera = Position(sign.camera_latitude, sign.camera_longitude, None)
        assert camera.metres_to(Position(*drive.position(sign.last_time), None)) < 0.6


def test_a_straight_road_leaves_the_mirror_in_doubt_and_accuracy_says_so():
    drive = DRIVES["straight mirrored rear"]
    survey, _ = placed(seen("straight mirrored rear"), drive.fixes())
    assert (errors(drive, survey) <= [sign.accuracy_m for sign in survey.signs]).all()


@pytest.mark.parametrize("memory", [0, 30])
def test_accuracy_follows_the_receivers_noise(memory):
    surveys = [placed(seen("skewed"), DRIVE.fixes(3, seed, memory))[0] for seed in range(8)]
    claimed = np.array([[sign.accuracy_m for sign in survey.signs] for survey in surveys])
    assert 2 < np.median(claimed) < 9
    assert np.mean([errors(DRIVE, survey) for survey in surveys] <= claimed) > 0.7


def test_a_stop_shows_that_the_fixes_are_late():
    drive = DRIVES["red light"]
    survey, _ = placed(seen("red light"), drive.fixes(), early=0.7)
    assert errors(drive, survey).max() < 2.5  # 0.7 s is 8 m.


def test_one_box_falls_back_on_the_usual_size():
    survey = copy.deepcopy(seen("skewed"))
    boxes = np.frombuffer(survey.footage.sightings, SIGHTING)
    kept = (boxes["sign"] != 1) | (boxes["time"] == survey.signs[0].first_time)
    survey.footage.sightings = bytearray(boxes[kept].tobytes())
    whole, short = (placed(one, DRIVE.fixes())[0] for one in (seen("skewed"), survey))
    assert errors(DRIVE, short)[0] < short.signs[0].accuracy_m > 4 * whole.signs[0].accuracy_m


def test_a_picture_that_cannot_be_followed_leaves_the_track_to_give_the_heading():
    survey = copy.deepcopy(seen("rear"))
    survey.footage.flow = bytearray()
    survey, _ = placed(survey, DRIVES["rear"].fixes())
    assert survey.looks_back and np.median(errors(DRIVES["rear"], survey)) < 2


def test_a_gap_in_the_track_leaves_its_signs_unplaced():
    survey, (note,) = placed(seen("skewed"), DRIVE.fixes()[:7])
    assert [sign.latitude is None for sign in survey.signs] == [False] * 3 + [True] * 2
    assert note.startswith("2 of 5 signs have no position")


def test_a_parked_car_knows_only_that_the_signs_are_near():
    here = DRIVE.fixes()[0]
    survey, _ = placed(seen("skewed"), [here._replace(utc=here.utc + t) for t in range(11)])
    assert {(sign.latitude, sign.facing, sign.side) for sign in survey.signs} == {
        (here.latitude, None, None)
    }
    assert min(sign.accuracy_m for sign in survey.signs) > 10


def test_a_long_recording_is_placed_in_sections(monkeypatch):
    monkeypatch.setattr(drives, "SECTION", 4.0)
    assert errors(DRIVE, placed(seen("skewed"), DRIVE.fixes())[0]).max() < 2


def test_a_stored_survey_is_placed_as_a_fresh_one(tmp_path):
    save_survey(placed(seen("skewed"), DRIVE.fixes(3))[0], tmp_path)
    again, fresh = (
        placed(one, DRIVE.fixes())[0] for one in (load_survey(tmp_path), seen("skewed"))
    )
    assert again.signs == fresh.signs


def with_sticker(drive, survey, speed, gap):
    """Adds a disc of 20 cm, low on a vehicle that starts `gap` metres ahead."""
    survey, times = copy.deepcopy(survey), []
    for time in drive.times:
        sticker = RoadSign(STOP, gap + speed * time, 2.5, 0.9, 0.2)
        for box in replace(drive, signs=[sticker]).boxes(time).values():
            if sticker.along - drive.along(time) < 14:
                row = 9, time, np.divide(box, drive.size * 2)
                survey.footage.sightings += np.array([row], SIGHTING).tobytes()
                times.append(time)
    fields = {"family": "stop", "name": None, "score": 1, "picture": b""}
    survey.signs.append(Sign(**fields, track=9, first_time=times[0], last_time=times[-1]))
    return survey


@pytest.mark.parametrize(("speed", "gap"), [(12, 7), (10.8, 14), (0, 50), (-12, 120)])
def test_stickers_are_no_signs_whether_followed_overtaken_parked_or_met(speed, gap):
    survey, _ = placed(with_sticker(DRIVE, seen("skewed"), speed, gap), DRIVE.fixes())
    assert [sign.track for sign in survey.riders] == [9] and len(survey.signs) == 5


@pytest.mark.parametrize("lacks", ["track", "picture"])
def test_either_the_picture_or_the_track_shows_a_followed_sticker(lacks):
    survey = with_sticker(DRIVES["narrow"], seen("narrow"), 12, 6.5)
    if lacks == "track":
        place_signs(survey, None)
    else:
        survey.footage.flow = bytearray()
        survey, _ = placed(survey, DRIVE.fixes())
    assert [sign.track for sign in survey.riders] == [9]


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([0.3, 3.0, 15.0, 60.0]), st.integers(2, 11))
def test_a_track_that_has_nothing_to_do_with_the_picture_breaks_nothing(seed, pace, count):
    walk = np.random.default_rng(seed).normal(0, pace, (count, 2)).cumsum(0) / 1e5
    fixes = [Fix(START.timestamp() + t, 53 + a, 10 + b) for t, (a, b) in enumerate(walk)]
    survey, _ = placed(seen("skewed"), fixes)
    assert len(survey.signs) == 5
    for sign in (sign for sign in survey.signs if sign.latitude is not None):
        camera = Position(sign.camera_latitude, sign.camera_longitude, None)
        assert camera.metres_to(Position(sign.latitude, sign.longitude, None)) < 400
        assert 0 < sign.accuracy_m < math.inf


@given(st.floats(0, 1))
def test_the_radius_holds_nine_tenths(narrow):
    draws = np.random.default_rng(0).normal(0, np.sqrt([narrow, 1]), (20_000, 2))
    assert np.mean(np.hypot(*draws.T) < radius(narrow, 1)) == pytest.approx(0.9, abs=0.012)
