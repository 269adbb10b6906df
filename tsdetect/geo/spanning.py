"""Tie a clip to the fixes that its camera logged while recording it."""

import math

import numpy as np

from tsdetect.geo.clip import ASK_RATE, SAME_LENGTH, Clip, Placement, Undecided
from tsdetect.geo.clock import ZONE_STEP
from tsdetect.geo.route import Fix, Route, wrapped
from tsdetect.geo.sources import Log
from tsdetect.geo.weighing import best_match
from tsdetect.video.lapse import TimeLapse

FIX_RATES = 1, 2, 4, 5, 10  # a second
LEAST_RATE = 1.5  # of a time-lapse; below it, a camera has merely dropped frames


def place_on_own_fixes(clip: Clip, log: Log, witness: str) -> Placement | None:
    """None if there are no fixes, or if a log beside the clip runs on beyond it."""
    fixes = [fix for fix in log.fixes if fix.is_valid]
    if len(fixes) < 2 or not clip.duration:
        return None
    if sum(math.isfinite(fix.time) for fix in fixes) > 1:
        return _tied(clip, fixes, witness)
    if len({fix.utc for fix in fixes if math.isfinite(fix.utc)}) > 1:
        return _dated(clip, log, witness)
    for per_second in FIX_RATES:
        if abs(len(log.fixes) / per_second - clip.duration * clip.lapse.factor) <= 1.5:
            step = 1 / per_second / clip.lapse.factor
            timed = (fix._replace(time=index * step) for index, fix in enumerate(log.fixes))
            return _tied(clip, [fix for fix in timed if fix.is_valid], witness)
    raise Undecided("its GPS fixes have no times, and do not span it; give a track with --gpx")


def rate_of_fixes(fixes: list[Fix], duration: float) -> float | None:
    """Real seconds to a second of video. For fixes not tied to frames, the least it can be."""
    pairs = [
        (fix.time, fix.utc) for fix in fixes if fix.is_valid and math.isfinite(fix.time + fix.utc)
    ]
    half = len(pairs) // 2
    slopes = [
        (b[1] - a[1]) / (b[0] - a[0])
        for a, b in zip(pairs, pairs[half:], strict=False)
        if b[0] > a[0]
    ]
    if slopes:
        return float(np.median(slopes))
    span = _span(fixes, duration)
    return (span[1] - span[0]) / duration if span and duration else None


def _tied(clip: Clip, fixes: list[Fix], witness: str) -> Placement:
    """Each fix says which frame it belongs to."""
    lapse, found = clip.lapse, rate_of_fixes(fixes, clip.duration)
    if found and lapse.witness != "option":
        plain = 1 / LEAST_RATE < found < LEAST_RATE
        lapse = TimeLapse() if plain else TimeLapse(found, "gps")
    starts = [start for fix in fixes if math.isfinite(start := fix.utc - fix.time * lapse.factor)]
    start = float(np.median(starts)) if starts else 0.0
    timed = [
        fix._replace(utc=start + fix.time * lapse.factor) if math.isfinite(fix.time) else fix
        for fix in fixes
    ]
    return Placement(_route(timed, lapse), start, witness, lapse, is_dated=bool(starts))


