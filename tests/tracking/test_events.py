"""Events and the limit in force, from exact boxes of signs beside a straight road."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.results import Detection
from tsdetect.tracking.events import Announcer
from tsdetect.tracking.limits import SpeedLimit

WIDTH, HEIGHT = FRAME = 1280, 720
LIMIT = "regulatory--maximum-speed-limit-{}"


@dataclass
class Post:
    """Metres from the camera's start. It is not seen between the two times of `hidden`."""

    name: str | None
    along: float
    side: float = 3.0
    height: float = 1.0
    shape: float = 1.0
    hidden: tuple[float, float] = (0, 0)
    fields: dict = field(default_factory=dict)

    def box(self, here, focal=1000, yaw=0.0):
        ahead = self.along - here
        depth = ahead * np.cos(yaw) + self.side * np.sin(yaw)
        right = self.side * np.cos(yaw) - ahead * np.sin(yaw)
        scale = focal / max(depth, 0.1)
        half = 0.35 * scale * np.array([self.shape, 1])
        centre = np.array([WIDTH / 2 + right * scale, HEIGHT / 2 - self.height * scale])
        inside = (centre > half).all() and (centre + half < FRAME).all()
        return (*centre - half, *centre + half) if inside and depth < 45 else None


def drive(posts, way=lambda time: 15 * time, seconds=6, rate=30, view=lambda time: {}, **options):
    announcer, events, seen = options.get("announcer") or Announcer(), [], set()
    for time in np.arange(0, seconds, 1 / rate).tolist():
        found = [
            Detection(box, 0.9, "prohibitory", post.name, track, **post.fields)
            for track, post in enumerate(posts)
            if (box := post.box(way(time), **view(time)))
            and not post.hidden[0] <= time < post.hidden[1]
        ]
        new = {sign.track for sign in found} - seen
        seen |= new
        events += announcer.update(time, FRAME, found, new, options.get("riding", ()))
    return events


def limits(events):
    return [e.speed_limit and e.speed_limit.value for e in events if e.kind == "passed"]


def plate(meaning):
    return {
        "plates": (Detection((0, 0, 1, 1), 0.9, "plate", meaning and f"complementary--{meaning}"),)
    }


@given(
    st.floats(4, 40),
    st.sampled_from([10, 30, 60]),
    st.floats(2.5, 7) | st.floats(-7, -2.5),
    st.floats(500, 1200),
)
def test_a_sign_is_seen_named_and_passed_as_it_leaves_the_picture(speed, rate, side, focal):
    post, seconds = Post(LIMIT.format(50), 40, side), 45 / speed
    events = drive([post], lambda t: speed * t, seconds, rate, lambda t: {"focal": focal})
    assert [(event.kind, event.speed_limit) for event in events] == [
        ("seen", None),
        ("named", None),
        ("passed", SpeedLimit(50, None)),
    ]
    leaves = (40 - focal * (abs(side) + 0.35) / (WIDTH / 2)) / speed
    assert -0.01 <= events[-1].time - leaves <= 1 / rate + 0.01


