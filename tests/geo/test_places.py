import pytest

from tests.geo.drives import sign
from tsdetect.reports.osm import osm_tags


@pytest.mark.parametrize(
    ("latitude", "longitude", "maxspeed"),
    [
        pytest.param(53, 10, "50", id="Germany"),
        pytest.param(53, -1.5, "50 mph", id="England"),
        pytest.param(54.829, -7.470, "50 mph", id="Strabane"),
        pytest.param(54.835, -7.484, "50", id="Lifford"),
        pytest.param(42.329, -83.045, "50 mph", id="Detroit"),
        pytest.param(42.318, -83.040, "50", id="Windsor"),
        pytest.param(48.998, -123.06, "50 mph", id="Point Roberts"),
        pytest.param(36.13, -5.35, "50", id="Gibraltar"),
        pytest.param(54.15, -4.49, "50 mph", id="Isle of Man"),
        pytest.param(49.0021, -123.06, None, id="on the border"),
        pytest.param(45, -30, None, id="at sea"),
        pytest.param(None, None, None, id="nowhere"),
    ],
)
def test_the_unit_of_a_limit_follows_its_position(latitude, longitude, maxspeed):
    limit = sign(name="regulatory--maximum-speed-limit-50", latitude=latitude, longitude=longitude)
    tags = osm_tags(limit)
    assert (tags.get("maxspeed"), tags["traffic_sign"]) == (maxspeed, "maxspeed")
