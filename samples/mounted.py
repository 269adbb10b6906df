"""A drive filmed as dashcams film: through any lens, on a skewed mount, with a noisy receiver."""

import cmath
import math
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from samples.world import (
    BEARING,
    CAMERA_HEIGHT,
    EARTH_RADIUS,
    FAR,
    NEAR,
    ORIGIN,
    START,
    Drive,
    RoadSign,
    gpx_of,
    random_drive,
)
from tsdetect.geo.route import Fix
from tsdetect.results import Box

OUTLINE = np.linspace(0, math.tau, 16, endpoint=False)


@dataclass(frozen=True)
class Camera:
    """Degrees. `view` is across the frame, and a `fisheye` is equidistant."""

    view: float = 64.0
    fisheye: bool = False
    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0
    mirrored: bool = False


@dataclass
class MountedDrive(Drive):
    """With `rear`, the car drives the road the other way, and its camera looks back."""

    camera: Camera = Camera()
    rear: bool = False

    @property
    def focal(self) -> float:
        half = math.radians(self.camera.view) / 2
        return self.size[0] / 2 / (half if self.camera.fisheye else math.tan(half))

    def along(self, time: float) -> float:
        return super().along(self.seconds - time if self.rear else time)

    @cached_property
    def pose(self):
        """For a time: the camera's place, and the matrix from the world's axes to its own."""
        camera = self.camera
        mount = Rotation.from_euler("YXZ", [camera.yaw, camera.pitch, camera.roll], degrees=True)

        @lru_cache(4)
        def pose(time: float) -> tuple[np.ndarray, np.ndarray]:
            here = self.along(time)
            attitude = Rotation.from_euler("YX", self.attitude(time)) * mount
            return np.array([self.swing(here), -CAMERA_HEIGHT, here]), attitude.as_matrix()

        return pose

    def project(self, time: float, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        place, axes = self.pose(time)
        along, side, height = np.moveaxis(points, -1, 0)
        seen = (np.stack([self.swing(along) + side, -height, along], axis=-1) - place) @ axes
        flat, depth = seen[..., :2], seen[..., 2:]
        if self.camera.fisheye:
            off = np.linalg.norm(flat, axis=-1, keepdims=True) + 1e-9
            flat = flat / off * np.arctan2(off, depth)
        else:
            flat = flat / np.maximum(depth, NEAR / 10)
        flat[..., 0] *= -1 if self.camera.mirrored else 1
        return np.divide(self.size, 2) + self.focal * flat, depth[..., 0]

    def face(self, sign: RoadSign, across: np.ndarray, up: np.ndarray) -> np.ndarray:
        """Points of a sign's face, from -1 to 1 each way, as along, side and height."""
        turn = self._look(sign)
        along = sign.along - across * sign.width / 2 * math.sin(turn)
        side = self.swing(sign.along) + sign.side + across * sign.width / 2 * math.cos(turn)
        return np.stack([along, side - self.swing(along), sign.height + up * sign.tall / 2], -1)

    def boxes(self, time: float) -> dict[int, Box]:
        here = self.along(time)
        near = [index for index, sign in enumerate(self.signs) if 0 < sign.along - here < FAR]
        pixels, depths = self.project(time, self._outlines[near])
        low, high = pixels.min(1), pixels.max(1)
        is_whole = (depths.min(1) > NEAR) & ((low >= 0) & (high <= self.size)).all(1)
        return {near[i]: (*low[i].tolist(), *high[i].tolist()) for i in np.flatnonzero(is_whole)}

    def sign_position(self, index: int) -> tuple[float, float]:
        sign = self.signs[index]
        return _degrees(complex(sign.along, self.swing(sign.along) + sign.side))

    def sign_facing(self, index: int) -> float:
        return math.degrees(BEARING + self._look(self.signs[index]) + math.pi) % 360

    def sign_side(self, index: int) -> str:
        sign = self.signs[index]
        if sign.height > 5:
            return "overhead"
        return "right" if (sign.side > 0) != self.rear else "left"

    def fixes(self, noise: float = 0.0, seed: int = 0, memory: float = 30.0) -> list[Fix]:
        """One a second, off by `noise` metres an axis. An error fades in `memory` seconds."""
        random = np.random.default_rng([self.seed, seed])
        kept, fixes = math.exp(-1 / max(memory, 1e-3)), []
        error = complex(*random.normal(0, noise, 2))
        for second in range(math.floor(self.seconds) + 1):
            here = self.along(second)
            place = _degrees(complex(here, self.swing(here)) + error)
            fixes.append(Fix((START + timedelta(seconds=second)).timestamp(), *place))
            error = kept * error + complex(*random.normal(0, noise * math.sqrt(1 - kept**2), 2))
        return fixes

    def gpx(self, noise: float = 0.0, seed: int = 0, memory: float = 30.0) -> str:
        return gpx_of([fix[1:3] for fix in self.fixes(noise, seed, memory)])

    @cached_property
    def _outlines(self) -> np.ndarray:
        faces = [self.face(sign, np.cos(OUTLINE), np.sin(OUTLINE)) for sign in self.signs]
        return np.reshape(faces, (-1, len(OUTLINE), 3))

    def _look(self, sign: RoadSign) -> float:
        """Radians from the road's overall direction to that of a square look at the sign."""
        road = math.atan(self.bend / 65 * math.cos(sign.along / 65 + self.seed))
        return road + math.radians(sign.skew)


def _degrees(place: complex) -> tuple[float, float]:
    place *= cmath.rect(1 / EARTH_RADIUS, BEARING)
    east = place.imag / math.cos(math.radians(ORIGIN[0]))
    return ORIGIN[0] + math.degrees(place.real), ORIGIN[1] + math.degrees(east)


def mounted_drive(seed: int, poles: int = 12) -> MountedDrive:
    """`random_drive`, with a random camera. One pole in ten is a gantry, and one is turned away."""
    drive, random = random_drive(seed, poles), np.random.default_rng([seed, 1])
    view = random.uniform(60, 140)
    camera = Camera(view, view > random.uniform(80, 130), *random.uniform(-1, 1, 3) * (10, 6, 4))
    signs = []
    for along in sorted({sign.along for sign in drive.signs}):
        pole = [sign for sign in drive.signs if sign.along == along]
        kind, skew = random.random(), random.normal(0, 6)
        if kind < 0.1:
            signs.append(replace(pole[0], side=random.uniform(-3, 1), height=6.0, width=1.0))
        else:
            skew = math.copysign(random.uniform(25, 45), pole[0].side) if kind < 0.2 else skew
            signs += [replace(sign, skew=skew) for sign in pole]
    return MountedDrive(
        *(signs, math.ceil(drive.seconds), drive.speed, drive.rate, seed, drive.bend, drive.bumps),
        *(drive.stop, drive.lorry, drive.wiper),
        camera=camera,
    )
