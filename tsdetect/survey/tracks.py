"""Between a survey and `placing`: its sightings as tracks, which of them ride, and their spots."""

import numpy as np

from tsdetect.geo.clip import Placement
from tsdetect.geo.route import Position
from tsdetect.placing.bearings import Track
from tsdetect.placing.drives import Spot
from tsdetect.survey.footage import SIGHTING, Footage
from tsdetect.survey.stored import CAMERA_TO_SIGN, Survey
from tsdetect.tracking.flow import STEP
from tsdetect.tracking.riding import SCENERY, Riders
from tsdetect.tracking.signs import Sign

EDGE = 0.002  # of the frame: a box this near its edge may be cut off
TICK = 0.1  # real seconds
BLIND_PACE = 3.0  # metres a second, from which fixes alone show that the car moves


def tracks_of(footage: Footage, signs: list[Sign]) -> list[Track]:
    """Times are the file's. The track of a sign that has no sightings is empty."""
    seen = np.frombuffer(footage.sightings, SIGHTING)
    seen = seen[np.lexsort((seen["time"], seen["sign"]))]
    numbers = [sign.track or 0 for sign in signs]
    ends = (np.searchsorted(seen["sign"], numbers, side) for side in ("left", "right"))
    return [
        as_track(sign.family, seen["time"][low:high], seen["box"][low:high], footage.aspect)
        for sign, low, high in zip(signs, *ends, strict=True)
    ]


def as_track(family: str, times: np.ndarray, boxes: np.ndarray, aspect: float) -> Track:
    """`boxes` are in fractions of a frame that is `aspect` times as high as it is wide."""
    is_cut_off = ((boxes < EDGE) | (boxes > 1 - EDGE)).any(1)
    boxes = (boxes - 0.5) * np.array([1, aspect] * 2) / max(aspect, 1)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1e-4)
    return Track(family, times, boxes, is_cut_off)


def put(sign: Sign, camera: Position | None, spot: Spot | None) -> None:
    """Without a `spot`, all that is known is that the sign is near the camera."""
    sign.camera_latitude, sign.camera_longitude, sign.heading = camera or (None,) * 3
    spot = spot or (camera and Spot(*camera[:2], CAMERA_TO_SIGN))
    sign.latitude, sign.longitude, sign.accuracy_m, sign.facing, sign.side = (
        spot[:5] if spot else (None,) * 5
    )


def find_riders(survey: Survey, tracks: list[Track], placed: Placement | None) -> set[int]:
    """The indices of the tracks that ride. Where the picture is blind, the route stands in."""
    if not (ends := [time for track in tracks for time in (*track.times[:1], *track.times[-1:])]):
        return set()
    lapse = placed.lapse.factor if placed else survey.lapse.factor
    steps = np.frombuffer(survey.footage.flow, STEP)
    steps = steps[np.isfinite(steps["advance"])]
    times = np.arange(min(ends), max(ends) + 1, TICK / lapse)
    pace = np.zeros(len(times))
    if placed:
        real = placed.start + times * lapse
        pace = np.nan_to_num(np.abs(placed.route.metres(real + 2) - placed.route.metres(real - 2)))
        pace *= (pace > 4 * BLIND_PACE) / 4 * np.copysign(1, steps["advance"].sum())
    if len(steps):
        step = steps[np.searchsorted(steps["ended"], times).clip(max=len(steps) - 1)]
        seconds = (step["ended"] - step["began"]) * lapse
        is_seen = (step["began"] <= times) & (times <= step["ended"])
        pace = np.where(is_seen, SCENERY * step["advance"] / seconds, pace)
    metres = np.cumsum(pace) * TICK
    riding = set()
    for index, (family, when, boxes, _) in enumerate(tracks):
        riders = Riders(lapse)
        places, sizes = boxes[:, 0::2].mean(1), (boxes[:, 2:] - boxes[:, :2]).max(1)
        for view in np.column_stack([when, np.interp(when, times, metres), places, sizes]).tolist():
            riders.see(index, family, *view)
        riding |= riders.riding
    return riding
