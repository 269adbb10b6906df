"""Corners followed from one frame to a later one: all that is kept of the scenery's motion.

Coordinates are in lengths of the frame's longer side, from its centre.
"""

import math
from typing import Any

import cv2
import numpy as np

POINTS, FEWEST_POINTS = 48, 10
UNIT = 2**-15  # of a stored coordinate
# `advance` is the log of the scenery's growth: 0 while the car stands, and NaN if it is unknown.
# Of `points`, the first `count` are x and y at `began`, and at `ended`.
STEP = np.dtype(
    [
        *(("began", "<f8"), ("ended", "<f8"), ("advance", "<f4"), ("count", "<u2")),
        ("points", "<i2", (POINTS, 4)),
    ]
)
PIXELS = 512 * 288  # in which corners are followed
FOLLOWING: dict[str, Any] = {"winSize": (8, 8), "maxLevel": 4, "criteria": (3, 10, 0.02)}
INTERVAL = 0.095  # real seconds
FAST = 0.04  # flow, from which steps are shorter
IDLE = 3  # intervals to a step while the car stands
ROAD = 0.8  # of the height; below lie the bonnet and the camera's caption
STILL, MOVING = 0.0003, 0.0012
BESIDE = 0.15  # from the middle, which the vehicle ahead may fill
STILL_SHARE = 0.35


class FlowMeter:
    """A second of the video shows `time_lapse` real seconds."""

    def __init__(self, time_lapse: float = 1.0) -> None:
        self._interval = INTERVAL / time_lapse
        self._previous: tuple[float, np.ndarray] | None = None
        self._due = -math.inf

    def add(self, image: np.ndarray, time: float) -> np.ndarray | None:
        """The `STEP` that ends on this frame, if one is due and the picture can be followed."""
        if self._previous and self._previous[0] <= time < self._due:
            return None
        scale = min(math.sqrt(PIXELS / (image.shape[0] * image.shape[1])), 1)
        size = [max(round(side * scale / 2), 2) * 2 for side in image.shape[1::-1]]
        grey = cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_BGR2GRAY)
        previous, self._previous = self._previous, (time, grey)
        self._due = time + self._interval
        if previous is None or time <= previous[0] or previous[1].shape != grey.shape:
            return None
        points = _followed(previous[1], grey)
        if len(points) < FEWEST_POINTS:
            return None
        step = to_step(previous[0], time, points)
        if step["advance"] == 0:
            self._due = time + IDLE * self._interval
        elif _middle(np.abs(points[:, 2] - points[:, 0])) > FAST:
            self._due = time + (time - previous[0]) / 2
        return step


def to_step(began: float, ended: float, points: np.ndarray) -> np.ndarray:
    step = np.zeros((), STEP)
    flow = np.hypot(*(points[:, 2:] - points[:, :2]).T)
    step["began"], step["ended"], step["advance"] = began, ended, _advance(points, flow)
    if step["advance"] != 0 and _middle(flow) > MOVING:
        points = points[flow > STILL]  # Captions and dirt on the glass would hide a turn.
    step["count"] = count = min(len(points), POINTS)
    step["points"][:count] = np.rint(points[:count] / UNIT)
    return step


def _followed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    def follow(a: np.ndarray, b: np.ndarray, start: np.ndarray) -> np.ndarray:
        return cv2.calcOpticalFlowPyrLK(a, b, start, start.copy(), **FOLLOWING)[0]

    half = cv2.resize(before, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    corners = cv2.goodFeaturesToTrack(half[: int(ROAD * len(half))], POINTS * 4 // 3, 0.005, 10)
    if corners is None:
        return np.zeros((0, 4))
    start = 2 * corners.reshape(-1, 2) + 0.5
    end = follow(before, after, start)
    size = np.array(before.shape[::-1])
    sure = np.abs(follow(after, before, end) - start).max(1) < 0.4
    sure &= ((end > 2) & (end < size - 3)).all(1)
    return (np.hstack([start, end])[sure] - np.tile((size - 1) / 2, 2)) / size.max()


def _advance(points: np.ndarray, flow: np.ndarray) -> float:
    """Distances between corners do not change in a turn, and traffic seldom hides the roofs."""
    beside = np.abs(points[:, 0]) > BESIDE
    high = flow[beside & (points[:, 1] <= _middle(points[:, 1]))]
    if (high < STILL).sum() >= max(STILL_SHARE * len(high), 3):
        return 0.0
    if beside.sum() < 6:
        return math.nan
    ordered = points[beside][np.argsort(points[beside, 0])]
    half = len(ordered) // 2
    x0, y0, x1, y1 = (ordered[:half] - ordered[-half:]).T
    return math.log(_middle((np.hypot(x1, y1) + UNIT) / (np.hypot(x0, y0) + UNIT)))


def _middle(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])
