"""A made-up road with known truth: where the car is, and where every sign is in its picture."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import gpxpy.gpx
import numpy as np

from tsdetect.results import Box

START = datetime(2026, 6, 14, 9, 30, tzinfo=UTC)
ORIGIN = 53.2140, 9.8620
BEARING = math.radians(62)
EARTH_RADIUS = 6_371_000.0
CAMERA_HEIGHT = 1.35
NEAR, FAR = 1.0, 170.0
WIPER_PERIOD, WIPER_SWEEP = 1.7, 0.8

DRAWINGS = {
    "prohibitory": [f"regulatory--maximum-speed-limit-{n}--g1" for n in (30, 50, 60, 70, 80, 100)]
    + ["regulatory--no-overtaking--g1"],
    "danger": [
        f"warning--{meaning}--g1"
        for meaning in ("roadworks", "children", "curve-left", "other-danger", "wild-animals")
    ],
    "mandatory": [
        f"regulatory--{meaning}--g1"
        for meaning in ("keep-right", "go-straight", "roundabout", "turn-right-ahead")
    ],
    "priority": ["regulatory--priority-road--g1"],
    "yield": ["regulatory--yield--g1"],
    "stop": ["regulatory--stop--g1"],
    "no-entry": ["regulatory--no-entry--g1"],
}
FAMILY_OF = {drawing: family for family, drawings in DRAWINGS.items() for drawing in drawings}


@dataclass(frozen=True)
class RoadSign:
    """Metres: `along` the road, to the right `side` of the car's lane, centre `height`."""

    drawing: str
    along: float
    side: float
    height: float
    width: float = 0.75
    skew: float = 0.0  # degrees from facing along the road; only a `MountedDrive` shows it

    @property
    def family(self) -> str:
        return FAMILY_OF[self.drawing]

    @property
    def name(self) -> str:
        return self.drawing.rpartition("--")[0]

    @property
    def tall(self) -> float:
        return self.width * (0.88 if self.family in ("danger", "yield") else 1.0)