@pytest.mark.parametrize(
    ("second", "limit"),
    [
        (Post(LIMIT.format(30), 70), 30),
        (Post(LIMIT.format(30), 70, side=0.5, height=4.5), 30),
        (Post(LIMIT.format(30), 70, side=-7), 30),
        (Post(LIMIT.format(30), 70, hidden=(3, 9)), 30),
        (Post("regulatory--maximum-speed-limit-led-60", 70), 60),
        (Post("regulatory--speed-limit-zone", 70, fields={"value": 20.0}), 20),
        (Post(LIMIT.format(30), 70, fields=plate("except-trucks")), 30),
        (Post(LIMIT.format(30), 70, fields=plate(None)), 30),
        (Post("regulatory--speed-limit-zone", 70), None),
        (Post("regulatory--end-of-maximum-speed-limit-80", 70, fields={"value": 80}), None),
        (Post("regulatory--end-of-prohibition", 70), None),
        (Post("regulatory--end-of-no-overtaking", 70), 80),
        (Post(None, 70), 80),
        (Post("regulatory--height-limit", 70, fields={"value": 4.5, "unit": "m"}), 80),
        (Post("regulatory--advisory-maximum-speed-limit", 70, fields={"value": 40}), 80),
        (Post("complementary--maximum-speed-limit-30", 70, fields={"value": 30}), 80),
        (Post("regulatory--truck-speed-limit-55", 70, fields={"value": 55}), 80),
        (Post(LIMIT.format(30), 70, fields=plate("trucks")), 80),
        (Post(LIMIT.format(30), 70, fields=plate("when-wet")), 80),
        (Post(LIMIT.format(30), 70, fields=plate("turn-right")), 80),
        (Post(LIMIT.format(30), 70, fields={"in_force": False}), 80),
        (Post(LIMIT.format(30), 70, side=14), 80),
        (Post(LIMIT.format(30), 70, side=6, shape=0.5), 80),
    ],
)
def test_what_a_sign_does_to_a_limit_of_80(second, limit):
    assert limits(drive([Post(LIMIT.format(80), 30), second])) == [80, limit]


@pytest.mark.parametrize(
    "loser",
    [
        Post("regulatory--end-of-speed-limit-zone", 40, height=1.8),
        Post(LIMIT.format(60), 40, height=0.2),
        Post(LIMIT.format(60), 42, side=4.5),
    ],
)
def test_of_signs_abreast_one_holds_from_the_first(loser):
    winner = Post(LIMIT.format(100), 40)
    assert limits(drive([winner, loser])) == limits(drive([loser, winner])) == [100, 100]


def test_a_sign_hidden_at_a_red_light_is_passed_only_after_driving_on():
    post = Post(LIMIT.format(30), 40, hidden=(5, 60))
    events = drive([post], lambda t: np.interp(t, [0, 3, 62, 65], [0, 25, 25, 45]), 65, 10)
    assert [event.kind for event in events] == ["seen", "named", "passed"]
    assert events[-1].time > 63


def test_a_sign_that_the_car_turns_away_from_is_not_passed():
    post = Post(LIMIT.format(30), 45)
    assert not limits(drive([post], lambda t: 6 * t, view=lambda t: {"yaw": max(t - 4, 0) * 0.6}))


def test_what_travels_with_the_traffic_is_not_passed():
    post, random = Post(LIMIT.format(90), 20, side=1, hidden=(3, 99)), np.random.default_rng(0)
    assert not limits(drive([post], lambda time: random.normal(0, 1), 20, 10))
    assert not limits(drive([Post(LIMIT.format(90), 40)], riding={0}))


def test_the_stickers_of_a_lorry_that_is_overtaken_set_no_limit():
    row = [Post(LIMIT.format(60 + 10 * n), 40, side=5 + 0.8 * n) for n in range(3)]
    assert limits(drive(row)) == [None] * 3


def test_the_unit_is_the_signs_own_or_else_the_countrys():
    posts = [Post(LIMIT.format(50), 30), Post(LIMIT.format(30), 70, fields={"unit": "km/h"})]
    events = drive(posts, announcer=Announcer(local_unit=lambda: "mph"))
    assert [str(e.speed_limit) for e in events if e.kind == "passed"] == ["50 mph", "30 km/h"]


def test_a_line_has_the_keys_of_the_event():
    post = Post(LIMIT.format(50), 30, fields={"value": np.float32(50)} | plate("except-buses"))
    line = json.loads(drive([post])[-1].to_json())
    assert list(line) == ["kind", "time", "sign", "speed_limit"]
    assert line["speed_limit"] == {"value": 50, "unit": None} and line["sign"]["value"] == 50
    assert line["sign"]["plates"][0]["name"] == "complementary--except-buses"
    assert list(line["sign"]) == list(Detection.__dataclass_fields__)


def test_old_tracks_are_forgotten():
    announcer = Announcer()
    for second in range(1000):
        sign = Detection((10, 10, 40, 40), 0.9, "stop", track=second)
        announcer.update(second, FRAME, [sign], [second], ())
    assert len(announcer._tracks) < 130
