"""The camera's own stops and turns, as the picture shows them.

Forward travel moves a point at (x, y) from the picture's centre along its ray, by an amount that
depends on its distance. Turning and pitching add the same (a, b) to every point. So its flow
(u, v) obeys  u y - v x = a y - b x,  whatever its distance, which is linear in a and b.
"""

import math

import cv2
import numpy as np

# Seconds of the file at its start and end, the turn to the right, and the flow, in frame widths.
type Step = tuple[float, float, float, float]

WIDTH = 192
INTERVAL = 0.19  # seconds; fast motion, as in a time-lapse, is measured on every frame
FAST = 0.06  # frame widths a step
CORNERS, FEWEST_CORNERS = 60, 12
ROAD = 0.8  # of the height; below lie the bonnet and the camera's caption


class EgoMotionMeter:
    """Collects `steps`. Frames too dark or blurred to follow leave gaps."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._previous: tuple[float, np.ndarray] | None = None
        self._due = -math.inf

    def add(self, image: np.ndarray, time: float) -> None:
        if time < self._due:
            return
        height = min(max(round(WIDTH * image.shape[0] / image.shape[1]), 16), 2 * WIDTH)
        # Averaging a 2x2 sample of each cell costs a small part of averaging every pixel.
        sample = cv2.cvtColor(cv2.resize(image, (2 * WIDTH, 2 * height)), cv2.COLOR_BGR2GRAY)
        small = cv2.resize(sample, (WIDTH, height), interpolation=cv2.INTER_AREA)
        previous, self._previous = self._previous, (time, small)
        self._due = time
        if previous is None or time <= previous[0]:
            return
        corners = cv2.goodFeaturesToTrack(previous[1][: int(ROAD * height)], CORNERS, 0.02, 7)
        if corners is None or len(corners) < FEWEST_CORNERS:
            self._due += INTERVAL
        elif motion := _motion(previous[1], small, corners):
            self.steps.append((previous[0], time, *motion))
            self._due += (time - previous[0]) * FAST / max(motion[1], 1e-6) / 2
            self._due = min(self._due, time + INTERVAL)


def _motion(
    before: np.ndarray, after: np.ndarray, corners: np.ndarray
) -> tuple[float, float] | None:
    def follow(a: np.ndarray, b: np.ndarray, points: np.ndarray) -> np.ndarray:
        return cv2.calcOpticalFlowPyrLK(a, b, points, points.copy(), winSize=(9, 9))[0]

    moved = follow(before, after, corners)
    sure = np.abs(follow(after, before, moved) - corners).reshape(-1, 2).max(1) < 0.5
    if sure.sum() < max(FEWEST_CORNERS, len(sure) / 3):
        return None
    start, end = corners.reshape(-1, 2)[sure], moved.reshape(-1, 2)[sure]
    x, y = ((start + end) / 2 - np.array(before.shape[::-1]) / 2).T
    u, v = (end - start).T
    across = np.column_stack([y, -x]) / (np.hypot(x, y)[:, None] + 1)
    seen = across[:, 0] * u + across[:, 1] * v
    shift = np.array([np.median(u), np.median(v)])
    for scale in (2.0, 1.0, 0.5, 0.25, 0.25):  # Other traffic fits no such model.
        weighted = across.T / (1 + ((seen - across @ shift) / scale) ** 2) ** 2
        shift = np.linalg.solve(
            weighted @ across + 1e-3 * np.eye(2), weighted @ seen + 1e-3 * shift
        )
    flow = np.quantile(np.hypot(u, v), 0.25)  # Traffic may cross most of a standing car's view.
    return round(-float(shift[0]) / WIDTH, 5), round(float(flow) / WIDTH, 5)
