"""From detections on frames to physical signs."""

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsdetect.results import Box, Detection
from tsdetect.stages.geometry import overlaps
from tsdetect.tracking.motion import (
    GATE,
    FrameSize,
    Motion,
    RestFinder,
    best_pairs,
    box_size,
    is_cut_off,
    measure,
)
from tsdetect.tracking.scene import CutFinder
from tsdetect.tracking.signs import Ends, Sign, Vote, cut_out, elect, to_jpeg

# Seconds.
CONFIRM_AFTER = 0.25  # in view, summed over sightings
FORGET_UNCONFIRMED = 0.4
FORGET_CONFIRMED = 3.0
FORGET_RESTING = 120.0  # a red light's length: a lorry may hide the sign for all of it
FOLLOW_FOR = 0.5
DRAW_FOR = 0.1
LEAVE_WITHIN = 0.2

NEW_SIGN_COST = 26.0  # a lost sign does not claim a box that is likelier to be a new one
OTHER_FAMILY_COST = 10.0
OTHER_NAME_COST = 5.0
SAME_PLACE = 0.4  # intersection over union
STEADY_WITHIN = 0.05  # of its size: how far a drawn box may be from the detected one
LEGIBLE_SIZE = 64.0  # pixels, above which a sign is no easier to name
SPECK_SIZE, SPECK_SHARE = 14.0, 0.02  # a box under both, in pixels and of the frame's width
BEST_SCORES = 5


@dataclass(frozen=True, slots=True)
class Step:
    """One frame: every detection with its track, the boxes to draw, and the signs new on it."""

    detections: list[Detection]
    steady: list[Detection]
    confirmed: list[Sign]


def _overlap(first: Box, second: Box) -> float:
    return float(overlaps(np.array([first]), np.array([second]))[0, 0])


class Track:
    def __init__(self, number: int, time: float, found: Detection, frame: FrameSize) -> None:
        self.number, self.frame = number, frame
        self.motion = Motion.start(time, found.box, frame)
        self.first_box, self.latest = found.box, found
        self.first_time = self.best_time = time
        self.family, self.name = found.family, found.name
        self.sightings = 0
        self.confirmed = False
        self._votes: dict[tuple[str, str | None], Vote] = {}
        self._scores: list[float] = []
        self._quality = -1.0
        self._picture = np.empty(0)
        self._rest = RestFinder()

    @property
    def last_time(self) -> float:
        return self.motion.time

    def guesses(self, time: float, interval: float) -> list[Motion]:
        """Where the sign may be: moving on as it did, or where it was when the car stood."""
        unseen = time - self.last_time - 1.5 * interval
        if unseen > FOLLOW_FOR and self._has_left():
            return []
        guesses = [self.motion.at(time)] if unseen <= FORGET_CONFIRMED else []
        if self._rest.box:
            guesses.append(Motion.standing(time, self._rest.box, self.frame))
        return guesses

    def _has_left(self) -> bool:
        soon = self.motion.at(self.last_time + LEAVE_WITHIN)
        return soon.box(self.frame, self.latest.box) is None

    def is_forgotten(self, time: float, interval: float) -> bool:
        unseen = time - self.last_time - 1.5 * interval
        if not self.confirmed:
            return unseen > FORGET_UNCONFIRMED
        return unseen > FORGET_CONFIRMED and (unseen > FORGET_RESTING or not self._rest.box)

    def cost(self, expected: Motion, found: Detection) -> float:
        """Twice the negative log likelihood that `found` is this sign; infinite if it cannot be."""
        recent = expected.time - self.last_time <= FOLLOW_FOR
        other_family = found.family != self.family
        other_name = bool(found.name and self.name and found.name != self.name)
        if (other_family or other_name) and not recent:
            return math.inf
        distance, volume = expected.surprise(*measure(found.box, self.frame))
        if distance > GATE or other_family:
            # A jolt, a poor box or a misreading: believed only right where the sign just was.
            place = expected.box(self.frame, self.latest.box)
            if not (recent and place and _overlap(place, found.box) > SAME_PLACE):
                return math.inf
        if not recent and self.sightings > 1 and distance + volume > NEW_SIGN_COST:
            return math.inf
        mismatch = OTHER_FAMILY_COST * other_family + OTHER_NAME_COST * other_name
        return min(distance, GATE) + volume + mismatch

    def see(self, image: np.ndarray, found: Detection) -> None:
        self.latest = found
        self.sightings += 1
        self._scores = heapq.nlargest(BEST_SCORES, [*self._scores, float(found.score)])
        size = float(box_size(found.box))
        trust = float(found.score) * (0.1 if is_cut_off(found.box, self.frame) else 1.0)
        vote = self._votes.setdefault((found.family, found.name), Vote(found.family, found.name))
        vote.count += 1
        vote.weight += trust * min(size, LEGIBLE_SIZE) ** 2
        self.family, self.name = elect(list(self._votes.values()))
        # A view that could be named is neither smeared nor half hidden.
        quality = size * trust * (1.0 if found.name == self.name else 0.5)
        if quality > self._quality:
            self._quality, self.best_time = quality, self.last_time
            self._picture = cut_out(image, found.box)
        self._rest.add(self.last_time, found.box)

    def has_proved_itself(self, interval: float) -> bool:
        """Seen often and long enough. Where frames are far apart, fewer sightings must do."""
        # A speck in the distance is easily lost behind nearer signs, and would be listed twice.
        if box_size(self.latest.box) < min(SPECK_SIZE, SPECK_SHARE * self.frame[0]):
            return False
        needed = 3 if interval < 0.3 else 2 if interval < 0.9 else 1
        return self.sightings >= needed and self.sightings * interval >= CONFIRM_AFTER

    def detection(self, box: Box) -> Detection:
        return replace(self.latest, box=box, family=self.family, name=self.name, track=self.number)

    def steady_box(self) -> Box:
        """The filtered box, held so near the detected one that it cannot trail the sign."""
        found = self.latest.box
        slack = STEADY_WITHIN * box_size(found)
        smooth = self.motion.box(self.frame, found) or found
        left, top, right, bottom = (
            min(max(edge, seen - slack), seen + slack)
            for edge, seen in zip(smooth, found, strict=True)
        )
        return left, top, right, bottom

    def sign(self) -> Sign:
        left, top, right, bottom = map(float, self.first_box)
        return Sign(
            track=self.number,
            family=self.family,
            name=self.name,
            score=sum(self._scores) / len(self._scores),
            picture=to_jpeg(self._picture),
            first_time=self.first_time,
            best_time=self.best_time,
            last_time=self.last_time,
            quality=self._quality,
            votes=list(self._votes.values()),
            ends=Ends(self.frame, (left, top, right, bottom), self.motion, self._rest.box),
        )


