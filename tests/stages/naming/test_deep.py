from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.results import NO_SIGN, Detection
from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.stages.naming import reading
from tsdetect.stages.naming.deep import Correction, DeepNamer, Scoring
from tsdetect.stages.naming.namer import unit_rows
from tsdetect.stages.naming.reading import LENGTH, SLOTS, SPEED, STARTS, Number
from tsdetect.stages.windows import Window

LIMIT, HEIGHT = "regulatory--maximum-speed-limit", "regulatory--height-limit"
AXES = np.eye(6, dtype=np.float32)
TOY = DeepNamer(
    IntegerNetwork(()),
    Window(8, 0),
    AXES[:5].astype(np.float16),
    (f"{LIMIT}-N", HEIGHT, "", "ring", "disc"),
    (*4 * ["prohibitory"], "mandatory"),
    np.zeros(5, np.float32),
    Scoring(sharpness=30, unknown=0.6, other_family=4, confidence=0.85, taped=1),
    {"ring": b"picture"},
)


def showing(*numbers):
    """The slots of a network that is torn between these numbers."""
    logits = np.zeros((len(numbers), sum(SLOTS)))
    for row, number in zip(logits, numbers, strict=True):
        row[STARTS + number.slots()] = 20
    return reading.chances(logits).mean(axis=0)


def said(direction, *numbers, family="prohibitory", tape=-5.0, namer=TOY):
    sign = Detection((0, 0, 9, 9), 1.0, family)
    slots = showing(*numbers or [Number("1")])
    return namer.decide([sign], unit_rows(direction)[None], [slots], [tape])[0]


@given(st.integers(1, 99), st.sampled_from(["", ".5", ".05", ".75", ".20"]))
def test_any_number_is_read_back(whole, fraction):
    number = Number(f"{whole}{fraction}", "m")
    assert reading.read(showing(number), LENGTH) == (number, pytest.approx(1))


def test_chances_are_a_softmax_in_each_slot():
    logits = np.random.default_rng(0).normal(0, 9, sum(SLOTS))
    plain = [np.exp(part) / np.exp(part).sum() for part in np.split(logits, STARTS[1:])]
    assert reading.chances(logits) == pytest.approx(np.concatenate(plain))


def test_inches_are_twelfths():
    assert (Number("12.6", "ft").value, Number("13.10", "ft").value) == (12.5, 13.83)


def test_a_speed_is_spelt_into_its_name():
    sign = said(AXES[0], Number("65", "mph"))
    assert (sign.name, sign.value, sign.unit) == (f"{LIMIT}-65", 65, "mph")
    assert reading.number_in(sign.name) == 65
    assert reading.number_in("warning--loop-270") is None


def test_a_doubtful_unit_is_not_claimed():
    sign = said(AXES[0], Number("50", "mph"), Number("50", "km/h"))
    assert (sign.value, sign.unit) == (50, None)


@pytest.mark.parametrize(
    "numbers", [[Number("4.75", "m")], [Number("35", "t")], [Number("30"), Number("80")]]
)
def test_a_speed_that_is_not_clearly_one_gets_no_name(numbers):
    assert said(AXES[0], *numbers).name is None


def test_a_height_keeps_its_name_without_its_number():
    clear = said(AXES[1], Number("4.75", "m"))
    torn = said(AXES[1], Number("4.75", "m"), Number("4.25", "m"))
    assert (clear.name, clear.value, clear.unit) == (HEIGHT, 4.75, "m")
    assert (torn.name, torn.value, torn.unit) == (HEIGHT, None, None)


def test_a_name_must_be_close_and_unrivalled():
    assert said(AXES[3]).name == "ring"
    for doubtful in AXES[2], AXES[5], AXES[1] + AXES[3]:
        assert said(doubtful).name is None


def test_the_family_breaks_a_tie_but_yields_to_a_clear_look():
    both = AXES[3] + AXES[4]
    assert (said(both).name, said(both, family="mandatory").name) == ("ring", "disc")
    assert said(AXES[4]).name == "disc"
    assert said(AXES[4], family="taught later").name is None


def test_tape_puts_a_sign_out_of_force():
    assert (said(AXES[3]).in_force, said(AXES[3], tape=4.0).in_force) == (True, False)


def test_the_latest_correction_changes_the_family_of_its_look_alone():
    corrections = Correction(AXES[5], 0.9, "stop"), Correction(AXES[5], 0.9, NO_SIGN)
    namer = replace(TOY, corrections=corrections)
    families = [said(AXES[row], namer=namer).family for row in (5, 3)]
    assert families == [NO_SIGN, "prohibitory"]


def test_names_are_listed_with_their_speeds_and_pictures():
    names = TOY.names_by_family()
    assert names["mandatory"] == ["disc"]
    assert {f"{LIMIT}-5", f"{LIMIT}-130", HEIGHT, "ring"} < set(names["prohibitory"])
    assert (TOY.picture("ring"), TOY.picture("disc")) == (b"picture", None)
    assert reading.MEASURES[reading.kind_of(f"{LIMIT}-5")] == SPEED
