"""One row for a sign, however many passes saw it, and never one for two signs."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from samples.town import CHEVRON, KINDS, Post, Street, random_street, surveyed
from tsdetect.survey.footage import SIGHTING
from tsdetect.survey.merging import sign_rows
from tsdetect.survey.pairing import _best
from tsdetect.survey.stored import Survey

THIRTY, FIFTY = KINDS[:2]
LONE = Street([Post(60, 3, *FIFTY)])


def rows_of(*surveys):
    return sign_rows({Path(str(number)): survey for number, survey in enumerate(surveys)})


def tracks(rows):
    return sorted([part.sign.track for part in row.parts] for row in rows)


@pytest.mark.parametrize("origin", [(53.2, 9.9), (-16.8, 179.997), (78.2, 15.6)])
def test_three_noisy_passes_give_one_row_a_sign(origin):
    street = random_street(1, origin=origin)
    rows = rows_of(*(surveyed(street, day, unnamed=0.1, rear=day == 1) for day in range(3)))
    assert tracks(rows) == [[track] * 3 for track in range(1, 31)]
    assert {(row.sign.passes, len(row.also_in)) for row in rows} == {(3, 2)}
    for row in rows:
        post, latest = street.posts[row.sign.track - 1], row.parts[-1].sign
        assert street.error(row.sign, post) < 8 and row.sign.side == latest.side
        assert (row.sign.seen, row.sign.camera_latitude) == (latest.seen, latest.camera_latitude)


def test_three_passes_cut_the_error_and_accuracy_stays_honest():
    single, fused, held = [], [], []
    for seed in range(150):
        rows = rows_of(*(surveyed(LONE, day, seed=seed) for day in range(3)))
        single += [LONE.error(part.sign, LONE.posts[0]) for part in rows[0].parts]
        fused.append(LONE.error(rows[0].sign, LONE.posts[0]))
        held.append(fused[-1] <= rows[0].sign.accuracy_m)
    assert np.median(fused) < 2 / 3 * np.median(single) and 0.85 < np.mean(held) < 0.96


def test_passes_that_disagree_widen_the_accuracy():
    moved = Street([Post(66, 3, *FIFTY)])
    (row,) = rows_of(surveyed(LONE, 0, gps_noise=0), surveyed(moved, 1, gps_noise=0))
    assert row.sign.accuracy_m > 3


def test_neighbours_show_the_drift_that_would_pair_the_wrong_chevrons():
    posts = [Post(40, 3, *THIRTY), Post(60, 3, *FIFTY), Post(130, 3, *KINDS[3])]
    posts += [Post(along, 3, *CHEVRON) for along in (80, 88, 96)]
    drifted = [post._replace(along=post.along + 7) for post in posts]
    first, second = (surveyed(Street(p), n, gps_noise=0) for n, p in enumerate((posts, drifted)))
    del first.signs[3], second.signs[5]
    assert tracks(rows_of(first, second)) == [[1, 1], [2, 2], [3, 3], [4], [5, 5], [6]]


@pytest.mark.parametrize(
    "other",
    [
        Street([Post(60, -6.5, *FIFTY)]),
        Street([Post(60, 3, *THIRTY)]),
        Street([Post(100, 3, *FIFTY)]),
        Street([Post(60, 3, *FIFTY)], LONE.place(120), LONE.bearing + 180),
        Street([Post(60, 3, *FIFTY)], LONE.place(60 - 55j), LONE.bearing + 90),
    ],
    ids=["across the road", "another limit", "further on", "other traffic", "a side road"],
)
def test_other_signs_stay_apart(other):
    assert len(rows_of(surveyed(LONE, 0, gps_noise=0), surveyed(other, 1, gps_noise=0))) == 2


def test_laps_of_one_video_are_passes():
    street = random_street(2, signs=8)
    laps = [surveyed(street, day) for day in range(3)]
    signs = [
        replace(sign, track=sign.track + 8 * lap, **times)
        for lap, survey in enumerate(laps)
        for sign in survey.signs
        for times in [{key: getattr(sign, key) + 200 * lap for key in ("first_time", "last_time")}]
    ]
    rows = rows_of(replace(laps[0], signs=signs))
    assert [(row.id, row.sign.passes) for row in rows] == [(n, 3) for n in range(1, 9)]


def test_two_cameras_of_one_car_are_one_pass():
    (row,) = rows_of(surveyed(LONE, seed=1), surveyed(LONE, seed=2))
    assert row.sign.passes == 1 and row.sign.accuracy_m == row.parts[0].sign.accuracy_m


def test_photos_of_one_sign_are_one_row_and_one_pass():
    shots = [
        replace(sign, image=f"photos/{shot}.jpg", first_time=None, last_time=None, seen=1e9 + shot)
        for shot in range(4)
        for sign in surveyed(random_street(3, signs=2)).signs
    ]
    photos = Survey(source="photos", signs=shots, stills=True)
    assert [(row.id, len(row.parts), row.sign.passes) for row in rows_of(photos)] == [
        (1, 4, 1),
        (2, 4, 1),
    ]
    rows = rows_of(photos, surveyed(random_street(3, signs=2), 1))
    assert [row.sign.passes for row in rows] == [2, 2]


def test_a_plate_hangs_under_its_sign_whichever_pass_saw_it():
    street = Street([*LONE.posts, Post(60, 3, "plate", "complementary--when-wet")])
    first, second = surveyed(street, 0), surveyed(street, 1)
    del first.signs[1]
    second.signs[1].above = 1
    sign, plate = rows_of(first, second)
    assert sign.plates == [plate] and sign.sign.passes == 2


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(st.tuples(*[st.integers(0, 3)] * 2), st.floats(-2, 9), max_size=8))
def test_the_best_pairing_is_that_of_trying_them_all(gains):
    pairs, values = list(gains), np.array(list(gains.values()))

    def is_one_to_one(some):
        return all(len({pair[end] for pair in some}) == len(some) for end in (0, 1))

    subsets = (some for size in range(5) for some in itertools.combinations(pairs, size))
    best = max(sum(map(gains.get, some)) for some in subsets if is_one_to_one(some))
    chosen = _best(*np.array(pairs, int).reshape(-1, 2).T, values)
    assert is_one_to_one([pairs[index] for index in chosen])
    assert values[chosen].sum() == pytest.approx(best, abs=1e-9)


def test_a_stack_of_like_boards_keeps_its_order():
    street = Street([Post(60, 3, "direction", "information--directions")] * 3)
    surveys = [surveyed(street, day) for day in range(3)]
    for survey, pitch in zip(surveys, (0, 0.03, -0.02), strict=True):
        for sign in survey.signs:
            sign.latitude, sign.longitude = survey.signs[0].latitude, survey.signs[0].longitude
            sign.facing, top = 240.0, 0.2 + pitch + 0.05 * sign.track
            seen = np.array([(sign.track, 0, (0.7, top, 0.8, top + 0.05))], SIGHTING)
            survey.footage.sightings += seen.tobytes()
    surveys[1].signs.reverse()
    assert tracks(rows_of(*surveys)) == [[1] * 3, [2] * 3, [3] * 3]


@pytest.mark.parametrize(("further", "pause", "rows"), [(0, 1, 1), (0, -2, 3), (8, 1, 3)])
def test_a_sign_that_was_hidden_for_a_while_is_one_row(further, pause, rows):
    survey = surveyed(Street([Post(60 + further * n, 3, *FIFTY) for n in range(3)]))
    for n, sign in enumerate(survey.signs):
        sign.first_time, sign.last_time = n * (3 + pause), n * (3 + pause) + 3
    assert [row.sign.passes for row in rows_of(survey)] == [1] * rows
