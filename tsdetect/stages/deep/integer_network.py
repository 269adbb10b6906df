"""A convolutional network on bytes.

Maps are uint8 (n, height, width, channels), and all but the input have a border of one zero. With
S the integer sum of weights times inputs, an output is

    clip(round(gain * S + bias + skip_gain * skipped), 0, 255),

so the clipping is the ReLU. The outputs of a layer that is `real` stay floats. A layer may work
only `where` an earlier map says so, and leaves zeros elsewhere, or minus infinity if it is real.
"""

from collections.abc import Sequence
from copy import replace
from functools import cached_property

import numpy as np

from tsdetect.stages.deep.byte_products import (
    LANES,
    MOST_LOAD,
    MOST_VECTORS,
    PIXELS,
    convolve_tile,
    loads,
)
from tsdetect.stages.kernel import kernel
from tsdetect.stored import Stored, expect, require

CACHE_LINE = 64
CHUNK = 96  # Outputs at a time: few enough for their inputs to stay in the nearest cache.

type Shape = tuple[int, int, int]  # Of a map, without its border.


class Convolution(Stored, frozen=True):
    """Reads map `source`, where 0 is the input and layer i makes map i + 1. Adds map `skip`,
    and works `where` a channel of a map is not zero; either map is doubled in size if it is
    smaller. `weights` is int8 (out, size, size, in)."""

    weights: np.ndarray
    gains: np.ndarray
    biases: np.ndarray
    source: int
    stride: int = 1
    padding: int = 0
    skip: int | None = None
    skip_gain: float = 0.0
    pooled: bool = False  # By the largest of 2 x 2.
    real: bool = False
    where: tuple[int, int] | None = None

    def check(self, shapes: Sequence[Shape]) -> Shape:
        """The shape of its output, if it fits maps of these `shapes`."""
        require(0 <= self.source < len(shapes), "a layer reads a map that is not there")
        *sides, depth = shapes[self.source]
        count, size, _, _ = expect("filters", self.weights, (None, None, None, depth), np.int8)
        require(self.weights.shape[2] == size and count and size, "filters must be square")
        require(loads(self.weights).max() <= MOST_LOAD, "a weight is too large")
        expect("gains", self.gains, (count,))
        expect("biases", self.biases, (count,))
        require(
            self.stride > 0 and 0 <= self.padding <= (self.source > 0), "a bad stride or padding"
        )
        require(not self.pooled if self.real else count % LANES == 0, "a map of a bad depth")
        rows, columns = ((side + 2 * self.padding - size) // self.stride + 1 for side in sides)
        fitting = (rows, columns), (-(-rows // 2), -(-columns // 2))
        skip = None if self.skip is None else (self.skip, 0)
        for other, channel in filter(None, (self.where, skip)):
            require(0 < other < len(shapes), "a layer needs a map that is not there")
            fits = shapes[other][:2] in fitting and 0 <= channel < shapes[other][2]
            require(fits, "a layer needs a map of another shape")
        require(not self.skip or shapes[self.skip][2] == count, "a layer adds another depth")
        require(min(rows, columns) > self.pooled, "a layer is larger than its input")
        return rows >> self.pooled, columns >> self.pooled, count

    def packed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weights by vector, row, four inputs, lane and those four; gains; and biases."""
        count, size = self.weights.shape[:2]
        runs, spare = self.weights.reshape(count, size, -1), (0, -count % LANES)
        runs = np.pad(runs, (spare, (0, 0), (0, -runs.shape[2] % 4)))
        runs = runs.reshape(len(runs) // LANES, LANES, size, -1, 4).transpose(0, 2, 3, 1, 4)
        return runs.ravel(), np.pad(self.gains, spare), np.pad(self.biases, spare)


class IntegerNetwork(Stored, frozen=True):
    layers: tuple[Convolution, ...]

    def check(self, shape: Shape, real: bool) -> Shape:
        """The shape of the last map, if inputs of this `shape` fit and only it is `real`."""
        kinds = [layer.real for layer in self.layers]
        require(kinds and kinds[-1] == real and not any(kinds[:-1]), "floats in the wrong layer")
        shapes = [shape]
        for layer in self.layers:
            shapes.append(layer.check(shapes))
        return shapes[-1]

    def everywhere(self) -> IntegerNetwork:
        return IntegerNetwork(tuple(replace(layer, where=None) for layer in self.layers))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.last_maps(images)[self.layers[-1].real]

    def last_maps(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last map of bytes, and the floats that follow it, if any."""
        _, size, _, depth = self.layers[0].weights.shape
        if size * depth % 4:  # Inputs are read four at a time, which may reach past the last.
            images = np.append(images, np.zeros(3, np.uint8))[:-3].reshape(images.shape)
        last, floats = _run(np.ascontiguousarray(images), *self._packed)
        return last, floats[..., : len(self.layers[-1].weights)]

    @cached_property
    def _packed(self) -> tuple[np.ndarray, ...]:
        """All layers end to end, so that one call runs them and other threads run meanwhile."""
        filters, gains, biases = zip(*(layer.packed() for layer in self.layers), strict=True)
        plan = [
            (
                *(one.source, one.weights.shape[1], one.stride, one.padding, one.skip or 0),
                *(one.where or (0, 0)),
                *(one.pooled, one.real, len(own_gains), len(own_filters)),
            )
            for one, own_filters, own_gains in zip(self.layers, filters, gains, strict=True)
        ]
        # A vector that straddles two cache lines takes two loads.
        memory = np.empty((length := sum(map(len, filters))) + CACHE_LINE, np.int8)
        aligned = np.concatenate(filters, out=memory[-memory.ctypes.data % CACHE_LINE :][:length])
        floats = gains, biases, ([layer.skip_gain for layer in self.layers],)
        return np.array(plan), aligned, *(np.concatenate(f, dtype=np.float32) for f in floats)


@kernel
def _run(
    images: np.ndarray,
    plan: np.ndarray,
    filters: np.ndarray,
    gains: np.ndarray,
    biases: np.ndarray,
    skip_gains: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    maps, floats = [images], np.empty((0, 0, 0, 0), np.float32)
    for index in range(len(plan)):
        read, size, stride, padding, added, where, lane = plan[index, :7]
        pooled, real, channels, length = plan[index, 7:]
        source, inset, border = maps[read], (read > 0) - padding, 1 - real
        rows = (source.shape[1] - 2 * inset - size) // stride + 1
        columns = (source.shape[2] - 2 * inset - size) // stride + 1
        shape = len(source), rows + 2 * border, columns + 2 * border, channels
        for other in added, where:
            if other and (
                2 * maps[other].shape[1] - 4 < rows or 2 * maps[other].shape[2] - 4 < columns
            ):
                raise ValueError("a layer needs a map that is too small")
        none = np.zeros((1, 1, 1, channels), np.uint8)
        others = maps[added] if added else none, maps[where] if where else none, lane
        weights = filters[:length].reshape(channels // LANES, size, -1, 4 * LANES)
        own = weights, gains[:channels], biases[:channels], skip_gains[index], inset, stride, border
        if real:
            floats = np.full(shape, -np.inf, np.float32)
            _convolve(source, floats, *others, *own)
        else:
            out = np.zeros(shape, np.uint8) if where else _bordered(shape)
            _convolve(source, out, *others, *own)
            maps.append(_pool(out) if pooled else out)
        filters, gains, biases = filters[length:], gains[channels:], biases[channels:]
    return maps[-1], floats


@kernel
def _bordered(shape: tuple) -> np.ndarray:
    """Maps of which only the border is set."""
    count, height, width, depth = shape
    flat = np.empty(count * height * width * depth, np.uint8)
    for row in range(count * height):
        line = flat[row * width * depth : (row + 1) * width * depth]
        if 0 < row % height < height - 1:
            line[:depth] = line[len(line) - depth :] = 0
        else:
            line[:] = 0
    return flat.reshape(shape)


@kernel
def _convolve(
    source: np.ndarray,
    out: np.ndarray,
    skip: np.ndarray,
    where: np.ndarray,
    lane: int,
    weights: np.ndarray,
    gains: np.ndarray,
    biases: np.ndarray,
    skip_gain: float,
    inset: int,
    stride: int,
    border: int,
) -> None:
    """List the outputs that are wanted, and work them off a chunk at a time."""
    rows, columns = out.shape[1] - 2 * border, out.shape[2] - 2 * border
    skipping, sifting = int(skip.shape[1] > 1), int(where.shape[1] > 1)
    skip_shift, where_shift = _is_halved(skip, rows, columns), _is_halved(where, rows, columns)
    job = (
        *(_inside(source, inset), weights, gains, biases),
        *(_inside(skip, skipping), _inside(out, border)),
        *(source.shape[2] * source.shape[3], np.float32(skip_gain * skipping)),
    )
    wanted, places = _inside(where, sifting)[lane:], np.empty((CHUNK + PIXELS, 3), np.intp)
    read_step, skip_step, filled = stride * source.shape[3], skipping * skip.shape[3], np.uint64(0)
    for n, y in np.ndindex(len(out), rows):
        read = (n * source.shape[1] + y * stride) * source.shape[2] * source.shape[3]
        added = (n * skip.shape[1] + (y >> skip_shift)) * skip.shape[2]
        asked = (n * where.shape[1] + (y >> where_shift)) * where.shape[2]
        written = (n * out.shape[1] + y) * out.shape[2]
        for x in range(columns):
            if sifting and not wanted[np.uint64((asked + (x >> where_shift)) * where.shape[3])]:
                continue
            places[filled, 0] = read + x * read_step
            places[filled, 1] = (added + (x >> skip_shift)) * skip_step
            places[filled, 2] = (written + x) * out.shape[3]
            filled += np.uint64(1)
            if filled == CHUNK:
                _work_off(places, CHUNK, job)
                filled = np.uint64(0)
    _work_off(places, np.intp(filled), job)


@kernel
def _work_off(places: np.ndarray, count: int, job: tuple) -> None:
    """Channel by channel, so that their weights are fetched once."""
    for i, k in np.ndindex(-count % PIXELS, 3):  # The last pixel fills up the last tile.
        places[count + i, k] = places[count - 1, k]
    channels = len(job[2])
    paired = channels - channels % (MOST_VECTORS * LANES)
    for channel in range(0, paired, MOST_VECTORS * LANES):
        for first in range(0, count, PIXELS):
            convolve_tile(MOST_VECTORS, places, first, channel, job)  # type: ignore[call-arg]
    if paired < channels:
        for first in range(0, count, PIXELS):
            convolve_tile(1, places, first, paired, job)  # type: ignore[call-arg]


@kernel
def _is_halved(maps: np.ndarray, rows: int, columns: int) -> int:
    return int(maps.shape[1] - 2 < rows or maps.shape[2] - 2 < columns)


@kernel
def _inside(maps: np.ndarray, margin: int) -> np.ndarray:
    """The values from the first pixel within the margin on."""
    return maps.reshape(-1)[margin * (maps.shape[2] + 1) * maps.shape[3] :]


@kernel
def _pool(maps: np.ndarray) -> np.ndarray:
    count, height, width, depth = maps.shape
    out = np.zeros((count, height // 2 + 1, width // 2 + 1, depth), np.uint8)
    taller = np.empty(width * depth, np.uint8)
    for n in range(count):
        for y in range(1, out.shape[1] - 1):
            upper, lower = maps[n, 2 * y - 1].reshape(-1), maps[n, 2 * y].reshape(-1)
            for i in range(len(taller)):
                taller[i] = max(upper[i], lower[i])
            for i in range(len(taller) - depth):
                upper[i] = max(taller[i], taller[np.uint64(i + depth)])
            for x in range(1, out.shape[2] - 1):
                cell, start = out[n, y, x], np.uint64((2 * x - 1) * depth)
                for c in range(np.uint64(depth)):
                    cell[c] = upper[start + c]
    return out
