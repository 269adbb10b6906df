"""What a drive can tell of its camera.

The picture's point (x, y), at r from its centre, looks along (x, y, focal (1 - b - b^2 / 4))
with b = bulge r^2, in lengths of the frame's longer side. `bulge * focal^2` is 0 for a pinhole and
1/3 for an equidistant fisheye, which this follows to a fifth of a degree.
Axes are right, down and forward, the camera's or the car's.
"""

import math
from typing import NamedTuple

import numpy as np


class Camera(NamedTuple):
    log_focal: float = math.log(0.55)
    bulge: float = 0.45
    yaw: float = 0.0  # radians to the right of straight ahead
    pitch: float = 0.0  # up
    lever: float = 1.0  # metres ahead of the rear axle, so that it swings out in a turn
    delay: float = 0.0  # seconds by which the fixes are stamped late
    log_size: float = 0.0  # of this road's signs, against the usual
    roll: float = 0.0
    handedness: float = 1.0  # -1 if the picture is mirrored

    @property
    def focal(self) -> float:
        return math.exp(self.log_focal)

    @property
    def looks_back(self) -> bool:
        return math.cos(self.yaw) < 0

    @property
    def mount(self) -> np.ndarray:
        """Turns the camera's axes into the car's."""
        (cy, cp, cr), (sy, sp, sr) = (
            map(part, (self.yaw, self.pitch, self.roll)) for part in (math.cos, math.sin)
        )
        return (
            np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
            @ np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])
            @ np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
        )

    def mirrored(self) -> Camera:
        return self._replace(yaw=-self.yaw, roll=-self.roll, handedness=-self.handedness)

    def rays(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(3, ...) in the camera's axes."""
        bent = self.bulge * (x * x + y * y)
        return np.array([self.handedness * x, y, self.focal * (1 - bent - bent * bent / 4)])

    def sights(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bearings from the car's heading, and rises a metre."""
        right, down, forward = np.tensordot(self.mount, self.rays(x, y), 1)
        return np.arctan2(right, forward), -down / np.hypot(right, forward)
