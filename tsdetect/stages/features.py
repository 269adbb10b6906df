"""Multi-scale dense SIFT with colour.

A patch is 16 px of one pyramid level: 4 x 4 cells, 4 px apart. A cell sums eight gradient
orientations, two chromas and brightness under an 8 px tent (1 3 3 1 over pixel pairs). Cells lie
every `stride` px, so cell (y, x) is centred at stride * (y, x) + 2 and patch (y, x) has its corner
at stride * (y, x). Descriptors are built only for the patches that ask for one.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from tsdetect.config import FeatureSettings
from tsdetect.stages import pyramid
from tsdetect.stages.kernel import kernel
from tsdetect.stages.pyramid import WHOLE, Part
from tsdetect.stored import Stored, require

PATCH = 16
CELL = 4
ORIENTATIONS = 8
CHANNELS = 11
CELL_GAIN = 256  # What a cell holds when all its pixels hold one.
LANES = 32  # Rows are padded to this, which leaves vector loops no scalar tail.

i16: Any = np.int16
u16, f32 = np.uint16, np.float32


@dataclass(frozen=True, slots=True)
class Level:
    """The cells (channel, y, x) of one scale, and the frame pixels per level pixel in x and y."""

    cells: np.ndarray
    scale: tuple[float, float]
    stride: int
    top: int  # The frame row where a level of only some rows begins.
    flat_patch: float

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        reach = 3 * CELL // self.stride
        return max(self.cells.shape[1] - reach, 0), max(self.cells.shape[2] - reach, 0)

    def positions(self) -> np.ndarray:
        """Every patch, as the flat index of its first cell."""
        rows, columns = self.grid
        return (np.arange(rows)[:, None] * self.cells.shape[2] + np.arange(columns)).ravel()

    def boxes(self, positions: np.ndarray) -> np.ndarray:
        return _patch_boxes(positions, self.cells.shape[2], self.stride, self.top, *self.scale)

    def describe(self, positions: np.ndarray, colour: bool) -> np.ndarray:
        """128 gradient values a patch in the order (y, x, orientation), then 32 chromas."""
        return _describe(self.cells, positions, CELL // self.stride, self.flat_patch, colour)


class Sift(Stored, frozen=True, eq=True, tag_field="kind", tag="sift"):
    """The extractor. Its kind stands for the geometry above; another one needs another kind."""

    patch_sizes: tuple[Annotated[float, Meta(ge=8)], ...]
    stride: Literal[2, 4] = 4
    colour: bool = True
    # Added to a patch's gradient sum, so noise is not blown up.
    flat_patch: Annotated[float, Meta(gt=0)] = 16.0 * CELL_GAIN

    @classmethod
    def of(cls, settings: FeatureSettings) -> Sift:
        return cls(settings.patch_sizes, settings.stride, settings.colour)

    def check(self) -> int:
        """The length of a descriptor."""
        sizes = list(self.patch_sizes)
        require(sizes and sizes == sorted(set(sizes)), "patch sizes do not rise")
        return 160 if self.colour else 128

    def extract(self, image: np.ndarray, part: Part = WHOLE) -> list[Level]:
        """The levels of a part of a BGR image."""
        image = image[part.rows]
        if min(image.shape[:2]) < PATCH * part.zoom:
            return []
        base = pyramid.split(image, part.zoom)
        height, width = (round(side * part.zoom) for side in base.grey.shape)
        factors = [size / PATCH for size in self.patch_sizes[part.levels]]
        return [
            Level(
                pool_cells(*planes, self.stride),
                (width / planes.grey.shape[1], height / planes.grey.shape[0]),
                self.stride,
                part.rows.start,
                self.flat_patch,
            )
            for planes in pyramid.shrink(base, factors)
        ]

    def count(self, levels: list[Level]) -> int:
        return sum(level.grid[0] * level.grid[1] for level in levels)


def gather(
    levels: list[Level], positions: list[np.ndarray], colour: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and descriptors of the chosen patches of each level."""
    boxes, descriptors = [np.empty((0, 4), f32)], [np.empty((0, 160 if colour else 128), f32)]
    for level, at in zip(levels, positions, strict=True):
        if len(at):
            boxes.append(level.boxes(at))
            descriptors.append(level.describe(at, colour))
    return np.concatenate(boxes), np.concatenate(descriptors)


@kernel
def _orient(gx: int, gy: int) -> tuple:
    """A gradient as a sum of its two nearest directions out of eight: no atan2, no root.

    The diagonals lack their factor of root two, which `_describe` supplies.
    """
    zero, nx, ny = i16(0), i16(-gx), i16(-gy)
    ax, ay = max(gx, nx), max(gy, ny)
    return (
        max(i16(gx - ay), zero),
        max(min(gx, gy), zero),
        max(i16(gy - ax), zero),
        max(min(nx, gy), zero),
        max(i16(nx - ay), zero),
        max(min(nx, ny), zero),
        max(i16(ny - ax), zero),
        max(min(gx, ny), zero),
    )


