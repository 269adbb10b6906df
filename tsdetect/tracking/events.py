"""What a driver aid is told of the signs along the way."""

from dataclasses import dataclass
from typing import Literal

from tsdetect.results import Detection, Unit


@dataclass(frozen=True, slots=True)
class SpeedLimit:
    value: float
    unit: Unit | None


@dataclass(frozen=True, slots=True)
class Event:
    """`speed_limit` is the limit in force after the event."""

    kind: Literal["seen", "named", "passed"]
    time: float
    sign: Detection
    speed_limit: SpeedLimit | None
