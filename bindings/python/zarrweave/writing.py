"""Write-through: Rust splits an assignment over the parts, and zarr writes each piece."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ._ffi import lib, own
from .array import Array
from .plan import split_pieces
from .selection import Selection


def _exactly(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` in `dtype`, which must hold each of them."""
    if values.dtype == dtype or dtype.kind in "OT":
        return values.astype(dtype, copy=False)
    with np.errstate(all="ignore"):
        real = values.real if values.dtype.kind == "c" and dtype.kind != "c" else values
        cast = real.astype(dtype)
        back = cast.astype(values.dtype)
    same = (back == values) | ((back != back) & (values != values))
    if values.dtype.kind in "iu" and cast.dtype.kind in "iu":
        same &= (cast < 0) == (values < 0)
    if not np.all(same):
        raise ValueError(f"{dtype} cannot hold {values[~np.asarray(same)][0]}")
    return cast


def _given(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """What is assigned, in `dtype`. As in NumPy, floats are rounded and text may spell a time."""
    if np.ma.isMaskedArray(value) and np.ma.flatten_mask(value.mask).any():
        raise ValueError("some values are masked; fill them first")
    if dtype.names:
        return _records(value, dtype)
    # NumPy's own choice of a type would cut trailing zeros from text, and round large integers beside floats.
    values = np.asarray(value, dtype if dtype.kind in "OTV" else None)
    if dtype.kind in "iu" and values.dtype.kind == "f" and isinstance(value, list | tuple):
        values = np.asarray(value, object)
    elif dtype.kind in "Mm" and values.dtype.kind in "UO":
        values = np.asarray(value, f"{dtype.kind}8")
    elif dtype.kind in "fc" and np.can_cast(values.dtype, dtype, "same_kind"):
        with np.errstate(over="ignore"):
            rounded = values.astype(dtype)
        values = rounded if (np.isinf(rounded) == np.isinf(values)).all() else values
    return _exactly(values, dtype)


def _records(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Each field is checked as an array is. As in NumPy, fields are matched by position."""
    names = dtype.names or ()
    is_typed = isinstance(value, np.ndarray | np.void) and value.dtype.names
    given = np.asarray(value, None if is_typed else [(name, object, dtype[name].shape) for name in names])
    records = np.empty(given.shape, dtype)
    for name, theirs in zip(names, given.dtype.names or (), strict=True):
        records[name] = _given(given[theirs] if is_typed else given[theirs].tolist(), dtype[name].base)
    return records


@contextmanager
def _naming(array: Array) -> Iterator[None]:
    try:
        yield
    except (OverflowError, ValueError) as error:
        raise ValueError(f"cannot write to array {array.name!r}: {error}") from None


def write(array: Array, selection: Selection, value: Any) -> None:
    """Check every piece, and only then write any."""
    if not array._writable:
        raise ValueError('the array is read-only; open ordinary Zarr arrays with mode="r+" to write to them')
    plan = own("plan", lib.zw_array_split_write, array._handle, selection.handle)
    values = np.empty(selection.shape, array.dtype)
    with _naming(array):
        values[...] = _given(value, array.dtype)
    writes = []
    for n, (_, inside, out, _) in enumerate(split_pieces(plan, selection.shape)):
        part = Array._wrap(own("node", lib.zw_plan_part, plan, n))
        folder = part._description["folder"]
        target = zarr.open_array(Path(folder.removeprefix("file://")), mode="r+")
        with _naming(part):
            writes.append((target, inside, _exactly(np.asarray(values[out], array.dtype), part.dtype)))
    for target, inside, piece in writes:
        if all(isinstance(item, int) for item in inside):  # zarr fails on a lone value of varying length.
            target[tuple(slice(index, index + 1) for index in inside)] = piece.reshape((1,) * len(inside))
        elif not any(isinstance(item, np.ndarray) for item in inside):
            target[inside] = piece
        elif any(isinstance(item, slice) for item in inside):
            target.oindex[inside] = piece
        else:
            target.vindex[tuple(points.ravel() for points in np.broadcast_arrays(*inside))] = piece.ravel()
