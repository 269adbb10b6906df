"""What a driver aid is told of the signs along the way."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import replace
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from tsdetect.results import Detection, Unit
from tsdetect.tracking.approach import Approach
from tsdetect.tracking.limits import SpeedLimit, changes_limit, limit_after
from tsdetect.tracking.motion import FrameSize
from tsdetect.tracking.tracker import FORGET_CONFIRMED, FORGET_RESTING

ABREAST = 0.25  # seconds between signs of one pole or gantry
SAME_POLE, SIDE_BY_SIDE = 1.0, 1.7  # sign widths

type Kind = Literal["seen", "named", "passed"]


@dataclass(frozen=True, slots=True)
class Event:
    """`speed_limit` is the limit in force after the event."""

    kind: Kind
    time: float
    sign: Detection
    speed_limit: SpeedLimit | None

    def to_json(self) -> str:
        """A line of `live --events`, without the newline."""
        event = replace(self, time=round(self.time, 4), sign=_rounded(self.sign))
        return json.dumps(asdict(event), default=float)


def _rounded(sign: Detection) -> Detection:
    return replace(
        sign,
        box=tuple(np.round(np.array(sign.box, float), 1).tolist()),
        score=round(float(sign.score), 4),
        name_score=round(float(sign.name_score), 4),
        plates=tuple(map(_rounded, sign.plates)),
    )


@dataclass(slots=True)
class _Followed:
    approach: Approach
    is_confirmed: bool = False
    is_passed: bool = False
    is_riding: bool = False
    told: tuple[str | None, float | None] = None, None

    @property
    def changes_limit(self) -> bool:
        approach = self.approach
        return changes_limit(approach.sign) and approach.is_at_our_road and not self.is_riding


class Announcer:
    """Turns the tracked detections of each frame into events, and keeps the limit in force.

    `local_unit` gives the unit of speed where the car is, for signs that do not show theirs.
    """

    def __init__(
        self, time_lapse: float = 1.0, local_unit: Callable[[], Unit | None] = lambda: None
    ) -> None:
        self.speed_limit: SpeedLimit | None = None
        self.time_lapse, self._local_unit = time_lapse, local_unit
        self._tracks: dict[int | None, _Followed] = {}

    def update(
        self,
        time: float,
        frame: FrameSize,
        detections: Sequence[Detection],
        confirmed: Collection[int | None],
        riding: Collection[int | None] = (),
    ) -> list[Event]:
        """`confirmed` are the tracks that the tracker became sure of on this frame, and `riding`
        those known to be on vehicles."""
        now = time * self.time_lapse
        self._see(now, frame, detections)
        for track, one in self._tracks.items():
            one.is_riding |= track in riding
        return [
            Event(kind, time, one.approach.sign, self.speed_limit)
            for kind, one in self._news(now, confirmed)
        ]

    def _see(self, now: float, frame: FrameSize, detections: Sequence[Detection]) -> None:
        self._tracks = {
            track: one
            for track, one in self._tracks.items()
            if now - one.approach.time <= (FORGET_RESTING if one.is_confirmed else FORGET_CONFIRMED)
        }
        for sign in detections:
            if sign.track not in self._tracks:
                self._tracks[sign.track] = _Followed(Approach(now, sign))
            self._tracks[sign.track].approach.see(now, sign, frame)

    def _news(
        self, now: float, confirmed: Collection[int | None]
    ) -> Iterator[tuple[Kind, _Followed]]:
        gone = []
        for track, one in self._tracks.items():
            if track in confirmed:
                one.is_confirmed = True
                yield "seen", one
            if not one.is_confirmed:
                continue
            approach = one.approach
            if one.told != (verdict := (approach.sign.name, approach.sign.value)):
                one.told = verdict
                if one.is_passed:  # It was taken to have gone while it was hidden.
                    self._obey(one)
                yield "named", one
            is_awaited = approach.time < now and not (one.is_passed or one.is_riding)
            if is_awaited and approach.passing.time <= now:
                gone.append(one)
        for one in sorted(gone, key=lambda one: one.approach.passing):
            one.is_passed = True
            self._obey(one)
            yield "passed", one

    def _obey(self, passed: _Followed) -> None:
        """Of signs abreast, a limit outranks an end, then the nearest lane's, then the upper."""
        if not passed.changes_limit:
            return
        abreast = [
            one
            for one in self._tracks.values()
            if one.is_confirmed
            and abs(one.approach.passing.time - passed.approach.passing.time) <= ABREAST
        ]
        if any(_are_stickers(passed.approach, one.approach) for one in abreast):
            return
        rivals = [one.approach for one in abreast if one.changes_limit]
        rivals = [one for one in rivals if limit_after(one.sign)] or rivals
        nearest = min(abs(one.passing.right) for one in rivals) + SAME_POLE
        pole = (one for one in rivals if abs(one.passing.right) <= nearest)
        limit = limit_after(max(pole, key=lambda one: one.passing.above).sign)
        self.speed_limit = limit and replace(limit, unit=limit.unit or self._local_unit())


def _are_stickers(one: Approach, other: Approach) -> bool:
    """Two limits side by side are a lorry's: over a road they would be a lane apart."""
    limits = {limit_after(one.sign), limit_after(other.sign)} - {None}
    return (
        len(limits) == 2
        and abs(one.passing.right - other.passing.right) <= SIDE_BY_SIDE
        and abs(one.passing.above - other.passing.above) <= 0.5
    )