class Tracker:
    """Follows the signs of one video. Give it the frames in order, before drawing on them."""

    def __init__(self, time_lapse: float = 1.0) -> None:
        self.time_lapse = time_lapse
        self._tracks: list[Track] = []
        self._signs: list[Sign] = []
        self._numbers = itertools.count(1)
        self._cuts = CutFinder()
        self._frame: FrameSize = (0, 0)
        self._start = self._time = math.nan
        self._interval = 0.0

    @property
    def known(self) -> list[Detection]:
        """Where the signs seen lately should be on the next frame."""
        return self._expected(self._tracks, self._time + self._interval, FOLLOW_FOR)

    def update(self, image: np.ndarray, time: float, detections: Sequence[Detection]) -> Step:
        self._advance(image, float(time))
        owners = self._match(detections)
        seen, confirmed = [], []
        for index, found in enumerate(detections):
            if index in owners:
                track, expected = owners[index]
                track.motion = expected.corrected(*measure(found.box, self._frame))
            else:
                track = Track(next(self._numbers), self._time, found, self._frame)
                self._tracks.append(track)
            track.see(image, found)
            seen.append(track)
            if not track.confirmed and track.has_proved_itself(self._interval):
                track.confirmed = True
                confirmed.append(track.sign())
        missed = [track for track in self._tracks if track.confirmed and track not in seen]
        shown = [track for track in seen if track.confirmed or track.name or track.sightings > 1]
        steady = [track.detection(track.steady_box()) for track in shown]
        steady += self._expected(missed, self._time, DRAW_FOR)
        return Step([track.detection(track.latest.box) for track in seen], steady, confirmed)

    def finish(self) -> list[Sign]:
        """Every confirmed sign, in order of first sighting."""
        self._close(self._tracks, at_end=True)
        return sorted(self._signs, key=lambda sign: sign.track or 0)

    def _advance(self, image: np.ndarray, time: float) -> None:
        frame = image.shape[1], image.shape[0]
        step = time - self._time
        if self._cuts.is_cut(image) or frame != self._frame or step < 0:
            self._close(self._tracks)
        if math.isnan(step):
            self._start = time
        elif step > 0:
            # One stall must not pass for a low frame rate, at which a single sighting confirms.
            usual = self._interval or step
            self._interval = 0.7 * usual + 0.3 * min(step, 2 * usual)
        self._time, self._frame = time, frame
        self._close([track for track in self._tracks if track.is_forgotten(time, self._interval)])

    def _match(self, detections: Sequence[Detection]) -> dict[int, tuple[Track, Motion]]:
        """Confirmed signs choose first, so that a stray box cannot take a sign's track over."""
        owners: dict[int, tuple[Track, Motion]] = {}
        for confirmed in (True, False):
            tracks = [track for track in self._tracks if track.confirmed == confirmed]
            free = [index for index in range(len(detections)) if index not in owners]
            if not (tracks and free):
                continue
            costs = np.full((len(tracks), len(free)), math.inf)
            best = {}
            for row, track in enumerate(tracks):
                for guess in track.guesses(self._time, self._interval):
                    for column, index in enumerate(free):
                        if (cost := track.cost(guess, detections[index])) < costs[row, column]:
                            costs[row, column], best[row, column] = cost, (track, guess)
            owners |= {free[column]: best[row, column] for row, column in best_pairs(costs)}
        return owners

    def _expected(self, tracks: list[Track], time: float, within: float) -> list[Detection]:
        return [
            track.detection(box)
            for track in tracks
            if self._time - track.last_time <= within
            and (box := track.motion.at(time).box(self._frame, track.latest.box))
        ]

    def _close(self, tracks: list[Track], at_end: bool = False) -> None:
        for track in tracks:
            if not track.confirmed:
                continue
            sign = track.sign()
            assert sign.ends
            if track.first_time - self._start <= FORGET_CONFIRMED:
                sign.ends.opening_scene = self._cuts.first
            if at_end:
                sign.ends.closing_scene = self._cuts.latest
            self._signs.append(sign)
        self._tracks = [track for track in self._tracks if track not in tracks]
