"""Python's index expressions in the form that the C ABI takes."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ._ffi import NULL, Handle, ffi, get_counts, lib, own
from .caching import cached_property

Indexing = Literal["numpy", "outer", "points"]
Box = tuple[Sequence[int], Sequence[int], Any, tuple[int, ...]]

_INDEXING = {"numpy": lib.ZW_INDEXING_NUMPY, "outer": lib.ZW_INDEXING_OUTER, "points": lib.ZW_INDEXING_POINTS}
_LARGEST = 2**63 - 2


class Selection:
    """An index expression resolved against a shape."""

    def __init__(self, key: Any, shape: tuple[int, ...], indexing: Indexing = "numpy") -> None:
        if indexing not in _INDEXING:
            raise ValueError(f"indexing must be one of {list(_INDEXING)}, not {indexing!r}")
        items, borrowed = key if isinstance(key, tuple) else (key,), list[Handle]()
        indices = [_index(item, borrowed) for item in items]
        arguments = shape, len(shape), indices, len(indices), _INDEXING[indexing]
        self.handle = own("selection", lib.zw_selection_new, *arguments)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return get_counts(lib.zw_selection_shape, self.handle)

    def make_column_major(self) -> bool:
        """Have reads give Fortran order, if this kind of selection can."""
        try:
            self.handle = own("selection", lib.zw_selection_column_major, self.handle)
        except IndexError:
            return False
        return True


def _clamped(number: Any, omitted: int) -> int:
    return omitted if number is None else max(-_LARGEST, min(operator.index(number), _LARGEST))


def _index(item: Any, borrowed: list[Handle]) -> tuple[Any, ...]:
    """The fields of one `zw_index`. What they point at is added to `borrowed`."""
    if isinstance(item, slice):
        if item.step == 0:
            raise ValueError("slice step cannot be zero")
        start, stop = _clamped(item.start, lib.ZW_OMITTED), _clamped(item.stop, lib.ZW_OMITTED)
        return lib.ZW_INDEX_SLICE, start, stop, _clamped(item.step, 1)
    if item is None or item is Ellipsis:
        return (lib.ZW_INDEX_NEW_AXIS if item is None else lib.ZW_INDEX_ELLIPSIS,)
    if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
        return lib.ZW_INDEX_AT, _clamped(item, 0)
    values = np.asarray(item)
    if values.dtype.kind == "b":
        kind = lib.ZW_INDEX_MASK
    elif values.dtype.kind in "iu" or (values.size == 0 and not isinstance(item, np.ndarray)):
        values = np.minimum(values, _LARGEST) if values.dtype == np.uint64 else values
        kind, values = lib.ZW_INDEX_ARRAY, np.asarray(values, np.int64)
    else:
        raise IndexError(
            f"an index must be an integer, slice, ..., None, or array of integers or booleans: {item!r}"
        )
    borrowed += (
        ffi.from_buffer(np.require(values, requirements=["C", "A"])),
        ffi.new("uint64_t[]", values.shape),
    )
    return kind, 0, 0, 0, *borrowed[-2:], values.ndim


def as_box(key: Any, shape: tuple[int, ...]) -> Box | None:
    """Start, count, step and output shape, for a valid key of integers and slices alone.

    Such a key needs no `Selection`, which halves the cost of a small read.
    """
    items = key if type(key) is tuple else (key,)
    if len(items) > len(shape):
        return None
    starts, counts, steps, kept = [0] * len(shape), [*shape], NULL, []
    for axis, item in enumerate(items):
        length = shape[axis]
        if type(item) is slice:
            start, stop, step = item.indices(length)
            if step == 1:
                count = stop - start if stop > start else 0
            elif (count := len(range(start, stop, step))) > 1:
                steps = steps or [1] * len(shape)
                steps[axis] = step
            starts[axis], counts[axis] = start if count else 0, count
            kept.append(count)
        elif type(item) is int and -length <= item < length:
            starts[axis], counts[axis] = item % length, 1
        else:
            return None
    return starts, counts, steps, (*kept, *shape[len(items) :])
