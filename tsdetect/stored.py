"""What the parts of a model file have in common, and the check of their arrays."""

import msgspec
import numpy as np


class Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True, eq=False):
    """Its fields are the stored format: to change one, add a step to `model/upgrades.py`."""


def expect(
    name: str,
    array: np.ndarray,
    shape: tuple[int | None, ...],
    dtype: type = np.float32,
    below: int | None = None,
) -> tuple[int, ...]:
    """The array's shape, if it fits `shape` (None is any size). Indices must lie `below` a count.

    Kernels check no bounds, so a damaged file must be caught here.
    """
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype != dtype:
        wanted = f"{np.dtype(dtype)} {shape}".replace("None", "any")
        raise ValueError(f"{name}: {array.dtype} {array.shape} in place of {wanted}")
    require(np.isfinite(array).all(), f"{name}: not finite")
    if below is not None:
        require(((array >= 0) & (array < below)).all(), f"{name}: not within 0..{below - 1}")
    return array.shape


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