@kernel
def _orient_blocks(lines: np.ndarray, out: np.ndarray, count: int) -> None:
    """Sum orientations over 2 x 2 pixel blocks. `lines` holds four rows, two pixels a word."""
    above, upper, lower, below = lines[0], lines[1], lines[2], lines[3]
    for x in range(count):
        a, b = i16(upper[x + 1] & 255), i16(upper[x + 1] >> 8)
        c, d = i16(lower[x + 1] & 255), i16(lower[x + 1] >> 8)
        p = _orient(i16(b - (upper[x] >> 8)), i16(c - (above[x + 1] & 255)))
        q = _orient(i16((upper[x + 2] & 255) - a), i16(d - (above[x + 1] >> 8)))
        r = _orient(i16(d - (lower[x] >> 8)), i16((below[x + 1] & 255) - a))
        s = _orient(i16((lower[x + 2] & 255) - c), i16((below[x + 1] >> 8) - b))
        for k in range(ORIENTATIONS):
            out[k, x + 1] = p[k] + q[k] + r[k] + s[k]
        out[10, x + 1] = a + b + c + d


@kernel
def _tent(a: int, b: int, c: int, d: int) -> np.uint16:
    return u16(a + d + 3 * (b + c))


@kernel
def pool_cells(
    grey: np.ndarray, red_green: np.ndarray, blue_yellow: np.ndarray, stride: int
) -> np.ndarray:
    """One pass down the level; only four rows of block sums exist at a time, in cache."""
    height, width = red_green.shape
    step = stride // 2
    rows, columns = (height - 2) // step + 1, (width - 2) // step + 1
    padded = (width + LANES - 1) // LANES * LANES
    cells = np.empty((CHANNELS, rows, columns), u16)
    pairs = grey.view(u16)
    lines = np.zeros((4, padded + 2), u16)
    ring = np.zeros((4, CHANNELS, padded + LANES), u16)
    flat = ring.reshape(4, -1)
    column = np.zeros((CHANNELS, padded + LANES), u16)
    flat_column = column.reshape(-1)
    for y in range(-1, height + 1):
        source = min(max(y, 0), height - 1)
        for k in range(4):
            line, row = lines[k], pairs[min(max(2 * source + k - 1, 0), 2 * height - 1)]
            for x in range(width):
                line[x + 1] = row[x]
            line[0], line[width + 1] = row[0] << 8, row[width - 1] >> 8
        blocks = ring[(y + 1) & 3]
        _orient_blocks(lines, blocks, padded)
        for k, chroma in enumerate((red_green[source], blue_yellow[source])):
            target = blocks[ORIENTATIONS + k]
            for x in range(width):
                target[x + 1] = chroma[x] << 2
        if y < 2 or (y - 2) % step:
            continue
        a, b, c, d = flat[(y + 2) & 3], flat[(y + 3) & 3], flat[y & 3], flat[(y + 1) & 3]
        for x in range(len(flat_column)):
            flat_column[x] = _tent(a[x], b[x], c[x], d[x])
        for k in range(CHANNELS):
            v, out = column[k], cells[k, (y - 2) // step]
            v[0], v[width + 1] = v[1], v[width]
            if step == 2:  # A constant step lets the compiler vectorise each loop.
                for x in range(columns):
                    out[x] = _tent(v[2 * x], v[2 * x + 1], v[2 * x + 2], v[2 * x + 3])
            else:
                for x in range(columns):
                    out[x] = _tent(v[x], v[x + 1], v[x + 2], v[x + 3])
    return cells


@kernel
def _patch_boxes(
    positions: np.ndarray, columns: int, stride: int, top: int, scale_x: float, scale_y: float
) -> np.ndarray:
    boxes = np.empty((len(positions), 4), f32)
    for i, position in enumerate(positions):
        x, y = position % columns * stride, position // columns * stride
        boxes[i, 0], boxes[i, 2] = x * scale_x, (x + PATCH) * scale_x
        boxes[i, 1], boxes[i, 3] = top + y * scale_y, top + (y + PATCH) * scale_y
    return boxes


@kernel
def _describe(
    cells: np.ndarray, positions: np.ndarray, spacing: int, flat: float, colour: bool
) -> np.ndarray:
    """RootSIFT, then chromas that are mostly centred on the patch, so a colour cast is small."""
    planes, columns = cells.reshape(CHANNELS, -1), cells.shape[2]
    out = np.empty((len(positions), 160 if colour else 128), f32)
    for i, position in enumerate(positions):
        values, total = out[i], f32(flat)
        for cell in range(16):
            at = np.uint64(position + spacing * ((cell >> 2) * columns + (cell & 3)))
            for k in range(ORIENTATIONS):
                values[8 * cell + k] = f32(planes[k, at]) * (f32(2**0.5) if k & 1 else f32(1))
            if colour:
                values[128 + cell], values[144 + cell] = planes[8, at], planes[9, at]
        for k in range(128):
            total += values[k]
        for k in range(128):
            values[k] = np.sqrt(values[k] / total)
        if colour:
            _normalise_chromas(values[128:])
    return out


@kernel
def _normalise_chromas(values: np.ndarray) -> None:
    energy = f32(0)
    for half in (values[:16], values[16:]):
        centre = f32(0.75 / 16) * half.sum() + f32(0.25 * 128 * CELL_GAIN)
        for k in range(16):
            half[k] = (half[k] - centre) * f32(1 / (255 * CELL_GAIN))
            energy += half[k] * half[k]
    gain = f32(0.8) / np.sqrt(energy + f32(0.03))
    for k in range(32):
        values[k] *= gain
