"""Paints a drive's frames: sky, road, houses, trees and signs, far to near."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from samples.mounted import MountedDrive
from samples.world import FAR, NEAR, START, Drive, RoadSign
from tsdetect.datasets.pictograms import load_pictogram

HAZE = np.array([228.0, 220, 208])
WALLS = (196, 214, 226), (206, 212, 214), (140, 160, 188), (176, 204, 214), (190, 190, 182)
ROOFS = (78, 88, 126), (84, 80, 82), (70, 84, 108)
SUBPIXEL_BITS = 4
CORNERS = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)])  # right and up


def _noise(
    random: np.random.Generator, shape: tuple[int, int], cells: tuple[int, int]
) -> np.ndarray:
    """Smooth noise with five octaves of detail."""
    octaves = (random.normal(size=(cells[0] << n, cells[1] << n)) * 0.55**n for n in range(5))
    return np.sum([cv2.resize(o, shape[::-1], interpolation=cv2.INTER_CUBIC) for o in octaves], 0)


def _landscape(random: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Sky, hills and fields, twice the frame's size, with the horizon in the middle."""
    rows = np.arange(-height, height)[:, None] / height
    shape = 2 * height, 2 * width

    def mix(base: np.ndarray, colour: tuple | np.ndarray, share: np.ndarray) -> np.ndarray:
        return base + (np.array(colour) - base) * np.clip(share, 0, 1)[..., None]

    view = mix(HAZE + 10, (214, 156, 104), np.abs(rows * 1.6) ** 0.7)
    view = mix(view, (250, 248, 247), (_noise(random, shape, (14, 9)) - 0.35) * 0.75)
    for rise, colour in ((0.075, (196, 182, 162)), (0.035, (150, 158, 128))):
        ridge = -rise * (1 + 0.3 * _noise(random, (1, shape[1]), (1, 9)))
        view = mix(view, colour, (rows - ridge) * height)
    fields = mix(np.array([132.0, 166, 146]), (58, 116, 86), np.abs(rows * 4) ** 0.6)
    return np.where(rows[..., None] > 0, fields, view).astype(np.uint8)


def _tree(random: np.random.Generator) -> np.ndarray:
    sprite = np.zeros((512, 384, 4), np.uint8)
    cv2.fillConvexPoly(
        sprite, np.array([(180, 511), (204, 511), (196, 200), (188, 200)]), (48, 60, 74, 255)
    )
    leaf = np.array([52, 112, 78]) * random.uniform(0.8, 1.2, 3) ** 0.6
    for x, y in random.uniform(-1, 1, (70, 2)):
        if x * x + y * y > 1:
            continue
        for dx, dy in random.normal(0, 15, (130, 2)):
            light = 0.95 - 0.2 * x - 0.25 * y - (dx + dy) / 110 + random.normal(0, 0.08)
            centre = round(192 + 140 * x + dx), round(205 + 158 * y + dy)
            cv2.circle(sprite, centre, 4, (*(leaf * light).tolist(), 255), -1, cv2.LINE_AA)
    return sprite


def _halvings(sprite: np.ndarray) -> list[np.ndarray]:
    levels = [sprite]
    while min(levels[-1].shape[:2]) > 8:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return levels


