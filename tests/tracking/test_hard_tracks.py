"""Stacks of thin signs, look-alike families, following, and frames far apart."""

from collections import Counter
from dataclasses import replace

import fakes
import numpy as np
import pytest

from samples.world import Drive, RoadSign
from tsdetect.loop.frames import process
from tsdetect.results import Detection, Scan
from tsdetect.tracking.signs import cut_out
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.frame import Frame

FRAME = 1280, 720
BLANK = np.zeros((720, 1280, 3), np.uint8)
FIFTY = "regulatory--maximum-speed-limit-50--g1"


@pytest.mark.parametrize("rate", [15, 30])
def test_thirty_stacked_look_alikes_keep_one_track_each(rate):
    """Six poles of five street names of 5:1, which nearly touch, are missed and are misread."""
    places = [(38 + 2 * pole, side) for pole, side in enumerate((-7, -4.5, -2.2, 2.2, 4.5, 7))]
    boards = [RoadSign(FIFTY, *at, 2.3 + 0.28 * row, 1.25) for at in places for row in range(5)]
    drive, tracker = Drive(boards, 2.4, 10, rate, bend=0), Tracker()
    random, pairs = np.random.default_rng(0), Counter()
    for time in drive.times:
        seen = {}
        for index, (left, top, right, bottom) in drive.boxes(time).items():
            inset = 0.4 * (bottom - top)
            box = np.array([left, top + inset, right, bottom - inset])
            box += random.normal(0, 0.01, 4) * (right - left) * [3, 1, 3, 1]
            family = random.choice(["street-name", "direction", "plate"], p=[0.6, 0.3, 0.1])
            if random.random() < 0.9:
                seen[index] = Detection(tuple(box), 0.9, str(family))
        step = tracker.update(BLANK, time, list(seen.values()))
        pairs.update(zip(seen, (one.track for one in step.detections), strict=True))
    signs = tracker.finish()
    usual = dict(pairs.most_common(30))
    assert sorted(index for index, _ in usual) == list(range(30))
    assert sorted(track for _, track in usual) == [sign.track for sign in signs]
    assert sum(usual.values()) >= (0.97 if rate == 30 else 0.9) * pairs.total()
    assert sum(sign.family == "street-name" for sign in signs) >= 25


def test_a_hidden_sign_does_not_take_the_plate_below_it():
    sign = Detection((800, 200, 840, 240), 0.9, "prohibitory")
    plate, tracker = Detection((802, 241, 838, 257), 0.9, "plate"), Tracker()
    for frame in range(45):
        tracker.update(BLANK, frame / 30, [[sign], [plate], [sign, plate]][frame // 15])
    assert [[vote.count for vote in one.votes] for one in tracker.finish()] == [[30], [30]]


def test_a_sign_hidden_just_as_the_car_stops_is_still_one_sign():
    near = Detection((200, 200, 260, 260), 0.9, "stop")
    far, tracker = Detection((730, 355, 748, 373), 0.9, "danger"), Tracker()
    for frame in range(100):
        tracker.update(BLANK, frame / 10, [near] if 5 < frame < 80 else [near, far])
    assert len(tracker.finish()) == 2


@pytest.mark.parametrize(
    ("score", "name", "frames", "rows"),
    [
        (0.95, None, 12, 1),
        (0.85, None, 12, 0),
        (0.85, None, 45, 1),
        (0.7, None, 300, 0),
        (0.6, "x", 12, 1),
    ],
)
def test_a_weak_find_needs_a_name_or_more_time(score, name, frames, rows):
    tracker, found = Tracker(), Detection((800, 200, 840, 240), score, "regulation", name)
    for frame in range(frames):
        tracker.update(BLANK, frame / 30, [found], sure=0.9)
    assert len(tracker.finish()) == rows


def test_a_distant_stack_is_not_listed_beside_its_signs():
    stack = Detection((800, 200, 822, 244), 0.87, "danger")
    upper = Detection((801, 200, 822, 219), 0.99, "danger", "warning--children")
    lower = Detection((801, 224, 822, 244), 0.99, "prohibitory", "regulatory--no-overtaking")
    tracker = Tracker()
    for frame in range(20):
        tracker.update(BLANK, frame / 5, [stack] if frame < 6 else [upper, lower], sure=0.9)
    assert sorted(sign.name for sign in tracker.finish()) == [lower.name, upper.name]


def test_the_picture_of_a_thin_sign_leaves_its_neighbours_out():
    assert cut_out(BLANK, (100, 100, 200, 120)).shape[:2] == (29, 109)


class Follower(fakes.FakeDetector):
    """Its scan finds a sign on some frames, and following finds whatever it is asked for."""

    def __init__(self, frames):
        super().__init__()
        self.frames = frames

    def scan(self, image, turn=None, named=True):
        return super().scan(image) if (turn.number if turn else 0) in self.frames else Scan()

    def follow(self, image, scan, known, named=True):
        scan.detections = scan.detections or [replace(sign, track=None) for sign in known]


@pytest.mark.parametrize(
    ("scanned", "signs"), [([0], 0), ([3, 4], 0), ([0, 50, 100], 0), ([0, 12, 24], 1)]
)
def test_following_alone_confirms_nothing(scanned, signs):
    tracker, image = Tracker(), fakes.scene(fakes.sign_box(0))
    frames = (Frame(image, index, index / 30) for index in range(150))
    results = list(process(frames, Follower(scanned), tracker))
    assert len(tracker.finish()) == len(results[-1].detections) == signs


@pytest.mark.parametrize("speed", [9, 14])
@pytest.mark.parametrize(
    ("factor", "assumed"), [(2, 1), (4, 1), (6, 1), (10, 6), (15, 15), (15, 28), (30, 20), (60, 40)]
)
def test_time_lapse_lists_each_sign_once_though_its_factor_is_rough(speed, factor, assumed):
    drawings = [FIFTY, "regulatory--stop--g1", "warning--children--g1"] * 3
    signs = [RoadSign(drawing, 30 + 35 * i, 3, 2.3) for i, drawing in enumerate(drawings)]
    drive, tracker = Drive(signs, 320 / speed, speed, 30 / factor), Tracker(assumed)
    for time in drive.times:
        found = [
            Detection(box, 0.9, signs[index].family, signs[index].name)
            for index, box in drive.boxes(time).items()
            if box[2] - box[0] >= 18
        ]
        tracker.update(BLANK, time / factor, found)
    listed = tracker.finish()
    assert [sign.name for sign in listed] == [sign.name for sign in signs]
    assert listed[-1].last_time <= drive.seconds / factor


@pytest.mark.parametrize("poor", [6, 20])
def test_one_box_around_a_stack_does_not_list_its_sign_twice(poor):
    tracker = Tracker()
    for frame in range(40):
        box = (726.0, 364.0, 742.0, 398.0 if frame == poor else 379.0)
        tracker.update(BLANK, frame / 30, [Detection(box, 0.99, "danger")])
    assert [sign.first_time for sign in tracker.finish()] == [0]
