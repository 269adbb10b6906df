"""Names, numbers and plates along a track."""

from copy import replace

import numpy as np
import pytest

from tsdetect.reports.drawing import label
from tsdetect.results import NO_SIGN, Detection, Guess
from tsdetect.stages.naming.plates import tied
from tsdetect.survey.countries import localised
from tsdetect.tracking.signs import Sign, Vote, decided, still_signs
from tsdetect.tracking.tracker import Tracker

BLANK = np.zeros((720, 1280, 3), np.uint8)
LIMIT, HEIGHT = "regulatory--maximum-speed-limit", "regulatory--height-limit"
FRAMES = 90


def approaching(frame, plate=False):
    """A sign that grows from 16 to 64 px, or the plate under it."""
    size = 64 / (4 - 3 * frame / FRAMES)
    left, top = 640 + 6 * size, 360 - 3 * size
    if plate:
        return Detection((left, top + 1.1 * size, left + size, top + 1.6 * size), 0.9, "plate")
    return Detection((left, top, left + size, top + size), 0.9, "prohibitory")


def drive(answer, shown=lambda frame: [approaching(frame)]):
    """The steps, the signs, and the sizes that were named. `answer` takes a size."""
    tracker, sizes = Tracker(), []

    def name(image, signs):
        sizes.extend(sign.box[2] - sign.box[0] for sign in signs)
        return [
            sign if sign.family == "plate" else replace(sign, **answer(sign.box[2] - sign.box[0]))
            for sign in signs
        ]

    steps = [tracker.update(BLANK, i / 30, shown(i), name=name) for i in range(FRAMES)]
    return steps, tracker.finish(), sizes


def height(size):
    return {"name": HEIGHT, "value": 3.5 if size > 30 else None, "unit": "m" if size > 30 else None}


def test_a_few_views_name_every_frame():
    steps, [sign], sizes = drive(height)
    assert len(sizes) < FRAMES / 5 and max(sizes) > 50
    assert {step.detections[0].name for step in steps} == {HEIGHT}
    assert (sign.name, sign.value, sign.unit, sign.in_force) == (HEIGHT, 3.5, "m", True)
    assert label(steps[-1].detections[0]) == "height limit 3.5 m (90%)"


def test_a_sign_at_rest_is_seldom_looked_at_again():
    assert len(drive(height, lambda frame: [approaching(50)])[2]) <= 6


def test_one_wrong_view_is_checked_at_once():
    answers = iter([f"{LIMIT}-80"])
    steps, [sign], _ = drive(lambda size: {"name": next(answers, f"{LIMIT}-30")})
    assert (sign.name, sign.value) == (f"{LIMIT}-30", 30)
    assert f"{LIMIT}-80" not in {step.detections[0].name for step in steps[1:]}


def test_tape_that_shows_only_from_near_counts():
    steps, [sign], _ = drive(lambda size: {"name": f"{LIMIT}-30", "in_force": size < 36})
    assert not sign.in_force and "TAPED OVER" in label(steps[-1].detections[0])


def test_what_was_taught_as_no_sign_is_not_reported():
    steps, signs, _ = drive(lambda size: {"family": NO_SIGN})
    assert signs == [] and not any(s.detections or s.steady or s.confirmed for s in steps)


def test_a_plate_stays_with_its_sign_after_a_glimpse():
    def shown(frame):
        return [approaching(frame), *[approaching(frame, plate=True)] * (70 <= frame < 74)]

    steps, [sign, plate], _ = drive(height, shown)
    assert (sign.above, plate.above) == (None, sign.track)
    assert [under.track for under in steps[-1].detections[0].plates] == [plate.track]


def test_plates_of_a_still_belong_to_the_sign_over_them():
    boxes = [(0, 66, 40, 86), (0, 0, 40, 40), (2, 43, 38, 63), (90, 43, 130, 63), (0, 200, 40, 220)]
    found = [Detection(b, 0.9, "danger" if i == 1 else "plate") for i, b in enumerate(boxes)]
    signs = tied(found)
    assert [sign.above for sign in still_signs(BLANK, "a.jpg", signs)] == [1, None, 1, None, None]
    assert [plate.box for plate in signs[1].plates] == [boxes[2], boxes[0]]


@pytest.mark.parametrize(("other", "value"), [(1, 3.5), (5, None)])
def test_a_number_needs_agreement(other, value):
    votes = [Vote("f", HEIGHT, 9, 9, 3.5, "m"), Vote("f", HEIGHT, other, other, 3.8, "m")]
    sign = decided(Sign(family="f", name=None, score=1, picture=b"", votes=votes))
    assert (sign.name, sign.value) == (HEIGHT, value)


def guessed(*guesses):
    best = guesses[0] if guesses[0].chance > 0.85 else Guess(None, "", 0)
    named = {"name": best.name, "value": best.value, "unit": best.unit}
    return Sign(family="other", score=1, picture=b"", guesses=list(guesses), **named)


def test_the_country_settles_a_doubt():
    sign = guessed(Guess("a", "diamond", 0.5), Guess("b", "danger", 0.47))
    assert [localised(sign, code).name for code in ("US", "IT", "MN", None)] == [
        "a",
        "b",
        None,
        None,
    ]


def test_the_country_overrules_only_a_weak_guess():
    weak, sure = (guessed(Guess(f"{LIMIT}-130", "prohibitory", p, 130)) for p in (0.9, 0.999))
    assert [localised(weak, code).value for code in ("GB", "FR")] == [None, 130]
    assert localised(sure, "GB").value == 130


def test_canada_posts_no_miles():
    sign = guessed(Guess(f"{LIMIT}-50", "regulation", 0.99, 50, "mph"))
    assert [(s.value, s.unit) for s in (localised(sign, "US"), localised(sign, "CA"))] == [
        (50, "mph"),
        (50, None),
    ]
