"""What is known of one sign while it is in view."""

import heapq
from collections import Counter

import numpy as np

from tsdetect.results import NO_SIGN, Box, Detection
from tsdetect.tracking.motion import FrameSize, Motion, Pace, box_size
from tsdetect.tracking.rest import RestFinder
from tsdetect.tracking.signs import (
    Ends,
    Sign,
    Vote,
    cut_out,
    elect,
    elect_reading,
    picture_quality,
    to_jpeg,
)
from tsdetect.tracking.views import Views

CONFIRM_AFTER = 0.25  # seconds in view, summed over sightings
CONFIRM_GROWTH = 1.4  # A box that has grown so much belongs to something that the car is passing.
LEAVE_WITHIN = 0.2  # seconds
# Seconds between frames from which two sightings must do, or a named one; then a sure, near one;
# then any sure one.
SPARSE, SPARSER, SPARSEST = 0.2, 0.6, 1.5
NEAR_SHARE = 0.02  # of the frame's width
SURE_SCORE = 0.75
LEGIBLE_SIZE = 64.0  # pixels, above which a sign is no easier to name
SPECK_SIZE, SPECK_SHARE = 14.0, 0.02  # a box under both, in pixels and of the frame's width
BEST_SCORES = 5
INDEPENDENT_AFTER = 0.1  # seconds
LEAST_ODDS = 0.5  # of a sure score's, for the best scores of a sign with no name
FOLLOWED_SHARE = 0.34  # of sightings; under it, a sign lives on scans
SURE_TIES = 3  # sightings of a plate under one sign


