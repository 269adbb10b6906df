"""A row of the sign list, and how several rows of one sign become one."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import mul
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from msgspec.structs import replace

from tsdetect.geo.route import METRES_PER_DEGREE, wrapped
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign, decided

SIGMAS = 2.146  # in `accuracy_m`: a round Gaussian holds nine in ten within this radius
SAME_PASS = 30.0  # seconds between two sightings of a sign, within which the car has not come round
LEAST_SIGMA = 0.05  # metres
SHARED_SIGMA = 0.4  # metres of a pass's error that the next repeats: same lens, same view
PLACE = ("latitude", "longitude", "accuracy_m", "facing", "side")
VISIT = ("camera_latitude", "camera_longitude", "heading", "seen")


class Part(NamedTuple):
    """One of `survey.signs`, and the output folder of that survey."""

    folder: Path
    survey: Survey
    sign: Sign


@dataclass(slots=True, eq=False)
class Row:
    """A sign, the source with its best picture, that source's output folder, and other sources.

    `parts` are all that went into it, and `plates` the rows that hang under it.
    """

    id: int
    sign: Sign
    source: str
    folder: Path
    survey: Survey
    also_in: list[str]
    parts: list[Part] = field(default_factory=list)
    plates: list[Row] = field(default_factory=list)


def numbered_signs(survey: Survey) -> dict[int | None, Sign]:
    """By the numbers that sightings and plates know them by."""
    return {n if survey.stills else sign.track: sign for n, sign in enumerate(survey.signs)}


def joined(rows: Sequence[Row]) -> Row:
    """One sign's rows from any passes: placed by them all, with the camera of the latest."""
    if len(rows) == 1:
        return rows[0]
    visits: list[list[Sign]] = []
    for row in sorted(rows, key=lambda row: row.sign.seen or 0.0):
        seen, before = row.sign.seen, visits[-1][-1].seen if visits else None
        if seen is None or before is None or seen - before > SAME_PASS:
            visits.append([])
        visits[-1].append(row.sign)
    passes = [best_placed(visit) for visit in visits]
    one = pooled(rows, rows, best_placed(passes), visits[-1][-1])
    one.sign.passes = sum(max(sign.passes for sign in visit) for visit in visits)
    one.sign.in_force = visits[-1][-1].in_force
    _fuse(one.sign, [sign for sign in passes if sign.accuracy_m is not None])
    return one


def pooled(rows: Sequence[Row], voters: Sequence[Row], place: Sign, visit: Sign) -> Row:
    """Named and pictured by `voters`, standing where `place` does, and last seen as `visit` was."""
    best = max(voters, key=lambda row: (bool(row.sign.picture), row.sign.quality))
    sign = replace(
        best.sign,
        score=max(row.sign.score for row in voters),
        votes=[vote for row in voters for vote in row.sign.votes],
        **{key: getattr(place, key) for key in PLACE},
        **{key: getattr(visit, key) for key in VISIT},
    )
    if sign.votes:
        sign = decided(sign)
    others = dict.fromkeys(source for row in rows for source in (row.source, *row.also_in))
    del others[best.source]
    parts = [part for row in rows for part in row.parts]
    plates = list(dict.fromkeys(plate for row in rows for plate in row.plates))
    return Row(rows[0].id, sign, best.source, best.folder, best.survey, list(others), parts, plates)


def best_placed(signs: Sequence[Sign]) -> Sign:
    """Sightings of one pass share its GPS error, so the best is as good as their mean."""
    return min(signs, key=lambda sign: (sign.latitude is None, sign.accuracy_m or math.inf))


def _fuse(sign: Sign, passes: Sequence[Sign]) -> None:
    """Move `sign` to the mean of its passes."""
    if len(passes) < 2 or sign.latitude is None or sign.longitude is None:
        return
    north, east = sign.latitude, sign.longitude
    squeeze = math.cos(math.radians(north))
    offsets = [
        complex((one.latitude or 0.0) - north, wrapped((one.longitude or 0.0) - east) * squeeze)
        for one in passes
    ]
    mean, sign.accuracy_m = _mean(
        [offset * METRES_PER_DEGREE for offset in offsets],
        [max((one.accuracy_m or 0.0) / SIGMAS, LEAST_SIGMA) ** 2 for one in passes],
    )
    mean /= METRES_PER_DEGREE
    sign.latitude, sign.longitude = north + mean.real, wrapped(east + mean.imag / squeeze)
    if faces := [cmath.rect(1, math.radians(s.facing)) for s in passes if s.facing is not None]:
        sign.facing = math.degrees(cmath.phase(sum(faces))) % 360
    # The side is that of the latest pass's direction of travel, which others need not share.
    ahead = [
        one.side
        for one in passes
        if one.side and math.cos(math.radians((one.heading or 0.0) - (sign.heading or 0.0))) > 0
    ]
    sign.side = mode(reversed(ahead)) if ahead else sign.side


def _mean(places: Sequence[complex], variances: Sequence[float]) -> tuple[complex, float]:
    """A random-effects mean (DerSimonian and Laird), and the radius that holds the truth.

    A receiver's smooth bias shows only here, as passes that disagree by more than they should.
    So few passes tell its size only roughly, and its share of the radius is Student's.
    """
    weights, others = [1 / variance for variance in variances], len(places) - 1
    total = sum(weights)
    mean = sum(map(mul, weights, places, strict=True)) / total
    surprise = math.sumprod(weights, [abs(place - mean) ** 2 / 2 for place in places])
    bias = max(surprise - others, 0.0) / (total - math.sumprod(weights, weights) / total)
    weights = [1 / (variance + bias) for variance in variances]
    stated, whole = 1 / total, 1 / sum(weights)
    shared = min(*variances, SHARED_SIGMA**2) * others / len(places)
    student = 2 * len(places) * (10 ** (1 / len(places)) - 1)
    radius = math.sqrt(SIGMAS**2 * (stated + shared) + student * max(whole - stated, 0.0))
    return sum(map(mul, weights, places, strict=True)) * whole, radius
