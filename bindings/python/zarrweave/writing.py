"""Write-through: Rust splits an assignment over the parts, and zarr writes each piece."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ._ffi import lib, own
from .array import Array
from .plan import split_pieces
from .selection import Selection


def _exactly(values: NDArray[Any], array: Array) -> NDArray[Any]:
    """`values` in the type of `array`, which must hold each of them."""
    if values.dtype == array.dtype or array.dtype.kind in "OT":
        return values.astype(array.dtype, copy=False)
    with np.errstate(all="ignore"):
        real = values.real if values.dtype.kind == "c" and array.dtype.kind != "c" else values
        cast = real.astype(array.dtype)
        back = cast.astype(values.dtype)
    same = (back == values) | ((back != back) & (values != values))
    if values.dtype.kind in "iu" and cast.dtype.kind in "iu":
        same &= (cast < 0) == (values < 0)
    if not np.all(same):
        raise ValueError(
            f"cannot write to array {array.name!r}: {array.dtype} cannot hold {values[~same][0]}"
        )
    return cast


def _given(value: Any, array: Array) -> NDArray[Any]:
    """What is assigned, in the array's type. As in NumPy, floats are rounded and text may spell a time."""
    values = np.asarray(value, array.dtype if array.dtype.kind == "V" else None)
    if array.dtype.kind in "Mm" and values.dtype.kind in "UO":
        values = np.asarray(value, f"{array.dtype.kind}8")
    elif array.dtype.kind in "fc" and np.can_cast(values.dtype, array.dtype, "same_kind"):
        with np.errstate(over="ignore"):
            rounded = values.astype(array.dtype)
        values = rounded if (np.isinf(rounded) == np.isinf(values)).all() else values
    return _exactly(values, array)


def write(array: Array, selection: Selection, value: Any) -> None:
    """Check every piece, and only then write any."""
    if not array._writable:
        raise ValueError('the array is read-only; open ordinary Zarr arrays with mode="r+" to write to them')
    plan = own("plan", lib.zw_array_split_write, array._handle, selection.handle)
    values = np.empty(selection.shape, array.dtype)
    values[...] = _given(value, array)
    writes = []
    for n, (_, inside, out, _) in enumerate(split_pieces(plan, selection.shape)):
        part = Array._wrap(own("node", lib.zw_plan_part, plan, n))
        folder = part._description["folder"]
        target = zarr.open_array(Path(folder.removeprefix("file://")), mode="r+")
        writes.append((target, inside, _exactly(np.asarray(values[out]), part)))
    for target, inside, piece in writes:
        if not any(isinstance(item, np.ndarray) for item in inside):
            target[inside] = piece
        elif any(isinstance(item, slice) for item in inside):
            target.oindex[inside] = piece
        else:
            target.vindex[tuple(points.ravel() for points in np.broadcast_arrays(*inside))] = piece.ravel()
