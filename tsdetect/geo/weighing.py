"""Find a clip on a track by its camera's clock and its picture's stops and turns.

Each possible start has a penalty, the negative log of how often clocks are wrong in that way, and
the picture adds its cost. The least total wins, if it is clear of its rivals by MARGIN.
"""

import math
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from tsdetect.geo.clip import ASK_RATE, SAME_LENGTH, Clip, Placement, Undecided
from tsdetect.geo.clock import Clock, takes_off
from tsdetect.geo.matching import TICK, Matcher
from tsdetect.geo.places import utc_offsets
from tsdetect.geo.route import Route
from tsdetect.video.lapse import TimeLapse

MARGIN = 3.0  # twenty to one
OTHER_ZONE, END_STAMP, DRIFT, RESET = 1.5, 4.0, 7.0, 3.0
# That the clip is not on the track at all: where its clock points into the track, and where not.
ABSENT_DESPITE_CLOCK, ABSENT = 16.0, 4.0
LONGEST_DRIFT = 300  # seconds
ONE_DRIVE, DAY = 3 * 3600, 24 * 3600  # seconds
SAME_START = 3.0  # seconds
ROUGH = 3.5  # times by which a rate from the picture may be off


class Candidate(NamedTuple):
    """One that `is_usual` needs no support from the picture."""

    start: float
    penalty: float
    witness: str
    is_usual: bool = False


def place_on_track(clip: Clip, track: Route, is_own: bool) -> Placement:
    """`is_own` says that the track bears the clip's name, so the clip is surely on it."""
    lapse = clip.lapse if clip.lapse.witness != "picture" else _lapse(clip, track, is_own)
    placed = Placement(track, track.first, "log" if is_own else "length", lapse)
    clock, length = clip.clock, clip.duration * lapse.factor
    spare = track.last - track.first - length
    is_as_long = abs(spare) <= SAME_LENGTH
    if clip.offset is not None:
        start = _corrected(clock, lapse.factor, clip.offset) if clock else track.first + clip.offset
        if not track.first - length < start < track.last:
            raise Undecided(_apart(start, start - clip.offset, length, track))
        return placed._replace(start=start, witness="option")
    candidates = _candidates(clock, clip, track, lapse.factor) if clock else []
    if is_as_long and (is_own or not clock):
        inside = (
            one.start
            for one in candidates
            if abs(one.start - track.first - spare / 2) <= abs(spare) / 2
        )
        return placed._replace(start=next(inside, track.first))
    best, is_settled = _weigh(clip, placed, candidates, is_own)
    if best and is_settled:
        return placed._replace(start=best.start, witness=best.witness)
    if not clock:
        raise Undecided(
            f"it has no recording time, and lasts {length:.0f} s against the track's "
            f"{length + spare:.0f} s; give --gpx-offset the seconds into the track at which it "
            "starts (0 if together)"
        )
    raise Undecided(_advice(clock, lapse.factor, length, track, best))


def best_match(clip: Clip, placed: Placement, starts: np.ndarray) -> float | None:
    """The one of `starts`, a second apart, that the picture singles out."""
    matcher = Matcher(clip.steps, placed.lapse.factor, placed.route)
    costs = matcher.costs(starts)
    start = starts[costs.argmin()]
    rivals = costs[np.abs(starts - start) > SAME_START]
    return _refined(matcher, start) if costs.min() + MARGIN <= rivals.min(initial=0) else None


def _weigh(
    clip: Clip, placed: Placement, every: list[Candidate], is_own: bool
) -> tuple[Candidate | None, bool]:
    """The best start that has any support, and whether it is clear of its rivals."""
    track, length = placed.route, clip.duration * placed.lapse.factor
    matcher = Matcher(clip.steps, placed.lapse.factor, track)
    exact = [one for one in every if _is_on(track, one.start, length)]
    grid = _grid(track, length, every) if matcher.windows else np.zeros(0)
    starts = np.concatenate([[one.start for one in exact], grid])
    if not len(starts):
        return None, False
    penalties = np.full(len(starts), math.log(len(starts)) + RESET * bool(every))
    for one in every:
        near = np.abs(starts - one.start) <= LONGEST_DRIFT
        penalties[near] = np.minimum(penalties[near], one.penalty + DRIFT)
    penalties[: len(exact)] = [one.penalty for one in exact]
    costs = matcher.costs(starts)
    totals = costs + penalties
    best = int(totals.argmin())
    apart = np.abs(starts - starts[best])
    rivals, absent = apart > SAME_START, ABSENT
    nearby = costs[rivals & (apart <= LONGEST_DRIFT)]
    is_pinned = costs[best] + MARGIN <= nearby.min(initial=0)
    if best < len(exact) and _is_believed(exact[best], exact, track, length, is_own):
        rivals &= penalties < MARGIN  # Rarer faults of a clock count only where they fit better.
        absent = math.inf if is_own else ABSENT_DESPITE_CLOCK
        witness = "zone" if rivals.any() else exact[best].witness
    elif costs[best] <= -MARGIN:
        witness = "zone" if best < len(exact) else "picture"
    else:
        return None, False
    start = exact[best].start if best < len(exact) else _refined(matcher, starts[best])
    winner = Candidate(start, 0, "picture" if is_pinned else witness)
    return winner, totals[best] + MARGIN <= totals[rivals].min(initial=absent)


