"""The inner loop of an integer convolution, as vector code for the processor at hand.

numba cannot be coaxed into the instruction that multiplies four bytes and sums them, so it is
written here in LLVM's terms. Without that instruction, products are first summed in 16 bits.
Weights are kept small enough for that, so every processor gets the same sums.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

MOST_LOAD = 128  # Of one 16-bit sum: so many times the largest byte still fits.
BLOCK = 4  # Fours of bytes whose products share those sums, in runs that are whole blocks.
LANES = 16  # Output channels in one vector.

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
_WIDE = "+avx512bw" in _FEATURES
MOST_VECTORS = 2 if _WIDE else 1
_DOTS = ("+avx512vnni" if _WIDE else "+avxvnni") in _FEATURES
_SHORT_SUMS = "+avx2" in _FEATURES and not _DOTS
PIXELS = 8 if _WIDE or _SHORT_SUMS else 4  # Summed at a time.

_HALVES = np.eye(2, dtype=np.float32).repeat(2, axis=0)  # The sum that each of four bytes joins.
_BYTE, _SHORT, _INT, _FLOAT = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
_BYTES, _SUMS, _FLOATS = (ir.VectorType(kind, LANES) for kind in (_BYTE, _INT, _FLOAT))


def loads(filters: np.ndarray) -> np.ndarray:
    """For each filter (out, size, size, in), the most that weights of one sign put into one sum."""
    runs = filters.reshape(*filters.shape[:2], -1).astype(np.float32)
    runs = np.pad(runs, ((0, 0), (0, 0), (0, -runs.shape[2] % 4)))
    together = 1 if runs.shape[2] % (4 * BLOCK) else BLOCK
    shared, halves = runs.reshape(-1, 4 * together), np.tile(_HALVES, (together, 1))
    sums = np.abs(shared) @ halves + np.abs(shared @ halves)
    return sums.reshape(len(runs), -1).max(axis=1) / 2


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _shuffle(builder: Any, first: Any, lanes: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second or first, mask)


def _spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT(0))
    return _shuffle(builder, one, LANES * [0])


def _add_products(builder: Any, sums: Any, factors: list[tuple[Any, Any]]) -> Any:
    """To each lane of `sums`, the products of four unsigned bytes with four signed ones."""
    count = sums.type.count
    if "+avx2" in _FEATURES and count == LANES and not _WIDE:
        low, high = (
            _add_products(
                builder,
                _shuffle(builder, sums, half),
                [(_shuffle(builder, a, half), _shuffle(builder, b, half)) for a, b in factors],
            )
            for half in (range(LANES // 2), range(LANES // 2, LANES))
        )
        return _shuffle(builder, low, range(LANES), high)
    octets, shorts = ir.VectorType(_BYTE, 4 * count), ir.VectorType(_SHORT, 2 * count)
    pairs = [[builder.bitcast(vector, octets) for vector in pair] for pair in factors]
    if _SHORT_SUMS:
        first, second = ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")
        if not _WIDE:
            first, second = ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        halves = reduce(
            builder.add, [_call(builder, f"llvm.x86.{first}", shorts, *p) for p in pairs]
        )
        ones = shorts(2 * count * [1])
        return builder.add(sums, _call(builder, f"llvm.x86.{second}", sums.type, halves, ones))
    ((pixels, weights),) = pairs
    if _DOTS:
        return _call(
            builder, f"llvm.x86.avx512.vpdpbusd.{32 * count}", sums.type, sums, pixels, weights
        )
    wide = ir.VectorType(_INT, 4 * count)
    products = builder.mul(builder.zext(pixels, wide), builder.sext(weights, wide))
    for k in range(4):
        sums = builder.add(sums, _shuffle(builder, products, range(k, 4 * count, 4)))
    return sums


def _either(builder: Any, condition: Any, *emitters: Callable[[], None]) -> None:
    with builder.if_else(condition) as branches:
        for branch, emit in zip(branches, emitters, strict=True):
            with branch:
                emit()


def _to_bytes(builder: Any, value: Any) -> Any:
    """Clipped as integers, which LLVM turns into saturating packs."""
    value = builder.fptosi(builder.fadd(value, _FLOATS(LANES * [0.5])), _SUMS)
    for name, limit in ("smax", 0), ("smin", 255):
        value = _call(builder, f"llvm.{name}.v{LANES}i32", _SUMS, value, _SUMS(LANES * [limit]))
    return builder.trunc(value, _BYTES)


@intrinsic(prefer_literal=True)
def convolve_tile(_: Any, vectors: Any, places: Any, first: Any, channel: Any, job: Any) -> Any:
    """PIXELS outputs from `first` on, of `vectors` times LANES channels from `channel` on.

    `places` is (pixel, 3): each output's offset in the source, the skipped map and the output.
    `job` is as `integer_network._convolve` builds it. Bytes are rounded and clipped.
    """
    if not isinstance(vectors, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def array(kind: Any, value: Any) -> Any:
            return context.make_array(kind)(context, builder, value)

        def at(data: Any, kind: Any, *offsets: Any) -> Any:
            for offset in offsets:
                data = builder.gep(data, [number(offset) if isinstance(offset, int) else offset])
            return builder.bitcast(data, kind.as_pointer())

        def load(data: Any, kind: Any, *offsets: Any) -> Any:
            return builder.load(at(data, kind, *offsets), align=1)

        _, table, start, lane, parts = arguments
        number = start.type
        *parts, row_step, skip_gain = cgutils.unpack_tuple(builder, parts)
        arrays = [array(kind, part) for kind, part in zip(job, parts, strict=False)]
        source, weights, gains, biases, skip, out = (one.data for one in arrays)
        _, rows, quads, _ = cgutils.unpack_tuple(builder, arrays[1].shape)
        table = builder.gep(array(places, table).data, [builder.mul(start, number(3))])
        block = builder.mul(builder.mul(rows, quads), number(4))
        tile = [(p, v) for v in range(vectors.literal_value) for p in range(PIXELS)]
        sums = {key: cgutils.alloca_once_value(builder, _SUMS(None)) for key in tile}
        corners = [load(table, number, 3 * p) for p in range(PIXELS)]
        filters = {
            v: builder.gep(weights, [builder.mul(builder.add(lane, number(v * LANES)), block)])
            for _, v in tile
        }

        def add(together: int) -> None:
            with cgutils.for_range(builder, rows) as row:
                line = builder.gep(source, [builder.mul(row.index, row_step)])
                lines = [builder.gep(line, [corner]) for corner in corners]
                with cgutils.for_range_slice(builder, number(0), quads, number(together)) as (
                    quad,
                    _,
                ):
                    along = builder.mul(quad, number(4))
                    done = builder.add(builder.mul(row.index, quads), quad)
                    done = builder.mul(done, number(4 * LANES))
                    taps = {
                        v: [load(data, _SUMS, done, 4 * LANES * k) for k in range(together)]
                        for v, data in filters.items()
                    }
                    pixels = [
                        [_spread(builder, load(one, _INT, along, 4 * k)) for k in range(together)]
                        for one in lines
                    ]
                    for (p, v), total in sums.items():
                        factors = list(zip(pixels[p], taps[v], strict=True))
                        builder.store(_add_products(builder, builder.load(total), factors), total)

        if _SHORT_SUMS:
            is_whole = cgutils.is_null(builder, builder.urem(quads, number(BLOCK)))
            _either(builder, is_whole, partial(add, BLOCK), partial(add, 1))
        else:
            add(1)

        def write(adds_skip: bool) -> None:
            for (p, v), total in sums.items():
                own = lane, v * LANES
                value = builder.sitofp(builder.load(total), _FLOATS)
                value = builder.fmul(value, load(gains, _FLOATS, *own))
                value = builder.fadd(value, load(biases, _FLOATS, *own))
                if adds_skip:
                    skipped = load(skip, _BYTES, load(table, number, 3 * p + 1), *own)
                    skipped = builder.uitofp(skipped, _FLOATS)
                    value = builder.fadd(value, builder.fmul(skipped, _spread(builder, skip_gain)))
                if job[5].dtype == types.uint8:
                    value = _to_bytes(builder, value)
                place = at(out, value.type, load(table, number, 3 * p + 2), *own)
                builder.store(value, place, align=1)

        has_skip = builder.fcmp_ordered("!=", skip_gain, _FLOAT(0))
        _either(builder, has_skip, partial(write, True), partial(write, False))

    return types.void(vectors, places, types.intp, types.intp, job), emit