@dataclass
class Drive:
    """`stop` is when the car stands, and `lorry` when one crosses close in front of it."""

    signs: list[RoadSign]
    seconds: float
    speed: float
    rate: float = 30.0
    seed: int = 0
    bend: float = 6.0
    bumps: float = 1.0
    stop: tuple[float, float] | None = None
    lorry: tuple[float, float] | None = None
    wiper: bool = False
    size: tuple[int, int] = (1280, 720)
    _clock: np.ndarray = field(init=False, repr=False)
    _travelled: np.ndarray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._clock = np.arange(0, self.seconds + 2, 0.01)
        speeds = np.full(len(self._clock), float(self.speed))
        if self.stop:
            away = np.maximum(self.stop[0] - self._clock, self._clock - self.stop[1])
            speeds = np.clip(3.5 * away, 0, self.speed)
        self._travelled = np.cumsum(speeds) * 0.01

    @property
    def times(self) -> list[float]:
        return (np.arange(round(self.seconds * self.rate)) / self.rate).tolist()

    @property
    def focal(self) -> float:
        return 0.8 * self.size[0]

    def along(self, time: float) -> float:
        return float(np.interp(time, self._clock, self._travelled))

    def swing(self, along: np.ndarray | float) -> np.ndarray:
        """How far the road has wound to the right."""
        return self.bend * np.sin(np.asarray(along) / 65 + self.seed)

    def attitude(self, time: float) -> tuple[float, float]:
        """Yaw and pitch in radians. Bumps belong to the road, so a standing car is still."""
        along = self.along(time)
        yaw = math.atan(self.bend / 65 * math.cos(along / 65 + self.seed))
        return yaw, self.bumps * (0.003 * math.sin(along * 0.55) + 0.0012 * math.sin(along * 1.9))

    def project(self, time: float, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels and depths of points given as (..., 3) of along, side and height."""
        here, (yaw, pitch) = self.along(time), self.attitude(time)
        ahead = points[..., 0] - here
        right = self.swing(points[..., 0]) + points[..., 1] - self.swing(here)
        depth = ahead * math.cos(yaw) + right * math.sin(yaw)
        scale = self.focal / np.maximum(depth, NEAR / 2)
        u = self.size[0] / 2 + (right * math.cos(yaw) - ahead * math.sin(yaw)) * scale
        v = 0.56 * self.size[1] + self.focal * pitch + (CAMERA_HEIGHT - points[..., 2]) * scale
        return np.stack([u, v], axis=-1), depth

    def boxes(self, time: float) -> dict[int, Box]:
        """The box of every sign that is wholly in the picture, hidden or not, by its index."""
        centres = np.array([(s.along, s.side, s.height) for s in self.signs]).reshape(-1, 3)
        pixels, depths = self.project(time, centres)
        found = {}
        for index in np.flatnonzero((depths > NEAR) & (depths < FAR)).tolist():
            sign, (u, v) = self.signs[index], pixels[index].tolist()
            half = self.focal / float(depths[index]) / 2
            across, down = sign.width * half, sign.tall * half
            if across <= u <= self.size[0] - across and down <= v <= self.size[1] - down:
                found[index] = u - across, v - down, u + across, v + down
        return found

    def obstacles(self, time: float) -> dict[str, np.ndarray]:
        """The outlines of what hides the road at this moment."""
        width, height = self.size
        outlines = {}
        if self.lorry and self.lorry[0] < time < self.lorry[1]:
            # It pulls in from the right, waits, and backs out again.
            left = max(1 - min(time - self.lorry[0], self.lorry[1] - time) / 1.5, 0.52)
            corners = [(left, 0.12), (1, 0.12), (1, 0.74), (left, 0.74)]
            outlines["lorry"] = np.array(corners) * self.size
        if self.wiper and (phase := time % WIPER_PERIOD / WIPER_SWEEP) < 1:
            angle = 2.4 * math.sin(math.pi * phase)
            pivot = np.array([0.55 * width, 1.15 * height])
            arm = np.array([math.cos(angle), -math.sin(angle)]) * 1.15 * height
            blade = np.array([-arm[1], arm[0]]) * 0.045
            outlines["wiper"] = pivot + np.array([blade, arm + blade, arm - blade, -blade])
        return outlines

    def position(self, time: float) -> tuple[float, float]:
        ahead = self.along(time)
        right = float(self.swing(ahead))
        north = ahead * math.cos(BEARING) - right * math.sin(BEARING)
        east = ahead * math.sin(BEARING) + right * math.cos(BEARING)
        east /= math.cos(math.radians(ORIGIN[0]))
        return (
            ORIGIN[0] + math.degrees(north / EARTH_RADIUS),
            ORIGIN[1] + math.degrees(east / EARTH_RADIUS),
        )

    def gpx(self) -> str:
        return gpx_of([self.position(second) for second in range(math.ceil(self.seconds) + 1)])


def gpx_of(positions: list[tuple[float, float]]) -> str:
    """One fix a second, as a logger writes them."""
    points = [
        gpxpy.gpx.GPXTrackPoint(
            *(round(degrees, 7) for degrees in position), time=START + timedelta(seconds=second)
        )
        for second, position in enumerate(positions)
    ]
    gpx = gpxpy.gpx.GPX()
    gpx.creator = "tsdetect"
    gpx.tracks.append(gpxpy.gpx.GPXTrack("A rendered drive on a made-up road"))
    gpx.tracks[0].segments.append(gpxpy.gpx.GPXTrackSegment(points))
    return gpx.to_xml() + "\n"


def random_drive(seed: int, poles: int = 12) -> Drive:
    """Successive seeds go through the frame rates, with and without a stop, a lorry or wipers."""
    random = np.random.default_rng(seed)
    speed = random.uniform(8, 28)
    places = 45 + np.cumsum(random.uniform(16, 34, poles))
    signs = []
    for along in places:
        side = random.uniform(2.8, 4.5) if random.random() < 0.8 else random.uniform(-7.0, -6.2)
        width = random.uniform(0.6, 0.9)
        for level in range(1 + (random.random() < 0.5)):
            drawing = str(random.choice(list(FAMILY_OF)))
            signs.append(RoadSign(drawing, along, side, 2.3 + level * 1.05 * width, width))
    seconds, stop, lorry = places[-1] / speed, None, None
    if seed % 3 == 0:
        halt = places[poles * 2 // 3] - random.uniform(10, 18)
        arrival, wait = halt / speed + speed / 7, random.uniform(7, 9)
        stop, seconds = (arrival, arrival + wait), seconds + wait + speed / 3.5
        lorry = (arrival + 1.5, arrival + wait - 1) if seed % 2 == 0 else None
    return Drive(
        signs,
        seconds,
        speed,
        rate=(10, 30, 60, 15, 25)[seed % 5],
        seed=seed,
        bend=random.uniform(0, 14),
        bumps=random.uniform(0.5, 2),
        stop=stop,
        lorry=lorry,
        wiper=seed % 4 == 1,
    )