class Track:
    """`box` is the latest box, scaled to `frame`. Times are real seconds."""

    def __init__(
        self, number: int, time: float, box: Box, frame: FrameSize, pace: Pace, sure: float = 0.0
    ) -> None:
        self.number, self.frame, self._sure = number, frame, sure
        self.motion = Motion.start(time, box, frame, pace)
        self.first_box = self.box = self._scan_box = box
        self.first_time = self.best_time = self.scan_time = time
        self.sightings, self.scans, self._followed = 0, 0.0, 0
        self.confirmed = False
        self.votes: dict[tuple, Vote] = {}
        self.views = Views()
        self._ties: Counter[int] = Counter()  # Of a plate: its sightings under each sign's track.
        self._plates: dict[int, Track] = {}
        self._is_vouched_for = False
        self.rest = RestFinder()
        self._scores: list[float] = []
        self._quality = -1.0
        self._picture = np.empty(0)

    def see(
        self,
        image: np.ndarray,
        found: Detection,
        named: Detection | None,
        box: Box,
        *,
        scanned: bool,
        cut_off: bool,
    ) -> None:
        """Add a sighting, once `motion` has taken it in, and what it was `named` if it was looked
        at. A followed one is not `scanned`."""
        self.box, time = box, self.motion.time
        self.sightings, self._followed = self.sightings + 1, self._followed + (not scanned)
        self._scores = heapq.nlargest(BEST_SCORES, [*self._scores, float(found.score)])
        size = float(box_size(found.box))
        trust = float(found.score) * (0.1 if cut_off else 1.0)
        weight = trust * min(size, LEGIBLE_SIZE) ** 2
        self.latest = found = self.views.take(found, named, weight)
        if scanned:
            # Weak scans that follow closely share their mistake.
            apart = min((time - self.scan_time) / INDEPENDENT_AFTER, 1)
            is_sure = found.name or found.score >= self._sure
            self.scans += 1 if is_sure else apart * _odds_ratio(found.score, self._sure)
            self.scan_time, self._scan_box = time, box
        key = found.family, found.name, 0, 0.0, found.value, found.unit, found.in_force
        vote = self.votes.setdefault(key, Vote(*key))
        vote.count += 1
        vote.weight += weight
        self.family, self.name = elect(list(self.votes.values()))
        self._reading = elect_reading(list(self.votes.values()), self.name)
        quality = picture_quality(found.box, trust, found.name == self.name)
        if quality > self._quality:
            self._quality, self.best_time = quality, time
            self._picture = cut_out(image, found.box)
        self.rest.add(time, box)

    def hang_under(self, sign: Track) -> None:
        """On the latest frame, this was a plate under that sign."""
        self._ties[sign.number] += 1
        sign._plates[self.number] = self
        # A sign listed without its plate would pass for a rule without a condition.
        self._is_vouched_for = sign.confirmed and self._ties[sign.number] >= SURE_TIES

    @property
    def score(self) -> float:
        return sum(self._scores) / len(self._scores)

    @property
    def is_weak(self) -> bool:
        return not self.name and self.score < self._sure

    @property
    def is_elusive(self) -> bool:
        return self.sightings >= 2 and self._followed < FOLLOWED_SHARE * self.sightings

    @property
    def is_no_sign(self) -> bool:
        return self.family == NO_SIGN or is_unlikely(self.name, self.score, self._sure)

    @property
    def above(self) -> int | None:
        number, count = self._ties.most_common(1)[0] if self._ties else (None, 0)
        return number if count >= min(SURE_TIES, self.sightings / 2) else None

    def has_proved_itself(self, interval: float) -> bool:
        """Seen often and long enough. Where frames are far apart, fewer sightings must do.

        Following looks only where the track says, so it is no second opinion: scans must agree.
        """
        if self.is_no_sign or (self.is_weak and self.sightings * interval < 2 * CONFIRM_AFTER):
            return False
        if self._is_vouched_for and self.scans > 1:
            return True
        # A speck in the distance is easily lost behind nearer signs, and would be listed twice.
        if box_size(self.latest.box) < min(SPECK_SIZE, SPECK_SHARE * self.frame[0]):
            return False
        needed = 3 if interval < SPARSE else 2
        is_near = box_size(self.box) >= NEAR_SHARE * self.frame[0]
        is_sure = self.latest.score >= SURE_SCORE and interval >= (SPARSER if is_near else SPARSEST)
        if is_sure or (self.name and interval >= SPARSE):
            needed = 1
        first, last = ((b[2] - b[0], b[3] - b[1]) for b in (self.first_box, self._scan_box))
        growth = [after / max(before, 1) for before, after in zip(first, last, strict=True)]
        has_grown = max(growth) >= CONFIRM_GROWTH and min(growth) >= CONFIRM_GROWTH**0.5
        is_steady = self.motion.time - self.first_time <= 1.5 * interval * self.sightings
        if has_grown and is_steady and self.sightings > 2 and self.scans >= 1:
            return True
        return self.scans >= needed and self.sightings * interval >= CONFIRM_AFTER

    def shows_standstill(self) -> bool:
        """A distant sign hardly moves even at speed, but a near one rests only if the car does."""
        return bool(self.rest.box) and box_size(self.box) >= 2 * NEAR_SHARE * self.frame[0]

    def has_left(self, interval: float) -> bool:
        """Whether it was about to leave the picture when it was last seen."""
        soon = max(LEAVE_WITHIN, 2 * interval)
        x, y, depth = (self.motion.mean[:3] + soon * self.motion.mean[3:]).tolist()
        width, height = self.frame
        return depth < 1 or 2 * abs(x) > depth or 2 * abs(y) * width > depth * height

    def detection(self, box: Box, with_plates: bool = True) -> Detection:
        plates = tuple(
            plate.detection(plate.latest.box, with_plates=False)
            for plate in self._plates.values()
            if with_plates and plate.confirmed and plate.above == self.number
        )
        said = self.latest.score, self.family, self.name, self.number, self.latest.name_score
        return Detection(box, *said, *self._reading, self.above, plates)

    def sign(self, time_lapse: float) -> Sign:
        """Its times are the video's; only the motion in its `ends` keeps real seconds."""
        value, unit, in_force = self._reading
        return Sign(
            track=self.number,
            family=self.family,
            name=self.name,
            score=self.score,
            picture=to_jpeg(self._picture),
            first_time=self.first_time / time_lapse,
            best_time=self.best_time / time_lapse,
            last_time=self.motion.time / time_lapse,
            value=value,
            unit=unit,
            in_force=in_force,
            above=self.above,
            quality=self._quality,
            guesses=self.views.guesses(),
            votes=list(self.votes.values()),
            ends=Ends(self.frame, self.first_box, self.motion, self.rest.box),
        )


def is_unlikely(name: str | None, score: float, sure: float) -> bool:
    """Whether a sign's best scores are too low for a row."""
    return not name and _odds_ratio(score, sure) < LEAST_ODDS


def _odds_ratio(score: float, sure: float) -> float:
    """At most one."""
    return 1.0 if score >= sure else score * (1 - sure) / (sure * (1 - score))
