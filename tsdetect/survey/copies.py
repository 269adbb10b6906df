"""Which recordings show the same moments, and which of their signs are therefore one.

A frame's sketch, less the mean of each row (all roads lie under a sky), is scaled to length 1, so
that the dot product of two is their correlation. A few frames of each recording are looked for in
all the others, and each find is an offset in time to try. At the right offset two copies also
*change* alike from frame to frame, which two drives down one road do not.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePath

import numpy as np

from tsdetect.survey.footage import FRAME, SIGHTING
from tsdetect.survey.rows import numbered_signs
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

# Correlations. A heavily compressed copy at 240 lines keeps 0.998, and other roads reach 0.9.
WORTH_TRYING, SAME_VIEW, SAME_PICTURE = 0.95, 0.995, 0.9999
SAME_CHANGES = 0.9
LEAST_CHANGE = 0.06  # of a sketch about its mean; compression alone gives up to 0.04
SHORTEST_OVERLAP, SLACK = 0.2, 0.15  # seconds
FEWEST_COMPARED, MOST_COMPARED = 20, 200  # frames
MOST_TRIED = 12  # videos for each frame sought: on an empty motorway all are somewhat alike
SAME_BOX = 0.5  # of its size
ANOTHER_DRIVE = 600.0  # seconds between two clocks
ANOTHER_ROAD = 0.005  # degrees of latitude between two positions, about 500 m


@dataclass
class Copies:
    """Signs and surveys are named by `id`.

    `same` pairs a sign with its match in a better copy. `spurious` are the signs that a better
    copy does not bear out, and `excerpts` the surveys that lie wholly within one. `offsets` has,
    for two surveys that overlap, the second's time zero on the first's timeline.
    """

    same: list[tuple[int, int]] = field(default_factory=list)
    spurious: set[int] = field(default_factory=set)
    excerpts: set[int] = field(default_factory=set)
    offsets: dict[tuple[int, int], float] = field(default_factory=dict)


@dataclass
class _Shot:
    """A video or one image, with the sightings of each of its signs."""

    survey: Survey
    frames: np.ndarray
    trails: list[tuple[Sign, np.ndarray]]

    @property
    def times(self) -> np.ndarray:
        return self.frames["time"]

    @property
    def pixels(self) -> int:
        return int(self.frames["pixels"][0])

    @property
    def length(self) -> float:
        return float(self.times[-1] - self.times[0])

    def sketches_at(self, times: np.ndarray) -> np.ndarray:
        place = np.interp(times, self.times, np.arange(len(self.frames)))
        share, sketches = (place % 1)[:, None, None], self.frames["sketch"]
        before, after = sketches[place.astype(int)], sketches[np.ceil(place).astype(int)]
        return _unit(before * (1 - share) + after * share)

    def shows(self, times: np.ndarray) -> bool:
        """Whether it has frames at nearly all these times, which damage may have cost it."""
        usual = np.median(np.diff(self.times)) if len(self.frames) > 1 else 0.0
        ahead = np.searchsorted(self.times, times - SLACK - usual)
        waits = np.append(self.times, np.inf)[ahead] - times
        return bool(np.mean(waits <= SLACK + usual) > 0.95)


def find_copies(surveys: Sequence[Survey]) -> Copies:
    shots = [shot for survey in surveys for shot in _shots(survey)]
    shots.sort(key=lambda shot: (shot.survey.stills, -shot.pixels, -shot.length))
    copies = Copies()
    matched: set[int] = set()
    for better, worse, offset, is_sure in _overlaps(shots):
        if not worse.survey.stills:
            copies.offsets[id(better.survey), id(worse.survey)] = offset
            copies.offsets[id(worse.survey), id(better.survey)] = -offset
            if is_sure and better.shows(worse.times + offset):
                copies.excerpts.add(id(worse.survey))
        is_outranked = is_sure and worse.pixels < better.pixels
        for sign, trail in worse.trails:
            if id(sign) in matched:
                continue
            if twin := _match(sign, trail, better, offset, is_outranked):
                copies.same.append((id(sign), id(twin)))
                matched.add(id(sign))
            elif is_outranked and better.shows(trail["time"] + offset):
                copies.spurious.add(id(sign))
    copies.spurious -= matched
    return copies


def name_pattern(survey: Survey) -> str:
    """What the paths of one camera's clips have in common."""
    return re.sub(r"\d+", "0", survey.source)


