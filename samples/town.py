"""Streets of signs, and surveys of them with the errors of placing but none of its work.

The streets hold what is hard to tell apart: twins across the road, stacks, and rows of chevrons.
"""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsdetect.geo.route import METRES_PER_DEGREE, wrapped
from tsdetect.survey.rows import SIGMAS
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign, Vote

KINDS = (
    *(("prohibitory", f"regulatory--maximum-speed-limit-{limit}") for limit in (30, 50, 70)),
    ("stop", "regulatory--stop"),
    ("yield", "regulatory--yield"),
    ("danger", "warning--children"),
    ("no-parking", "regulatory--no-stopping"),
    ("mandatory", "regulatory--keep-right"),
)
CHEVRON = "marker", "complementary--chevron-left"
SPEED, SIGHT, LAST_SEEN = 12.0, 45.0, 9.0  # metres a second; metres ahead of the camera
START, DAY, MEMORY = 1.75e9, 86400.0, 30.0  # seconds; a GPS error fades in the last
PLACING_ERROR = 0.5  # metres an axis


class Post(NamedTuple):
    """Metres along the street, and to the right of the lane that it faces."""

    along: float
    side: float
    family: str
    name: str


class Street(NamedTuple):
    posts: Sequence[Post]
    origin: tuple[float, float] = (53.2, 9.9)
    bearing: float = 60.0

    def place(self, metres: complex) -> tuple[float, float]:
        """`metres` is along + i side."""
        step = metres * cmath.rect(1 / METRES_PER_DEGREE, math.radians(self.bearing))
        north, east = self.origin
        return north + step.real, wrapped(east + step.imag / math.cos(math.radians(north)))

    def error(self, sign: Sign, post: Post) -> float:
        north, east = np.subtract(self.place(complex(*post[:2])), (sign.latitude, sign.longitude))
        east = wrapped(east) * math.cos(math.radians(self.origin[0]))
        return math.hypot(north, east) * METRES_PER_DEGREE


def random_street(seed: int, signs: int = 30, **where) -> Street:
    random, posts, along = np.random.default_rng(seed), [], 40.0
    while len(posts) < signs:
        along += random.uniform(20, 60)
        first, second = (KINDS[index] for index in random.permutation(len(KINDS))[:2])
        side, layout = random.uniform(2.5, 4), random.random()
        if layout < 0.05:
            posts += [Post(along := along + 8, side, *CHEVRON) for _ in range(4)]
            continue
        posts.append(Post(along, side, *first))
        if layout < 0.2:
            posts.append(Post(along, -side - 3.5, *first))
        elif layout < 0.45:
            posts.append(Post(along, side, *second))
    return Street(posts[:signs], **where)


def surveyed(
    street: Street,
    day: int = 0,
    *,
    seed: int = 0,
    gps_noise: float = 3.0,
    missed: float = 0.0,
    unnamed: float = 0.0,
    span: tuple[float, float] | None = None,
    rear: bool = False,
) -> Survey:
    """One pass over `span` metres. A sign's track is its index in `street.posts`, plus one.

    With `rear` the car goes the other way, in the other lane, and its camera looks back.
    """
    random = np.random.default_rng([seed, day])
    start, end = span or (0.0, max(post.along for post in street.posts) + 20)
    marks, kept = np.arange(start, end + SPEED, SPEED), math.exp(-1 / MEMORY)
    errors = random.normal(0, gps_noise, (len(marks), 2)) @ (1, 1j)
    for index in range(1, len(marks)):
        errors[index] = kept * errors[index - 1] + math.sqrt(1 - kept**2) * errors[index]
    lane, began = -3.5j * rear, START + day * DAY
    route = [street.place(complex(at)) for at in marks + errors + lane]
    survey = Survey(source=f"{seed}-{day}.mp4", signs=[], end=(end - start) / SPEED)
    survey.recorded, survey.looks_back, survey.route = began, rear, [route[:: -1 if rear else 1]]
    for track, post in enumerate(street.posts, 1):
        if not start + LAST_SEEN < post.along < end or random.random() < missed:
            continue
        drift = complex(np.interp(post.along - LAST_SEEN, marks, errors))
        own = complex(*random.normal(0, PLACING_ERROR, 2))
        ends = (post.along - SIGHT, post.along - LAST_SEEN)
        first, last = sorted((end - at if rear else at - start) / SPEED for at in ends)
        name = None if random.random() < unnamed else post.name
        sign = Sign(family=post.family, name=name, score=0.9, picture=b"", track=track)
        sign.votes, sign.seen = [Vote(post.family, name, 20, 20.0)], began + last
        sign.first_time, sign.best_time, sign.last_time = first, last, last
        sign.latitude, sign.longitude = street.place(complex(*post[:2]) + drift + own)
        camera = ends[not rear] + lane + drift
        sign.camera_latitude, sign.camera_longitude = street.place(camera)
        sign.accuracy_m = SIGMAS * math.hypot(gps_noise, PLACING_ERROR)
        sign.heading = (street.bearing + 180 * rear) % 360
        sign.facing = (street.bearing + 180 + random.normal(0, 10)) % 360
        sign.side = "right" if (post.side > 0) != rear else "left"
        survey.signs.append(sign)
    return survey
