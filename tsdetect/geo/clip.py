"""What is known of a clip before it is placed on a route, and what is known after."""

from collections.abc import Sequence
from typing import NamedTuple

from tsdetect.errors import TsdetectError
from tsdetect.geo.clock import Clock
from tsdetect.geo.egomotion import Step
from tsdetect.geo.route import Route
from tsdetect.video.lapse import TimeLapse

SAME_LENGTH = 3.0  # seconds by which a track made for a clip may differ from it
ASK_RATE = "give --time-lapse FACTOR, the real seconds in a second of video"


class Undecided(TsdetectError):
    """The witnesses leave more than one answer. The message names the option that settles it."""


class Clip(NamedTuple):
    """`offset` is the user's correction of the clock, and `clock_error` a neighbouring clip's."""

    duration: float
    lapse: TimeLapse
    clock: Clock | None
    steps: Sequence[Step]
    offset: float | None
    clock_error: float | None

    @property
    def has_exact_rate(self) -> bool:
        return self.lapse.witness in ("option", "tags")

    def whole_rate(self, seconds: float) -> int | None:
        """The whole factor, as cameras offer, by which the clip would last about `seconds`."""
        rate = round(seconds / self.duration)
        return rate if rate and abs(rate * self.duration - seconds) <= max(2, rate / 15) else None


class Placement(NamedTuple):
    """Time zero of the clip is `start` on `route`, whose times are UTC if it `is_dated`."""

    route: Route
    start: float
    witness: str
    lapse: TimeLapse
    is_dated: bool = True

    def time_of(self, seconds: float) -> float:
        return self.start + seconds * self.lapse.factor