def _shots(survey: Survey) -> Iterator[_Shot]:
    frames = np.frombuffer(survey.footage.frames, FRAME)
    seen = np.frombuffer(survey.footage.sightings, SIGHTING)
    seen = seen[np.argsort(seen["sign"], kind="stable")]
    numbers, starts = np.unique(seen["sign"], return_index=True)
    signs = numbered_signs(survey)
    parts = zip(numbers.tolist(), np.split(seen, starts)[1:], strict=True)
    trails = [(signs[number], trail) for number, trail in parts if number in signs]
    if survey.stills:
        of_image = {t: list(some) for t, some in groupby(trails, lambda one: one[1]["time"][0])}
        for index, time in enumerate(frames["time"]):
            yield _Shot(survey, frames[index : index + 1], of_image.get(time, []))
    elif len(frames):
        yield _Shot(survey, frames, trails)


def _unit(sketches: np.ndarray) -> np.ndarray:
    detail = (sketches - sketches.mean(axis=2, keepdims=True)).reshape(len(sketches), -1)
    lengths = np.linalg.norm(detail, axis=1, keepdims=True)
    return (detail / np.maximum(lengths, 1e-6)).astype(np.float32)


def _overlaps(shots: Sequence[_Shot]) -> Iterator[tuple[_Shot, _Shot, float, bool]]:
    """The better, the worse, its time zero on the better's timeline, and whether that is sure."""
    sought = [
        (index, frame)
        for index, shot in enumerate(shots)
        if shot.trails or not shot.survey.stills
        # Near the ends as well as at them, since a clip may fade in or begin with damage.
        for frame in {round(share * (len(shot.frames) - 1)) for share in (0, 0.02, 0.5, 0.98, 1)}
    ]
    if len(shots) < 2 or not sought:
        return
    owners = np.array([index for index, _ in sought])
    frames = np.array([shots[index].frames[frame] for index, frame in sought])
    probes = _unit(frames["sketch"])
    is_image = np.array([shots[index].survey.stills for index in owners])
    clocks = np.array([shot.survey.recorded for shot in shots], float)
    slack = np.array([ANOTHER_DRIVE + one.survey.end * one.survey.lapse.factor for one in shots])
    likest: dict[int, list[tuple[float, int, float]]] = defaultdict(list)
    floor = np.full(len(probes), WORTH_TRYING)
    originals: dict[int, tuple[int, float]] = {}
    unclaimed = is_image.copy()
    for index, shot in enumerate(shots):
        alike, times = np.zeros((2, len(probes)))
        # Most of a large survey was recorded at other times, and need not be looked at.
        is_apart = np.abs(clocks - clocks[index]) > slack + slack[index]
        if (meanwhile := (owners != index) & (is_image | ~is_apart[owners])).any():
            alike[meanwhile], times[meanwhile] = _best_frames(shot, probes[meanwhile])
        shifts = times - frames["time"]
        as_large = shot.survey.stills & (frames["pixels"] == shot.pixels)
        found = unclaimed & (owners > index) & (alike > np.where(as_large, SAME_PICTURE, SAME_VIEW))
        originals |= {owners[probe]: (index, shifts[probe]) for probe in found.nonzero()[0]}
        unclaimed &= ~found
        if not shot.survey.stills:
            for probe in (~is_image & (owners != index) & (alike > floor)).nonzero()[0]:
                likest[probe] = sorted(
                    [*likest[probe], (alike[probe], index, float(shifts[probe]))]
                )
                if len(likest[probe]) > MOST_TRIED:
                    floor[probe] = likest[probe].pop(0)[0]
    offsets: dict[tuple[int, int], set[float]] = defaultdict(set)
    for probe, finds in likest.items():
        other = int(owners[probe])
        for _, index, shift in finds:
            offsets[min(index, other), max(index, other)].add(shift if index < other else -shift)
    for (first, second), tried in sorted(offsets.items()):
        better, worse = shots[first], shots[second]
        if (better.trails or worse.trails) and not _recorded_apart(better, worse):
            merit, is_sure, offset = max((*_fit(better, worse, one), one) for one in {0.0, *tried})
            if merit > 0:
                yield better, worse, offset, is_sure
    for image, (index, offset) in originals.items():
        yield shots[index], shots[image], offset, not shots[index].survey.stills


