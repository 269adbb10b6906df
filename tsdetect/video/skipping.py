"""Reach `--start` without decoding what lies before it, and still count frames exactly."""

from collections.abc import Iterable
from typing import NamedTuple

import av


class Entry(NamedTuple):
    """A key frame: the frames and seconds before it, and its timestamp in ticks and seconds."""

    frames: int
    seconds: float
    pts: int
    stamp: float


def last_key_frame(packets: Iterable[av.Packet], first_pts: int, seconds: float) -> Entry | None:
    """The last key frame in the first `seconds`, or None if timestamps cannot be trusted."""
    stamps: list[int] = []
    key = previous_dts = None
    for packet in packets:
        if not packet.size:
            continue
        if packet.pts is None:
            return None
        tick = float(packet.time_base)
        wanted_pts = first_pts + seconds / tick
        if packet.dts is not None:
            if previous_dts is not None and packet.dts <= previous_dts:
                return None
            if packet.dts > wanted_pts:
                break
            previous_dts = packet.dts
        if packet.is_keyframe and first_pts < packet.pts <= wanted_pts:
            key = packet.pts
        stamps.append(packet.pts)
    if key is None:
        return None
    frames = sum(first_pts <= pts < key for pts in stamps)
    return Entry(frames, (key - first_pts) * tick, key, key * tick)
