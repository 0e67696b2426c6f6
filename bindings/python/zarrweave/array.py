"""Arrays."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._ffi import (
    ERROR_SLOT,
    NULL,
    Handle,
    allocate,
    call,
    callback,
    failure,
    ffi,
    get,
    get_bytes,
    get_counts,
    lib,
    own,
    store_strings,
    to_json,
)
from .caching import cached_property
from .grid import Grid
from .manifest import Manifest
from .metadata import to_dtype, typed, zarr_document
from .node import Node
from .plan import ArrayPlan, Key, PartPiece, split_pieces
from .progress import INTERRUPTIBLE, Progress, watching
from .selection import Box, Indexing, Selection, as_box

# Looked up once, since a small read takes only microseconds.
_try_read_rows, _read_watched = lib.zw_array_try_read_rows, lib.zw_array_read_watched
_empty, _from_buffer, _new = np.empty, ffi.from_buffer, ffi.new
# The library takes no shortcut for more bytes than this.
_SMALL_READ = 256 << 10

_NUMBERS = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
)
_PLAIN_TYPES = {getattr(lib, f"ZW_{name.upper()}"): np.dtype(name) for name in _NUMBERS.split()}
_PLAIN_TYPES[lib.ZW_STRING] = np.dtypes.StringDType()


class Indexer:
    """What `oindex`, `vindex` and `lazy` give: an object to put square brackets after."""

    def __init__(self, get: Callable[[Any], Any], put: Callable[[Any, Any], None]) -> None:
        self._get, self._put = get, put

    def __getitem__(self, key: Any) -> Any:
        return self._get(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(key, value)


class Parts(Sequence["Array"]):
    """The parts of a concatenation, each loaded when it is asked for."""

    def __init__(self, array: "Array") -> None:
        self._array = array

    def __len__(self) -> int:
        return int(get("size_t", lib.zw_array_part_count, self._array._handle))

    @overload
    def __getitem__(self, number: int) -> "Array": ...
    @overload
    def __getitem__(self, number: slice) -> list["Array"]: ...
    def __getitem__(self, number: int | slice) -> "Array | list[Array]":
        if isinstance(number, slice):
            return [self[n] for n in range(len(self))[number]]
        return self._array._derive(lib.zw_array_part, range(len(self))[number])

    def __repr__(self) -> str:
        return f"<{len(self):,} parts>"


class Array(Node):
    """An array whose values stay in their files. Index it as a NumPy array to read them.

    Reads give the stored values, in native byte order. See `unpacked`, or let xarray decode them.
    """

    # How to make it again from another array, which can be far smaller to pickle than its references.
    _recipe: tuple[Any, ...] | None = None

    @classmethod
    def from_manifest(cls, manifest: Manifest, metadata: Any) -> Self:
        """Make an array of the chunks in `manifest`, described by Zarr v2 or v3 metadata."""
        return cls._wrap(
            own("node", lib.zw_array_from_manifest, manifest._handle, to_json(zarr_document(metadata)))
        )

    def _derive(self, function: Callable[..., int], *arguments: object) -> Self:
        return self._wrap(own("node", function, self._handle, *arguments), writable=self._writable)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return get_counts(lib.zw_array_shape, self._handle)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """Strings of any length are `StringDType`, and bytes of any length are objects."""
        kind = ffi.new("zw_dtype *")
        call(lib.zw_array_dtype, self._handle, kind, ffi.new("size_t *"))
        known = _PLAIN_TYPES.get(kind[0])
        return to_dtype(self._description["dtype"]) if known is None else known

    @cached_property
    def _has_strings(self) -> bool:
        return self.dtype.kind in "OT"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without dimensions has no length")
        return self.shape[0]

    @property
    def dims(self) -> tuple[str | None, ...]:
        """The name of each axis, or None where it has none."""
        return tuple(self._description["dimension_names"])

    @cached_property
    def fill_value(self) -> Any:
        """What a missing chunk holds."""
        fill = get_bytes(lib.zw_array_fill, self._handle)
        if self._has_strings:
            return fill.decode() if self.dtype.kind == "T" else fill
        return np.frombuffer(fill, self.dtype)[0]

    @cached_property
    def marker(self) -> Any:
        """The value that means "no data": the attribute `_FillValue` or, in Zarr v2, the fill value.

        Or None.
        """
        marker = self._description["marker"]
        if marker is None or self._has_strings:
            return marker
        if self.dtype.kind == "c" and isinstance(marker, list) and len(marker) == 2:
            with suppress(TypeError):
                marker = complex(*marker)
        converted = typed(marker, self.dtype)
        # One that the type cannot hold must not come to equal a value that it can.
        widest = self.dtype.kind if self.dtype.kind in "SU" else None
        is_changed = self.dtype.kind in "iuSU" and np.any(converted != typed(marker, widest))
        return marker if is_changed else converted

    @cached_property
    def grid(self) -> Grid:
        """The chunk layout. For a view or concatenation it is advice for cutting work."""
        return Grid._wrap(own("grid", lib.zw_array_grid, self._handle))

    @property
    def manifest(self) -> Manifest | None:
        """Where each chunk is; None for a view, or a concatenation of unlike parts.

        A Zarr folder is listed.
        """
        handle = own("manifest", lib.zw_array_manifest, self._handle)
        return Manifest._wrap(handle) if handle else None

    def existing_chunks(self) -> NDArray[np.intp]:
        """The coordinates of the stored chunks, or shards, that exist: one row each, in C order."""
        if (manifest := self.manifest) is None:
            raise ValueError("a view or concatenation has no chunks of its own; ask its parts")
        return manifest.present()

    @property
    def parts(self) -> Parts:
        """The parts, each as it was stored. Like neighbours are one part, as is any other array."""
        return Parts(self)

    def locate(self, index: int) -> tuple[int, int]:
        """The part that holds `index` of the joined axis, and the index within that part."""
        part, within = ffi.new("size_t *"), ffi.new("uint64_t *")
        call(
            lib.zw_array_locate,
            self._handle,
            max(-(2**63), min(operator.index(index), 2**63 - 1)),
            part,
            within,
        )
        return part[0], within[0]

    def split(self, selection: Any, *, indexing: Indexing = "numpy") -> list[PartPiece]:
        """What a selection takes from each part, and where that goes in the output."""
        resolved, axis = Selection(selection, self.shape, indexing), self._description.get("axis", 0)
        pieces = split_pieces(own("plan", lib.zw_array_split, self._handle, resolved.handle), resolved.shape)
        return [PartPiece(coords[axis], inside, out) for coords, inside, out, _ in pieces]

    def plan(self, selection: Any = ..., write: bool = False, *, indexing: Indexing = "numpy") -> ArrayPlan:
        """The chunks, files and byte ranges that a read or write would touch. No data is read."""
        resolved = Selection(selection, self.shape, indexing)
        plan = own("plan", lib.zw_array_plan, self._handle, resolved.handle, write)
        return ArrayPlan(plan, [resolved.shape], self.ndim)

    def regions(self) -> Iterator[Key]:
        """Selections that each need one stored chunk, and that together cover the array once."""
        return (tuple(map(_rising, read.out_selection)) for read in self.plan())

    @cached_property
    def _rows(self) -> tuple[Handle, int, tuple[int, ...], np.dtype[Any], int] | None:
        """All that reading a window of rows needs, and the most rows in a small one."""
        if self._has_strings or not self.shape or not self.size:
            return None
        length, *row = self.shape
        return self._handle, length, tuple(row), self.dtype, _SMALL_READ * length // self.nbytes

    def __getitem__(self, key: Any) -> Any:
        # A window of rows is the commonest small read, and here every call and lookup shows in its time.
        if type(key) is slice and (rows := self._rows):
            handle, length, row, dtype, most = rows
            start, stop, step = key.indices(length)
            if step == 1 and 0 < (count := stop - start) <= most:
                out = _empty((count,) + row, dtype)  # noqa: RUF005
                if _try_read_rows(handle, start, count, _from_buffer(out), out.nbytes):
                    return out
        box = None if self._has_strings else as_box(key, self.shape)
        if box is None:
            return self._get(key, "numpy")
        out = self._read_box(box, allocate(box[3], self.dtype))
        return out if out.ndim else out[()]

    def _read_box(self, box: Box, out: NDArray[Any]) -> NDArray[Any]:
        (start, count, step, _), error = box, _new(ERROR_SLOT)
        if status := _read_watched(
            self._handle, start, count, step, len(start), _from_buffer(out), out.nbytes, INTERRUPTIBLE, error
        ):
            raise failure(status, error[0])
        return out

    def _get(self, key: Any, indexing: Indexing) -> Any:
        values = self.read(key, indexing=indexing)
        items = key if isinstance(key, tuple) else (key,)
        return values if values.ndim or any(item is Ellipsis for item in items) else values[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(key, value, "numpy")

    def _put(self, key: Any, value: Any, indexing: Indexing) -> None:
        from .writing import write

        write(self, Selection(key, self.shape, indexing), value)

    @property
    def oindex(self) -> Indexer:
        """Indexing in which each index array picks along its own axis."""
        return Indexer(lambda key: self._get(key, "outer"), lambda key, value: self._put(key, value, "outer"))

    @property
    def vindex(self) -> Indexer:
        """Indexing in which index arrays pick points together, and the points come first in the output."""
        return Indexer(
            lambda key: self._get(key, "points"), lambda key, value: self._put(key, value, "points")
        )

    @property
    def lazy(self) -> Indexer:
        """Indexing that reads nothing and gives an `Array`."""
        return Indexer(self._view, self.__setitem__)

    def _view(self, key: Any) -> Self:
        view = self._derive(lib.zw_array_view, Selection(key, self.shape).handle)
        view._recipe = Array._view, (self, _frozen(key))
        return view

    def unpacked(self) -> Self:
        """A lazy view with `scale_factor`, `add_offset` and `_Unsigned` applied, and markers as NaN."""
        view = self._derive(lib.zw_array_unpacked)
        view._recipe = Array.unpacked, (self,)
        return view

    def loaded(self) -> Self:
        """An array of the same values, read now and held as one inline chunk."""
        return self._wrap(own("node", lib.zw_array_loaded, self._handle))

    def read(
        self,
        selection: Any = ...,
        out: NDArray[Any] | None = None,
        progress: Progress = None,
        *,
        indexing: Indexing = "numpy",
    ) -> NDArray[Any]:
        """Read a selection, into `out` if given.

        `progress` is True for a bar, or a function of the elements done and the total. Raising cancels.
        """
        is_fortran = isinstance(out, np.ndarray) and out.flags.fnc
        box = None if self._has_strings or progress or is_fortran else as_box(selection, self.shape)
        resolved = [] if box else [Selection(selection, self.shape, indexing)]
        shape = box[3] if box else resolved[0].shape
        target = out if out is not None and self._can_fill(out, shape) else None
        if target is not None and is_fortran:
            target = target.T if resolved[0].make_column_major() else None
        if box:
            values = self._read_box(box, allocate(shape, self.dtype) if target is None else target)
        else:
            [values] = self._read(resolved, [target], progress)
        if out is None:
            return values
        if target is None:
            out[...] = values
        return out

    def _can_fill(self, out: NDArray[Any], shape: tuple[int, ...]) -> bool:
        """Whether a native read can write straight into `out`. It must at least fit the values."""
        if not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise ValueError("out must be a writable NumPy array")
        is_own_type = out.dtype == self.dtype
        if out.shape != shape or not (is_own_type or np.can_cast(self.dtype, out.dtype, "equiv")):
            raise ValueError(f"out is {out.shape} {out.dtype}, but the selection is {shape} {self.dtype}")
        return out.flags.forc and is_own_type and not self._has_strings

    def read_batch(
        self, selections: Iterable[Any], progress: Progress = None, *, indexing: Indexing = "numpy"
    ) -> list[NDArray[Any]]:
        """Read several selections, fetching and decoding each chunk once."""
        resolved = [Selection(selection, self.shape, indexing) for selection in selections]
        return self._read(resolved, [None] * len(resolved), progress)

    def _read(
        self, selections: list[Selection], given: list[NDArray[Any] | None], progress: Progress
    ) -> list[NDArray[Any]]:
        handles = [one.handle for one in selections]
        outs = [
            allocate(one.shape, self.dtype) if out is None else out
            for one, out in zip(selections, given, strict=True)
        ]
        with watching(progress, sum(out.size for out in outs)) as watcher:
            if self._has_strings:
                take = _taking_strings(outs)
                call(lib.zw_array_stream_strings, self._handle, handles, len(handles), take, NULL, watcher)
            else:
                buffers, sizes = [ffi.from_buffer(out) for out in outs], [out.nbytes for out in outs]
                call(lib.zw_array_read_batch, self._handle, handles, buffers, sizes, len(handles), watcher)
        return outs

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the values are in files, so they cannot be had without a copy")
        return np.asarray(self.read(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe or super().__reduce__()

    def __repr__(self) -> str:
        from .display import array_text

        return array_text(self)

    def _repr_html_(self) -> str:
        from .display import array_html

        return array_html(self)


def _taking_strings(outs: list[NDArray[Any]]) -> Handle:
    """The callback that fills `outs` with slabs of strings."""
    unfilled = [out.reshape(-1) for out in outs]

    def take(context: Handle, number: int, slab: Handle) -> bool:
        store_strings(slab, unfilled[number][: slab.count])
        unfilled[number] = unfilled[number][slab.count :]
        return True

    return callback("bool(void *, size_t, const zw_strings *)", take)


def _rising(item: Any) -> Any:
    """A region's positions along one axis, as a plain slice where they are consecutive."""
    positions = range(2**63 - 1)[item] if isinstance(item, slice) else np.unique(item)
    first, last = sorted((int(positions[0]), int(positions[-1])))
    return slice(first, last + 1) if last - first + 1 == len(positions) else positions


def _frozen(key: Any) -> Any:
    """A key that later changes to the caller's index arrays do not reach."""
    if isinstance(key, tuple):
        return tuple(map(_frozen, key))
    return key.copy() if isinstance(key, list | np.ndarray) else key