class Painter:
    def __init__(self, drive: Drive, pictograms: Path) -> None:
        self.drive = drive
        random = np.random.default_rng(drive.seed)
        self._landscape = _landscape(random, *drive.size)
        self._faces = {}
        for drawing in {sign.drawing for sign in drive.signs}:
            face = load_pictogram(pictograms / f"{drawing}.svg", 256)
            face[..., :3] = face[..., :3] * 0.88 + 10  # paint in daylight, not ink on a screen
            self._faces[drawing] = _halvings(cv2.cvtColor(face, cv2.COLOR_RGBA2mRGBA))
        things = [(sign.along, partial(self._sign, sign)) for sign in drive.signs]
        things += [(sign.along + 0.05, partial(self._pole, sign)) for sign in drive.signs]
        self._shadows: list[tuple[float, float]] = []
        self._things = sorted([*things, *self._scenery(random)], key=lambda thing: -thing[0])
        self._image, self._time = self._landscape, 0.0

    def frame(self, time: float) -> np.ndarray:
        drive, (width, height) = self.drive, self.drive.size
        self._image, self._time, here = self._backdrop(time), time, drive.along(time)
        self._road(here)
        for along, paint in self._things:
            if here - 6 < along < here + FAR:
                paint()
        for kind, outline in drive.obstacles(time).items():
            self._fill(outline, (26, 25, 24) if kind == "wiper" else (188, 190, 186))
        bonnet = (width // 2, round(1.09 * height)), (round(0.62 * width), round(0.15 * height))
        cv2.ellipse(self._image, *bonnet, 0, 180, 360, (52, 43, 38), -1, cv2.LINE_AA)
        caption = f"RENDERED DRIVE   {START:%Y-%m-%d}   pictograms: Mapillary (MIT)"
        place = round(0.33 * width), height - 12
        cv2.putText(
            self._image, caption, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (190,) * 3, 1, cv2.LINE_AA
        )
        return self._image

    def _backdrop(self, time: float) -> np.ndarray:
        drive, (width, height) = self.drive, self.drive.size
        yaw, pitch = drive.attitude(time)
        left = round(width / 2 + drive.focal * yaw)
        top = round(0.44 * height - drive.focal * pitch)
        return self._landscape[top : top + height, left : left + width].copy()

    def _scenery(self, random: np.random.Generator) -> Iterator[tuple[float, Callable[[], None]]]:
        trees = [_halvings(_tree(random)) for _ in range(4)]
        end = self.drive.along(self.drive.seconds) + FAR
        for direction, verge in ((1, 9.0), (-1, -12.0)):
            along = 4.0
            while along < end:
                side = verge + direction * random.uniform(0, 4)
                if random.random() < 0.35:
                    colours = WALLS[random.integers(len(WALLS))], ROOFS[random.integers(len(ROOFS))]
                    floors = int(random.integers(1, 3))
                    yield along, partial(self._house, along, side + direction, floors, *colours)
                    along += random.uniform(15, 20)
                else:
                    tall, tree = random.uniform(6, 10), trees[random.integers(len(trees))]
                    yield (
                        along,
                        partial(self._sprite, tree, (along, side, tall / 2), tall * 0.75, tall),
                    )
                    self._shadows.append((along, side))
                    along += random.uniform(6, 13)

    def _road(self, here: float) -> None:
        def strip(alongs: np.ndarray, left: float, right: float, colour: tuple) -> None:
            there = [(along, left, 0) for along in alongs]
            self._surface([*there, *((along, right, 0) for along in alongs[::-1])], colour, 0)

        turn = np.linspace(0, 2 * np.pi, 16)
        for along, side in self._shadows:
            if here + 6 < along < here + 90:
                ring = [along + 2 * np.sin(turn), side + 0.6 + 2.3 * np.cos(turn), 0 * turn]
                self._surface(np.transpose(ring), (58, 98, 74))
        whole = here + np.geomspace(2.5, FAR + 60, 40)
        strip(whole, -7.6, 4.9, (158, 164, 168))
        for slab in np.arange(here // 2 * 2 + 4, here + 36, 2):
            strip(np.array([slab, slab + 0.05]), -7.6, 4.9, (140, 146, 150))
        strip(whole, -5.85, 2.35, (186, 190, 192))
        strip(whole, -5.65, 2.15, (98, 95, 94))
        for wheel in (-4.3, -2.7, -0.8, 0.8):
            strip(whole, wheel - 0.3, wheel + 0.3, (94, 91, 90))
        for edge in (-5.35, 1.75):
            strip(whole, edge, edge + 0.12, (218, 222, 222))
        for dash in np.arange(here // 9 * 9, here + 120, 9):
            if dash + 3 > here + 2.5:
                strip(np.array([max(dash, here + 2.5), dash + 3]), -1.81, -1.69, (222, 226, 226))

    def _house(self, along: float, side: float, floors: int, wall: tuple, roof: tuple) -> None:
        out = np.sign(side)
        far, back, middle, eaves = along + 10, side + 7 * out, side + 3.5 * out, 2.8 * floors + 0.4
        self._upright(
            (along, side), (far, side), 0, eaves, np.array(wall) * (0.72 if out < 0 else 0.86)
        )
        gable = [(side, 0), (side, eaves), (middle, eaves + 3), (back, eaves), (back, 0)]
        self._surface([(along, x, y) for x, y in gable], wall)
        lip, near, end = side - 0.4 * out, along - 0.4, far + 0.4
        slope = [(near, lip, eaves - 0.3), (end, lip, eaves - 0.3), (end, middle, eaves + 3.2)]
        self._surface([*slope, (near, middle, eaves + 3.2)], roof)
        barge = [(lip, -0.3), (middle, 3.2), (back + 0.4 * out, -0.3), (middle, 2.85)]
        self._surface([(near, x, eaves + y) for x, y in barge], np.array(roof) * 0.7)
        for sill in 1.0 + 2.8 * np.arange(floors):
            for rim, colour in ((0.1, (232, 234, 234)), (0.0, (104, 86, 72))):
                low, high = sill - rim, sill + 1.3 + rim
                for x in along + np.array([1.5, 4.5, 7.5]):
                    self._upright((x - rim, side), (x + 1.1 + rim, side), low, high, colour)
                for x in middle + np.array([-2.3, 1.1]):
                    self._upright((along, x - rim), (along, x + 1.2 + rim), low, high, colour)

    def _pole(self, sign: RoadSign) -> None:
        left, right = (sign.along, sign.side - 0.03), (sign.along, sign.side + 0.03)
        self._upright(left, right, 0, sign.height, (128, 126, 124))

    def _sign(self, sign: RoadSign) -> None:
        centre = sign.along, sign.side, sign.height
        self._sprite(self._faces[sign.drawing], centre, sign.width, sign.tall)

    def _upright(
        self, a: tuple, b: tuple, low: float, high: float, colour: tuple | np.ndarray
    ) -> None:
        self._surface([(*a, low), (*b, low), (*b, high), (*a, high)], colour)

    def _surface(
        self, corners: list | np.ndarray, colour: tuple | np.ndarray, haze: float = 1
    ) -> None:
        pixels, depths = self.drive.project(self._time, np.array(corners, float))
        if depths.max() > NEAR:
            self._fill(pixels, colour + (HAZE - colour) * haze * self._haze(depths.max()))

    def _fill(self, pixels: np.ndarray, colour: tuple | np.ndarray) -> None:
        outline = np.round(pixels * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(self._image, [outline], np.array(colour).tolist(), cv2.LINE_AA, SUBPIXEL_BITS)

    @staticmethod
    def _haze(depth: float) -> float:
        return 0.5 * (depth / FAR) ** 1.5

    def _sprite(self, levels: list[np.ndarray], centre: tuple, wide: float, tall: float) -> None:
        """Paste a premultiplied BGRA picture that faces the camera, to a fraction of a pixel."""
        pixel, depth = self.drive.project(self._time, np.array(centre))
        if depth < NEAR:
            return
        extent = np.array([wide, tall]) * self.drive.focal / depth
        corner = pixel - extent / 2
        low = np.maximum(np.floor(corner), 0).astype(int)
        high = np.minimum(np.ceil(corner + extent), self.drive.size).astype(int)
        if (high <= low).any():
            return
        sprite = next((s for s in reversed(levels) if s.shape[1] >= extent[0]), levels[0])
        scale = extent / sprite.shape[1::-1]
        placing = np.column_stack([np.diag(scale), corner - low + (scale - 1) / 2])
        self._paste(cv2.warpAffine(sprite, placing, (high - low).tolist()), low, float(depth))

    def _paste(self, patch: np.ndarray, low: np.ndarray, depth: float) -> None:
        high = low + patch.shape[1::-1]
        haze, fade = self._haze(depth), min((FAR - depth) / 25, 1)
        tint = np.column_stack([np.eye(3) * (1 - haze), HAZE / 255 * haze]) * max(fade, 0)
        clear = 255 - cv2.convertScaleAbs(patch[..., 3], alpha=max(fade, 0))
        behind = self._image[low[1] : high[1], low[0] : high[0]]
        through = cv2.multiply(behind, cv2.cvtColor(clear, cv2.COLOR_GRAY2BGR), scale=1 / 255)
        behind[:] = cv2.add(through, cv2.transform(patch, tint))


class MountedPainter(Painter):
    """Every corner goes through the lens, and the edges between them are cut into pieces."""

    drive: MountedDrive

    def _backdrop(self, time: float) -> np.ndarray:
        """The landscape is wrapped around the horizon, at a quarter of the resolution."""
        drive, (width, height) = self.drive, self.drive.size
        y, x = np.mgrid[1.5:height:4, 1.5:width:4]
        x, y = (x - width / 2) / drive.focal, (y - height / 2) / drive.focal
        off = np.hypot(x, y)
        forward = off / np.tan(off) if drive.camera.fisheye else np.ones_like(off)
        rays = np.stack([-x if drive.camera.mirrored else x, y, forward], axis=-1)
        right, down, ahead = np.moveaxis(rays @ drive.pose(time)[1].T, -1, 0)
        across = width * (1 + 0.6 * np.arctan2(right, ahead))
        rows = height + 0.6 * width * np.arctan2(down, np.hypot(right, ahead))
        maps = np.float32(across), np.float32(rows)
        small = cv2.remap(self._landscape, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        return cv2.resize(small, drive.size)

    def _road(self, here: float) -> None:
        super()._road(here - 1)  # A wide lens sees the road beside the car.

    def _surface(
        self, corners: list | np.ndarray, colour: tuple | np.ndarray, haze: float = 1
    ) -> None:
        corners = np.array(corners, float)
        edges = np.roll(corners, -1, axis=0) - corners
        corners = (corners[:, None] + edges[:, None] * np.arange(6)[:, None] / 6).reshape(-1, 3)
        pixels, depths = self.drive.project(self._time, corners)
        if (ahead := depths > NEAR / 5).sum() > 2:
            self._fill(pixels[ahead], colour + (HAZE - colour) * haze * self._haze(depths.max()))

    def _sign(self, sign: RoadSign) -> None:
        self._warp(self._faces[sign.drawing], self.drive.face(sign, *CORNERS.T))

    def _sprite(self, levels: list[np.ndarray], centre: tuple, wide: float, tall: float) -> None:
        self._warp(levels, np.insert(CORNERS * (wide / 2, tall / 2), 0, 0, axis=1) + centre)

    def _warp(self, levels: list[np.ndarray], corners: np.ndarray) -> None:
        pixels, depths = self.drive.project(self._time, corners)
        low = np.maximum(np.floor(pixels.min(0)), 0).astype(int)
        high = np.minimum(np.ceil(pixels.max(0)), self.drive.size).astype(int)
        if depths.min() < NEAR or (high <= low).any():
            return
        sprite = next((s for s in levels[::-1] if len(s) >= np.ptp(pixels[:, 1])), levels[0])
        source = (CORNERS * (1, -1) + 1) / 2 * sprite.shape[1::-1]
        placing = cv2.getPerspectiveTransform(*np.float32([source - 0.5, pixels - low - 0.5]))
        patch = cv2.warpPerspective(sprite, placing, (high - low).tolist())
        self._paste(patch, low, float(depths.mean()))
