"""Products with a fixed matrix, on the calling thread alone.

BLAS would spread even these small products over a pool that belongs to the host program, and that
fights with the threads that share out frames. Here the matrix is cut once into panels of 16
columns, and a tile of 6 x 16 sums stays in vector registers while it runs down a panel.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tsdetect.stages.kernel import kernel

ROWS, COLUMNS = 6, 16  # Twelve of AVX2's sixteen registers.
BLOCK = 16 * ROWS  # Rows that stay in cache while every panel passes over them.


class Matrix:
    def __init__(self, values: np.ndarray) -> None:
        depth, self.width = values.shape
        padded = np.pad(values, ((0, 0), (0, -self.width % COLUMNS)))
        panels = padded.reshape(depth, -1, COLUMNS).swapaxes(0, 1)
        self.panels = np.ascontiguousarray(panels, np.float32)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """rows @ values, in float32."""
        count, depth, _ = self.panels.shape
        if rows.shape[1:] != (depth,):
            raise ValueError(f"rows of {rows.shape} do not fit a matrix of {depth, self.width}")
        out = np.empty((len(rows), count * COLUMNS), np.float32)
        multiply(np.ascontiguousarray(rows, np.float32), self.panels, out)
        return np.ascontiguousarray(out[:, : self.width])


@kernel
def multiply(rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(rows), BLOCK):
        for panel in range(len(panels)):
            for row in range(start, min(start + BLOCK, len(rows)), ROWS):
                _tile(rows, panels, out, row, panel)  # type: ignore[call-arg]


@intrinsic
def _tile(_: Any, rows: Any, panels: Any, out: Any, row: Any, panel: Any) -> tuple:
    """out[row : row + 6, the panel's columns] = rows[row : row + 6] @ panels[panel]

    In LLVM's own terms, since its vectoriser keeps no tile in registers. A tile that would pass
    the last row repeats that row.
    """

    def build(context: Any, code: Any, signature: Any, values: Any) -> None:
        a, b, c = (
            context.make_array(kind)(context, code, value)
            for kind, value in zip(signature.args[:3], values, strict=False)
        )
        first, panel = values[3:]
        count, depth = cgutils.unpack_tuple(code, a.shape)
        number, vector = count.type, ir.VectorType(ir.FloatType(), COLUMNS)
        zero, lane = ir.Constant(vector, None), ir.IntType(32)

        def vector_at(array: Any, line: Any, length: Any, offset: Any) -> Any:
            start = code.bitcast(array.data, vector.as_pointer())
            return code.gep(start, [code.add(code.mul(line, length), offset)])

        last = code.sub(count, number(1))
        lines = [code.add(first, number(i)) for i in range(ROWS)]
        lines = [code.select(code.icmp_signed("<", line, last), line, last) for line in lines]
        sums = [cgutils.alloca_once_value(code, zero) for _ in lines]
        with cgutils.for_range(code, depth) as loop:
            weights = code.load(vector_at(b, panel, depth, loop.index), align=4)
            for line, total in zip(lines, sums, strict=True):
                value = code.load(code.gep(a.data, [code.add(code.mul(line, depth), loop.index)]))
                single = code.insert_element(zero, value, lane(0))
                every = code.shuffle_vector(single, zero, ir.VectorType(lane, COLUMNS)(None))
                product = code.fmul(every, weights, flags=["contract"])
                code.store(code.fadd(code.load(total), product, flags=["contract"]), total)
        panel_count = cgutils.unpack_tuple(code, b.shape)[0]
        for line, total in zip(lines, sums, strict=True):
            code.store(code.load(total), vector_at(c, line, panel_count, panel), align=4)

    return types.void(rows, panels, out, types.intp, types.intp), build
