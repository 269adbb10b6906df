import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.geo.drives import degrees, northward, town
from tsdetect.geo.route import Fix, Route


def route(metres, period=1):
    return Route(Fix(index * period, *degrees(one)) for index, one in enumerate(metres))


@pytest.mark.parametrize("error", [105, -60, 80j, 3e5])
@pytest.mark.parametrize("wild", [[5], [0], [10], [1], [0, 1], [4, 5, 6], [8, 9, 10], [2, 7]])
def test_wild_fixes_are_dropped_and_no_others(wild, error):
    found = route([northward(t) + error * (t in wild) for t in range(11)])
    assert found.times.tolist() == [t for t in range(11) if t not in wild or t in (0, 10)]
    for time in np.arange(0, 10, 0.5):
        assert found.at(time)[:2] == pytest.approx(degrees(northward(time)), abs=1e-6)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 999), st.sampled_from([1, 10, 50]), st.integers(0, 4), st.booleans())
def test_a_noisy_drive_loses_only_its_wild_fixes(seed, tenths, count, scattered):
    random = np.random.default_rng(seed)
    metres = town(seed, 300)[::tenths]
    metres += random.normal(0, 1.5, (len(metres), 2)) @ [1, 1j]
    wild = random.integers(10, 40) + np.arange(count)
    metres[wild] += 900 * np.exp(1j * random.uniform(0, 7, count if scattered else 1))
    kept = np.rint(route(metres, tenths / 10).times * 10 / tenths)
    assert set(range(len(metres))) - set(kept) == set(wild)


@pytest.mark.parametrize(("stale", "metres"), [(range(20), -400), (range(20, 50), 15 * 19)])
def test_a_position_repeated_without_a_lock_is_not_used(stale, metres):
    found = route([complex(metres) if t in stale else northward(t) for t in range(70)])
    assert found.at(stale[12]) is None
    assert found.at(55)[:2] == pytest.approx(degrees(northward(55)))


def test_a_standing_car_keeps_its_heading_and_place():
    found = Route([Fix(0, 50, 8), Fix(1, 50, 8.0002), Fix(60, 50.000005, 8.0002)])
    assert found.at(30) == pytest.approx((50, 8.0002, 90), abs=3)
    assert Route([Fix(0, 50, 8), Fix(1, 50.000005, 8)]).at(0.5).heading is None


@given(st.floats(-80, 80), st.sampled_from([179.9999, -179.9999, 12.0]), st.floats(0, 1))
def test_positions_lie_between_their_fixes_even_across_the_date_line(latitude, longitude, time):
    onward = (longitude + 0.0002 + 180) % 360 - 180
    found = Route([Fix(0, latitude, longitude), Fix(1, latitude, onward)]).at(time)
    assert (found.longitude - longitude + 180) % 360 - 180 == pytest.approx(0.0002 * time, abs=1e-9)
    assert abs(found.longitude) <= 180
