"""Reach `--start` without decoding what lies before it, and still count frames exactly."""

from collections.abc import Iterable
from typing import NamedTuple

import av


class Entry(NamedTuple):
    """A key frame: how many packets and frames come before it, and its timestamp."""

    packets: int
    frames: int
    pts: int


def last_key_frame(packets: Iterable[av.Packet], first_pts: int, wanted_pts: int) -> Entry | None:
    """The last key frame up to `wanted_pts`, or None if the timestamps cannot be trusted."""
    stamps: list[int] = []
    key = previous_dts = None
    for packet in packets:
        if packet.pts is None:
            return None
        if packet.dts is not None:
            if previous_dts is not None and packet.dts <= previous_dts:
                return None
            if packet.dts > wanted_pts:
                break
            previous_dts = packet.dts
        if packet.is_keyframe and first_pts < packet.pts <= wanted_pts:
            key = len(stamps)
        stamps.append(packet.pts)
    if key is None:
        return None
    return Entry(key, sum(first_pts <= pts < stamps[key] for pts in stamps), stamps[key])