def _best_frames(shot: _Shot, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation and time of the frame most like each probe."""
    best, times = np.zeros(len(probes)), np.zeros(len(probes))
    for start in range(0, len(shot.frames), 1000):
        frames = shot.frames[start : start + 1000]
        alike = _unit(frames["sketch"]) @ probes.T
        times = np.where(alike.max(axis=0) > best, frames["time"][alike.argmax(axis=0)], times)
        best = np.maximum(best, alike.max(axis=0))
    return best, times


def _recorded_apart(first: _Shot, second: _Shot) -> bool:
    """A copy may be stamped when it was saved, so only a wide gap between clocks tells against it,
    or any gap between like clips of one series."""
    one, other = first.survey, second.survey
    if one.recorded is None or other.recorded is None:
        return False
    gap = max(
        other.recorded - one.recorded - one.end * one.lapse.factor,
        one.recorded - other.recorded - other.end * other.lapse.factor,
    )
    of_a_series = (
        name_pattern(one) == name_pattern(other)
        and PurePath(one.source).parent == PurePath(other.source).parent
        and (first.pixels, round(first.length)) == (second.pixels, round(second.length))
    )
    return gap > (0 if of_a_series else ANOTHER_DRIVE)


def _fit(better: _Shot, worse: _Shot, offset: float) -> tuple[float, bool]:
    """How well they agree at this offset (0 if not at all), and whether their changes prove it."""
    start = max(better.times[0], worse.times[0] + offset)
    end = min(better.times[-1], worse.times[-1] + offset)
    if end - start < SHORTEST_OVERLAP:
        return 0.0, False
    times = np.linspace(start, end, min(max(len(worse.frames), FEWEST_COMPARED), MOST_COMPARED))
    one, other = better.sketches_at(times), worse.sketches_at(times - offset)
    alike = np.sum(one * other, axis=1)
    # The worst tenth may be damage, or a fade.
    intact = alike >= np.quantile(alike, 0.1, method="lower")
    one, other = (both[intact] - both[intact].mean(axis=0) for both in (one, other))
    changes = np.linalg.norm(one), np.linalg.norm(other)
    if min(changes) > LEAST_CHANGE * len(one) ** 0.5:
        agreement = float(np.sum(one * other) / np.prod(changes))
        if agreement > SAME_CHANGES and np.median(alike) > WORTH_TRYING:
            return 1 + (end - start) * agreement**8, True
    # A standing car's pictures hardly change. Then the signs themselves must be in one place.
    return (float(alike.mean()) if alike[intact].min() > SAME_VIEW else 0.0), False


def _match(
    sign: Sign, trail: np.ndarray, shot: _Shot, offset: float, any_kind: bool
) -> Sign | None:
    """The sign of `shot` that is at the same place in the picture at the same time."""
    times, nearest, least = trail["time"] + offset, None, SAME_BOX
    for other, seen in shot.trails:
        shared = (times >= seen["time"][0] - SLACK) & (times <= seen["time"][-1] + SLACK)
        if not shared.any() or _far_apart(sign, other) or not (any_kind or agree(sign, other)):
            continue
        boxes = np.transpose([np.interp(times[shared], seen["time"], e) for e in seen["box"].T])
        sizes = np.tile(np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-6), 2)
        apart = float(np.median((np.abs(trail["box"][shared] - boxes) / sizes).max(axis=1)))
        if apart < least:
            nearest, least = other, apart
    return nearest


def agree(one: Sign, other: Sign) -> bool:
    return one.family == other.family and len({one.name, other.name} - {None}) < 2


def _far_apart(one: Sign, other: Sign) -> bool:
    places = [(sign.latitude, sign.longitude) for sign in (one, other)]
    north, east = np.abs(np.subtract(*np.array(places, float)))
    return bool(north > ANOTHER_ROAD or east > 2 * ANOTHER_ROAD)