def _is_believed(
    one: Candidate, exact: list[Candidate], track: Route, length: float, is_own: bool
) -> bool:
    """Whether a start stands without the picture's support."""
    spare = track.last - track.first - length
    outside = max(track.first - one.start, one.start + length - track.last)
    # A track that was made for the clip, yet misses part of it, tells of a wrong clock.
    if -SAME_LENGTH <= spare <= length + 30 and outside > SAME_LENGTH:
        return False
    # Local time is believed only where the track cannot be that of some earlier drive.
    is_right_track = abs(spare) <= SAME_LENGTH or any(other.is_usual for other in exact)
    return (
        one.is_usual or (is_own and one.penalty < END_STAMP) or (not one.penalty and is_right_track)
    )


def _candidates(clock: Clock, clip: Clip, track: Route, rate: float) -> list[Candidate]:
    start = clock.start(rate)
    if not clock.is_sure:
        return []
    if clip.clock_error is not None:
        return [Candidate(start + clip.clock_error, 0, "neighbour", True)]
    if clock.is_utc:
        return [Candidate(start, 0, clock.witness, True)]
    local, other_season = utc_offsets(*track.near(start), start)
    # On a track of one drive, a clock that fits is not suspected of being set for a far country.
    far = OTHER_ZONE if track.last - track.first > ONE_DRIVE else MARGIN
    zones = {3600.0 * hours: far for hours in range(-12, 15)}
    zones |= {other_season: OTHER_ZONE, local: 0, 0: 0}
    found = [
        Candidate(
            start - zone,
            penalty,
            clock.witness,
            not zone or (zone == local and clock.is_local),
        )
        for zone, penalty in zones.items()
    ]
    if clock.may_be_end:
        length = clip.duration * rate
        found += [Candidate(one.start - length, one.penalty + END_STAMP, "header") for one in found]
    if clock.in_name:
        found += [Candidate(clock.in_name - zone, 0, "name", True) for zone in {0, local}]
    return found


def _grid(track: Route, length: float, candidates: list[Candidate]) -> np.ndarray:
    """Every second at which the clip could start; on a track of many days, around its clock."""
    low, high = track.first - length / 2, track.last - length / 2
    if high - low > 2 * DAY:
        usual = [one.start for one in candidates if one.is_usual]
        low, high = (max(low, usual[0] - DAY), min(high, usual[0] + DAY)) if usual else (0, 0)
    return np.arange(low, high)


def _refined(matcher: Matcher, start: float) -> float:
    starts = start + np.arange(-1, 1 + TICK, TICK)
    return float(starts[matcher.costs(starts).argmin()])


def _is_on(track: Route, start: float, length: float) -> bool:
    low, high = max(start, track.first), min(start + length, track.last)
    return bool(low < high and np.isfinite(track.metres(np.linspace(low, high, 64))).any())


def _lapse(clip: Clip, track: Route, is_own: bool) -> TimeLapse:
    """The picture shows only roughly how fast a time-lapse runs; a track made for it, exactly."""
    rough, rate = clip.lapse.factor, clip.whole_rate(track.last - track.first)
    if rate and (rate == 1 or rough / ROUGH <= rate <= rough * ROUGH):
        if is_own or not clip.clock:
            return TimeLapse(rate, "gps")
        starts = [one.start for one in _candidates(clip.clock, clip, track, rate)]
        starts.append(clip.clock.start(rate) + (clip.offset or 0))
        if any(abs(start - track.first) <= SAME_LENGTH for start in starts):
            return TimeLapse(rate, "gps")
    raise Undecided(f"it looks like a time-lapse; {ASK_RATE}")


def _corrected(clock: Clock, rate: float, offset: float) -> float:
    """An offset may itself take the clip's length off a header that marks its end."""
    late = max(clock.stamp_time * rate, 0)
    return clock.start(rate) + offset + late * takes_off(offset, late)


def _advice(clock: Clock, rate: float, length: float, track: Route, best: Candidate | None) -> str:
    start = clock.start(rate)
    if not clock.is_sure:
        return (
            "its header may hold the time of its first chapter; put the earlier chapters beside "
            "it, or give --gpx-offset their length in seconds (0 if its time is its own)"
        )
    if not _is_on(track, start, length):
        return _apart(start, start, length, track)
    reasons = (
        {round(best.start - start): "as the picture suggests"}
        if best and best.witness == "picture"
        else {}
    )
    local = round(utc_offsets(*track.near(start), start)[0])
    reasons |= {-local: "if the camera is on local time", 0: "if the camera is on UTC"}
    if track.last - track.first <= 2 * length + 30:
        reasons.setdefault(round(track.first - start), "if it began with the track")
    return "its clock and picture do not settle its time; give " + ", or ".join(
        f"--gpx-offset {offset} {reason}"
        for offset, reason in reasons.items()
        if _is_on(track, start + offset, length)
    )


def _apart(start: float, clock: float, length: float, track: Route) -> str:
    early, late = track.first - (start + length), start - track.last
    apart = timedelta(seconds=round(max(early, late, 0)))
    relation = (
        f"ends {apart} before the track starts"
        if early >= 0
        else f"starts {apart} after the track ends"
        if late >= 0
        else "falls in a gap of the track"
    )
    local = utc_offsets(*track.near(clock), clock)[0]
    zone = math.ceil((track.first - SAME_LENGTH - clock) / 1800) * 1800
    for offset in (-local, zone):
        if 0 < abs(offset) <= 14 * 3600 and _is_on(track, clock + offset, length):
            return f"it {relation}; if the camera is on local time, try --gpx-offset {offset:.0f}"
    return f"it {relation}; if they began together, use --gpx-offset {track.first - clock:.0f}"
