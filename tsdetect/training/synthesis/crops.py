"""Small pictures of signs and look-alikes, all at one scale, and varied views of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tsdetect.stages import geometry, windows
from tsdetect.training.synthesis.damage import damage, through_h264

SIDE, SIGN = 72, 32  # Pixels across a crop, and across the box in its middle.
BACKGROUND = -1
TOGETHER = 8  # Views that share one draw of damage, which costs less than a draw each.


def augment(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`damage`, mostly, and now and then the extremes at which a detector loses signs."""
    extreme, amount = rng.random(2)
    if extreme < 0.12:  # Burnt out.
        image = cv2.convertScaleAbs(image, alpha=1.5 + 1.7 * amount)
    elif extreme < 0.2:  # Nearly black, under the glare of the windscreen.
        image = cv2.convertScaleAbs(image, alpha=0.15 + 0.3 * amount, beta=20 * rng.random())
    elif extreme < 0.27:  # Bleached.
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        image = cv2.addWeighted(image, 0.15 + 0.35 * amount, grey, 0.85 - 0.35 * amount, 0)
    elif extreme < 0.42:  # A starved video encoder wipes out a small sign's colour and border.
        return through_h264(
            image, qp=str(round(32 + 15 * amount)), preset="superfast", tune="zerolatency"
        )
    return damage(image, rng) if rng.random() < 0.75 else image


@dataclass(frozen=True)
class Crops:
    """`shapes` are the boxes' width and height over their longer side.

    `families` is an index, or BACKGROUND. `possible` marks the families that a background crop may
    be after all, because its image has that label.
    """

    pixels: np.ndarray
    shapes: np.ndarray
    families: np.ndarray
    possible: np.ndarray

    def __len__(self) -> int:
        return len(self.families)

    @classmethod
    def cut(
        cls,
        image: np.ndarray,
        boxes: np.ndarray,
        families: Sequence[int] | np.ndarray,
        possible: np.ndarray,
    ) -> Crops:
        side = geometry.sides(boxes)
        regions = geometry.squares(geometry.centres(boxes), side * (SIDE / SIGN))
        return cls(
            windows.cut(image, windows.box_affines(regions), SIDE),
            (boxes[:, 2:] - boxes[:, :2]) / side,
            np.array(families, np.int64),
            np.tile(possible, (len(boxes), 1)),
        )

    @classmethod
    def join(cls, parts: Iterable[Crops]) -> Crops:
        columns = zip(*((c.pixels, c.shapes, c.families, c.possible) for c in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, which: np.ndarray) -> Crops:
        return Crops(
            self.pixels[which], self.shapes[which], self.families[which], self.possible[which]
        )

    def balance(self) -> np.ndarray:
        """The chance of drawing each crop, halfway between even crops and even families."""
        chance = np.bincount(self.families)[self.families] ** -0.5
        return chance / chance.sum()

    def views(
        self,
        shifts: np.ndarray,
        spans: np.ndarray,
        sizes: Sequence[int],
        size: int,
        mirror: bool,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A turned and damaged view of each crop, and the box within it (-0.5..0.5).

        A view is `spans` boxes wide and centred `shifts` boxes away. Each few are taken at the
        next of `sizes` pixels, as by a camera nearer or farther, and then resized to `size`.
        With `mirror`, half of them swap left and right.
        """
        count = len(self)
        angle, skew = rng.normal(0, 0.06, count), rng.normal(0, 0.04, count)
        turned = rng.exponential(0.15, count).clip(0, 0.45) * (rng.random(count) < 0.3)
        widen = np.exp(rng.normal(0, 0.04, count) + turned)
        across = spans * widen * rng.choice([-1 if mirror else 1, 1], count)
        affines = np.empty((count, 2, 3), np.float32)
        affines[:, 0, 0], affines[:, 0, 1] = across * np.cos(angle), -spans * np.sin(angle)
        affines[:, 1, 0], affines[:, 1, 1] = across * np.sin(angle + skew), spans * np.cos(angle)
        centres = np.linalg.solve(affines[:, :, :2], -shifts[:, :, None])[:, :, 0]
        halves = self.shapes / np.stack([np.abs(across), spans], axis=1) / 2
        affines[:, :, 2] = shifts
        affines *= SIGN
        affines[:, :, 2] += SIDE / 2
        affines[:, 1, 2] += SIDE * np.arange(count)
        strip, views = self.pixels.reshape(-1, SIDE, 3), []
        for start, pixels in zip(range(0, count, TOGETHER), sizes, strict=False):
            cut = windows.cut(strip, affines[start : start + TOGETHER], int(pixels))
            view = cut.reshape(-1, int(pixels), 3)
            view = augment(view, rng)
            views.append(cv2.resize(view, (size, size * len(cut))).reshape(-1, size, size, 3))
        return np.concatenate(views), np.hstack([centres - halves, centres + halves])

    def mosaic(
        self, sign_pixels: float, mirror: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """All crops side by side in one image, with signs about this big, and their boxes."""
        count, tile = len(self), max(round(sign_pixels * SIDE / SIGN * 0.9), 40)
        spans = tile / sign_pixels * np.exp(rng.normal(0, 0.04, count))
        shifts = rng.uniform(-0.1, 0.1, (count, 2))
        views, boxes = self.views(shifts, spans, [tile] * count, tile, mirror, rng)
        across = int(np.ceil(np.sqrt(count)))
        grid = np.resize(views, (across * across, tile, tile, 3))
        grid[count:] = 128
        image = grid.reshape(across, across, tile, tile, 3).swapaxes(1, 2)
        row, column = np.divmod(np.arange(count), across)
        boxes = (boxes + 0.5 + np.stack([column, row, column, row], axis=1)) * tile
        return image.reshape(across * tile, across * tile, 3), boxes.astype(np.float32)