def _dated(clip: Clip, log: Log, witness: str) -> Placement | None:
    """Each fix has only the satellites' time. The lock may have come late, or been lost."""
    first, end = _span(log.fixes, clip.duration * clip.lapse.factor) or (0, 0)
    lapse = clip.lapse if clip.has_exact_rate else TimeLapse()
    is_longer = end - first >= LEAST_RATE * clip.duration + SAME_LENGTH / 2
    if is_longer and not clip.has_exact_rate:
        if witness == "fixes":
            lapse = TimeLapse(_lapse_rate(clip, first, end), "gps")
        elif clip.lapse.witness == "none" and abs(_delay(clip, lapse, first)) <= SAME_LENGTH:
            raise Undecided(
                f"its log is {(end - first) / clip.duration:.3g} times as long as it is; "
                f"{ASK_RATE} (1 if it is no time-lapse)"
            )
    length = clip.duration * lapse.factor
    missing = length - (end - first)
    if witness == "log" and missing < -SAME_LENGTH:
        return None
    placed = Placement(_route(log.fixes, lapse), first, witness, lapse)
    if abs(missing) <= SAME_LENGTH / 2:
        return placed
    if clip.lapse.witness == "picture" and not is_longer:
        raise Undecided(f"it looks like a time-lapse, and its fixes do not span it; {ASK_RATE}")
    delay = _delay(clip, lapse, first, missing / 2)
    explained = min((0.0, missing), key=lambda one: abs(one - delay))
    if abs(explained - delay) <= SAME_LENGTH / 2 or abs(missing) <= SAME_LENGTH:
        return placed._replace(start=first - explained)
    low, high = sorted((0.0, missing))
    if clip.offset is not None and not clip.clock:
        return placed._replace(start=first + clip.offset, witness="option")
    if (clip.offset, clip.clock_error) != (None, None) and low <= delay <= high:
        corrector = "neighbour" if clip.offset is None else "option"
        return placed._replace(start=first - delay, witness=corrector)
    if (start := best_match(clip, placed, first - np.arange(low, high + 0.5))) is not None:
        return placed._replace(start=start, witness="picture")
    origin = clip.clock.start(lapse.factor) if clip.clock else first
    right = f", {first - delay - origin:.0f} if its clock is right" if low < delay < high else ""
    raise Undecided(
        f"its fixes cover {end - first:.0f} of its {length:.0f} s; give --gpx-offset "
        f"{first - missing - origin:.0f} if the GPS locked late{right}, or {first - origin:.0f} if "
        "it lost its lock"
    )


def _lapse_rate(clip: Clip, first: float, end: float) -> float:
    """A clock that is ahead of the first fix is either slow, or shows that the lock came late."""
    delay = _delay(clip, TimeLapse((end - first) / clip.duration), first)
    if not delay > SAME_LENGTH:
        return clip.whole_rate(end - first) or (end - first) / clip.duration
    rates = {clip.whole_rate(end - first + delay)}
    if (clip.offset, clip.clock_error) == (None, None):
        rates.add(clip.whole_rate(end - first))
    if len(whole := [rate for rate in rates if rate]) != 1:
        raise Undecided(f"it is a time-lapse whose GPS may have locked late; {ASK_RATE}")
    return whole[0]


def _delay(clip: Clip, lapse: TimeLapse, first: float, expected: float = 0.0) -> float:
    """Seconds from the clip's start by its clock to `first`, in the zone nearest to `expected`."""
    if not clip.clock:
        return math.nan
    correction = clip.offset if clip.offset is not None else clip.clock_error or 0.0
    delay = first - clip.clock.start(lapse.factor) - correction
    return expected + math.remainder(delay - expected, ZONE_STEP)


def _span(fixes: list[Fix], least_length: float) -> tuple[float, float] | None:
    """From the first fix to the end of the last one's period, with any time without a lock."""
    dated = np.array([(fix.utc, index) for index, fix in enumerate(fixes) if fix.is_valid])
    dated = dated.reshape(-1, 2)
    times = np.unique(dated[np.isfinite(dated[:, 0]), 0])
    if len(times) < 2:
        return None
    period = float(np.median(np.diff(times)))
    # Before its lock a receiver may repeat a fix from the last drive.
    apart = np.flatnonzero(np.diff(times) > max(least_length, period * len(times))) + 1
    times = max(np.split(times, apart), key=len)
    kept = dated[(dated[:, 0] >= times[0]) & (dated[:, 0] <= times[-1]), 1]
    void = [index for index, fix in enumerate(fixes) if not fix.is_valid]
    before, after = sum(index < kept[0] for index in void), sum(index > kept[-1] for index in void)
    return float(times[0] - before * period), float(times[-1] + (after + 1) * period)


def _route(fixes: list[Fix], lapse: TimeLapse) -> Route:
    """A camera stamps each fix at the start of the second it covers: carry the last one through."""
    *_, before, last = [Fix(math.nan)] * 2 + [fix for fix in fixes if fix.is_valid]
    if 0 < last.utc - before.utc <= 1.1 * lapse.factor:
        utc, latitude, longitude = (2 * last[i] - before[i] for i in range(3))
        fixes = [*fixes, Fix(utc, latitude, wrapped(longitude))]
    return Route(fixes)
