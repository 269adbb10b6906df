"""From detections on frames to physical signs."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tsdetect.results import NO_SIGN, Box, Detection
from tsdetect.stages.geometry import areas, intersections, overlaps, sides
from tsdetect.stages.naming import plates
from tsdetect.tracking.matching import match
from tsdetect.tracking.motion import (
    ANY_PACE,
    FrameSize,
    Motion,
    Pace,
    is_cut_off,
    levelled,
    measure,
    predict,
    warm_up,
)
from tsdetect.tracking.scene import CutFinder
from tsdetect.tracking.signs import Sign
from tsdetect.tracking.track import Track
from tsdetect.tracking.views import Views

# Real seconds.
FORGET_UNCONFIRMED = 0.4
FORGET_CONFIRMED = 3.0
FORGET_RESTING = 120.0  # a red light's length: a lorry may hide the sign for all of it
FOLLOW_FOR = 0.5
FOLLOW_UNCONFIRMED_FOR = 1.0  # after a scan last found it
DRAW_FOR = 0.1
CUTS_SHOW_WITHIN = 0.3

# A new sign's speed is the median of the latest speeds, give or take: signs differ in size, and
# the car's speed drifts. In sign widths and seconds.
SPEEDS_KEPT, SPEED_SHARE, SPEED_ERROR, SPEED_DRIFT = 7, 0.4, 5.0, 3.0

RETRY_EVERY = 5  # frames
CROWD = 3  # signs, from which their common movement is the camera's
STEADY_WITHIN = 0.05  # of its size: how far a drawn box may be from the detected one
INSIDE = 0.7  # of a box's area
STILL_THERE = 0.2  # the overlap with a sign's last box from which a box is no newcomer

type Naming = Callable[[np.ndarray, Sequence[Detection]], list[Detection]]


@dataclass(frozen=True, slots=True)
class Step:
    """One frame: every detection with its track, the boxes to draw, and the signs new on it."""

    detections: list[Detection]
    steady: list[Detection]
    confirmed: list[Sign]


class Tracker:
    """Follows the signs of one video. Give it the frames in order, before drawing on them.

    A second of the video shows `time_lapse` real seconds. Boxes are tracked at the size of the
    first frame, so that a change of size breaks no track. Without `keep_signs`, those that have
    passed are forgotten, so an endless stream takes no more memory as it goes.
    """

    def __init__(self, time_lapse: float = 1.0, keep_signs: bool = True) -> None:
        warm_up()
        self.time_lapse, self._keep_signs = time_lapse, keep_signs
        self._tracks: list[Track] = []
        self._signs: list[Sign] = []
        self._numbers = itertools.count(1)
        self._cuts = CutFinder()
        self._frame: FrameSize = (0, 0)
        self._scale = np.ones(4)  # from the first frame's pixels to the latest's
        self._start = self._time = math.nan
        self._interval = 0.0
        self._speeds: deque[tuple[float, float]] = deque(maxlen=SPEEDS_KEPT)

    @property
    def known(self) -> list[Detection]:
        """Where the signs seen lately should be on the next frame."""
        tracks = [
            track
            for track in self._tracks
            if (track.confirmed or self._time - track.scan_time <= FOLLOW_UNCONFIRMED_FOR)
            and self._is_worth_a_look(track)
        ]
        return self._expected(tracks, self._time + self._interval, FOLLOW_FOR)

    @property
    def elusive(self) -> list[Detection]:
        """The same, of those that scans keep finding and following does not."""
        tracks = [track for track in self._tracks if track.is_elusive]
        return self._expected(tracks, self._time + self._interval, FOLLOW_FOR)

    def update(
        self,
        image: np.ndarray,
        time: float,
        detections: Sequence[Detection],
        scanned: Sequence[Detection] | None = None,
        name: Naming | None = None,
        sure: float = 0.0,
    ) -> Step:
        """`scanned` are the detections found without a hint from `known`; by default, all.
        With `name`, they come unnamed, and it is asked about the views that are worth it.
        A score under `sure` counts for less, unless the sign has a name."""
        self._advance(image, float(time) * self.time_lapse)
        boxes = np.reshape([found.box for found in detections], (-1, 4)) / self._scale
        cut_off = is_cut_off(boxes, self._frame)
        named = dict(enumerate(() if name else detections))

        def look_at(indices: list[int]) -> None:
            if name and indices:
                signs = name(image, [detections[index] for index in indices])
                named.update(zip(indices, signs, strict=True))

        # A newcomer's name keeps it apart from another sign that was lost at the same place.
        look_at([i for i in self._newcomers(boxes) if Views().wants(detections[i], False)])
        owners, smooth = self._match([named.get(i, one) for i, one in enumerate(detections)], boxes)
        for index, box in enumerate(boxes.tolist()):
            if index not in owners:
                start = next(self._numbers), self._time, tuple(box), self._frame, self._pace(), sure
                owners[index] = Track(*start)
                self._tracks.append(owners[index])
        look_at(
            [
                index
                for index, track in owners.items()
                if index not in named and track.views.wants(detections[index], cut_off[index])
            ]
        )
        unaided = {id(found) for found in (detections if scanned is None else scanned)}
        # The filtered box, held so near the detected one that it cannot trail the sign.
        slack = STEADY_WITHIN * sides(boxes)
        smooth = np.clip(smooth, boxes - slack, boxes + slack) * self._scale
        for index, (found, box) in enumerate(zip(detections, boxes.tolist(), strict=True)):
            view = found, named.get(index), tuple(box)
            owners[index].see(image, *view, scanned=id(found) in unaided, cut_off=cut_off[index])
        shown = [i for i in range(len(detections)) if owners[i].family != NO_SIGN]
        self._tie([owners[index] for index in shown])
        step = Step([], [], [])
        for track, steady in ((owners[index], smooth[index].tolist()) for index in shown):
            step.confirmed.extend(self._confirm([track]))
            step.detections.append(track.detection(track.latest.box))
            if track.confirmed or track.name or track.sightings > 1:
                step.steady.append(track.detection(tuple(steady)))
        # On the first frame it was not yet known how far apart the frames are.
        step.confirmed.extend(
            self._confirm([t for t in self._tracks if t.scan_time == self._start])
        )
        missed = [one for one in self._tracks if one.confirmed and one.motion.time < self._time]
        for track in missed:
            if track.is_weak and self._unseen(track) < FOLLOW_FOR and _holds(track.box, boxes):
                track.confirmed = False  # It was a distant stack, whose signs now come apart.
        if any(track.shows_standstill() for track in owners.values()):
            # These were lost before they could show that they, too, stay where they are.
            for track in missed:
                if not (track.rest.box or track.has_left(self._interval)):
                    track.rest.box = track.box
        step.steady.extend(self._expected(missed, self._time, DRAW_FOR))
        return step

    def finish(self) -> list[Sign]:
        """Every confirmed sign, in order of first sighting."""
        self._close(self._tracks, at_end=True)
        return sorted(self._signs, key=lambda sign: sign.track or 0)

    def _newcomers(self, boxes: np.ndarray) -> list[int]:
        if not len(boxes):
            return []
        recent = [track.box for track in self._tracks if self._unseen(track) <= DRAW_FOR]
        apart = overlaps(boxes, np.reshape(recent, (-1, 4))) < STILL_THERE
        return np.flatnonzero(apart.all(axis=1)).tolist()

    def _tie(self, tracks: list[Track]) -> None:
        for plate, sign in plates.owners([track.latest for track in tracks]).items():
            tracks[plate].hang_under(tracks[sign])

    def _advance(self, image: np.ndarray, time: float) -> None:
        step = time - self._time
        # Between frames far apart, a bend changes the picture as much as a cut does.
        if (self._cuts.is_cut(image) and self._interval < CUTS_SHOW_WITHIN) or step < 0:
            self._close(self._tracks)
        if math.isnan(step):
            self._start, self._frame = time, (image.shape[1], image.shape[0])
        elif step > 0:
            # One stall must not pass for a low frame rate, at which a single sighting confirms.
            usual = self._interval or step
            self._interval = 0.7 * usual + 0.3 * min(step, 2 * usual)
        self._time, self._scale = time, np.tile(np.divide(image.shape[1::-1], self._frame), 2)
        self._close([track for track in self._tracks if self._is_forgotten(track)])

    def _pace(self) -> Pace:
        """A new sign comes on about as fast as the last ones did."""
        if len(self._speeds) < 2:
            return ANY_PACE
        speed = float(np.median([speed for _, speed in self._speeds]))
        age = self._time - self._speeds[-1][0]
        error = min(SPEED_ERROR + SPEED_DRIFT * age, ANY_PACE.spread)
        return Pace(speed, SPEED_SHARE * abs(speed) + error)

    def _unseen(self, track: Track) -> float:
        """For how long the sign has been missing from frames that should have shown it."""
        return self._time - track.motion.time - 1.5 * self._interval

    def _is_worth_a_look(self, track: Track) -> bool:
        """A sign that following has missed twice seldom comes back to it."""
        misses = round((self._time - track.motion.time) / (self._interval or 1))
        return misses < 2 or misses % RETRY_EVERY == 0

    def _is_forgotten(self, track: Track) -> bool:
        if not track.confirmed:
            return self._unseen(track) > FORGET_UNCONFIRMED
        return self._unseen(track) > (FORGET_RESTING if track.rest.box else FORGET_CONFIRMED)

    def _guesses(self) -> list[tuple[Track, Motion]]:
        """Where each sign may be: moving on as it did, or where it was when the car stood."""
        guesses = []
        for track in self._tracks:
            unseen = self._unseen(track)
            if unseen > FOLLOW_FOR and track.has_left(self._interval):
                continue
            if unseen <= FORGET_CONFIRMED:
                guesses.append((track, track.motion))
            if track.rest.box and unseen > 0:
                guesses.append((track, Motion.standing(self._time, track.rest.box, self._frame)))
        return guesses

    def _match(
        self, detections: Sequence[Detection], boxes: np.ndarray
    ) -> tuple[dict[int, Track], np.ndarray]:
        """The track of each box that has one, corrected by it, and every box after filtering."""
        smooth = boxes.copy()
        if not (detections and (guesses := self._guesses())):
            return {}, smooth
        tracks, motions = zip(*guesses, strict=True)
        expected = predict(motions, self._time)
        if not (pairs := match(tracks, expected, self._interval, detections, boxes)):
            return {}, smooth
        rows, columns = np.transpose(pairs)
        points, noises = measure(boxes, self._frame)
        if len(pairs) >= CROWD:
            # A bump moves a stack by more than its boards are apart, but moves every sign alike.
            seen, guessed = points[columns], expected.mean[rows]
            pitch = np.median(seen[:, 1] / seen[:, 2] - guessed[:, 1] / guessed[:, 2].clip(1))
            steadied = levelled(motions, self._time, float(pitch))
            pairs = match(tracks, steadied, self._interval, detections, boxes) or pairs
            rows, columns = np.transpose(pairs)
        corrected = expected[rows].corrected(points[columns], noises[columns])
        for index, row in enumerate(rows):
            tracks[row].motion = corrected[index]
            if tracks[row].confirmed or tracks[row].name:
                self._speeds.append((self._time, corrected.mean[index, 5]))
        filtered = corrected.boxes(self._frame, boxes[columns])
        smooth[columns] = np.where(np.isnan(filtered), boxes[columns], filtered)
        return {column: tracks[row] for row, column in pairs}, smooth

    def _confirm(self, tracks: list[Track]) -> Iterator[Sign]:
        for track in tracks:
            if not track.confirmed and track.has_proved_itself(self._interval):
                track.confirmed = True
                yield track.sign(self.time_lapse)

    def _expected(self, tracks: list[Track], time: float, within: float) -> list[Detection]:
        tracks = [track for track in tracks if self._time - track.motion.time <= within]
        if not tracks:
            return []
        expected = predict([track.motion for track in tracks], time)
        boxes = expected.boxes(self._frame, np.array([track.box for track in tracks])) * self._scale
        return [
            track.detection(tuple(box))
            for track, box in zip(tracks, boxes.tolist(), strict=True)
            if not math.isnan(box[0]) and track.family != NO_SIGN
        ]

    def _close(self, tracks: list[Track], at_end: bool = False) -> None:
        for track in tracks:
            if not (track.confirmed and self._keep_signs) or track.is_no_sign:
                continue
            sign = track.sign(self.time_lapse)
            assert sign.ends
            if track.first_time - self._start <= FORGET_CONFIRMED:
                sign.ends.opening_scene = self._cuts.first
            if at_end:
                sign.ends.closing_scene = self._cuts.latest
            self._signs.append(sign)
        self._tracks = [track for track in self._tracks if track not in tracks]


def _holds(box: Box, others: np.ndarray) -> bool:
    return bool((intersections(np.array([box]), others) > INSIDE * areas(others)).any())
