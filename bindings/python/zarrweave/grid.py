"""Questions about chunk layout."""

import json
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ._ffi import NULL, Handle, call, ffi, get, get_bytes, get_json, lib, own, to_json
from .caching import cached_property
from .metadata import zarr_document
from .plan import BatchPlan, Plan
from .selection import Indexing, Selection

AxisChunks = int | Sequence[int | Sequence[int]] | Mapping[str, Any]
Sizes = tuple[tuple[int, ...], ...]


def _shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if any(length < 0 for length in lengths):
        raise ValueError(f"the shape {lengths} has a negative length")
    return lengths


def _per_axis(chunks: Any, ndim: int) -> Handle:
    return NULL if chunks is None else to_json(chunks if isinstance(chunks, Iterable) else [chunks] * ndim)


class Grid:
    """The chunk edges of an array.

    `chunks` gives, per axis, a length; or lengths and `[length, count]` runs; or `{"repeat": lengths}` for
    a periodic pattern; or `{"clipped": length}` for a last chunk stored without padding. `shards` is the
    same for the objects that hold those chunks. `Grid(zarr_array)` takes the layout of a zarr array.

    Questions are about the chunks that can be read alone. With `write=True` they are about what must be
    written whole, which differs only with shards.
    """

    _handle: Handle
    # The arguments that it was made from, which keep a periodic pattern where metadata would spell it out.
    _given: tuple[Any, ...] | None = None

    def __init__(
        self,
        shape: Any,
        chunks: int | Sequence[AxisChunks] | None = None,
        shards: int | Sequence[AxisChunks] | None = None,
    ) -> None:
        if chunks is None:
            self._handle = own("grid", lib.zw_grid_from_metadata, to_json(zarr_document(shape)))
        else:
            shape = _shape(shape)
            axes = _per_axis(chunks, len(shape)), _per_axis(shards, len(shape))
            self._handle = own("grid", lib.zw_grid_new, shape, len(shape), *axes)
            self._given = shape, *(json.loads(axis) if axis else None for axis in axes)

    @classmethod
    def _wrap(cls, handle: Handle) -> Self:
        grid = cls.__new__(cls)
        grid._handle = handle
        return grid

    @cached_property
    def _facts(self) -> Any:
        return get_json(lib.zw_grid_describe, self._handle, False)

    @cached_property
    def _write_facts(self) -> Any:
        return get_json(lib.zw_grid_describe, self._handle, True)

    def _chunk_shape(self, write: bool = False) -> list[int] | None:
        shape: list[int] | None = (self._write_facts if write else self._facts)["chunk_shape"]
        return shape

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The array's shape."""
        return tuple(self._facts["shape"])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The number of chunks along each axis."""
        return tuple(self._facts["grid_shape"])

    @property
    def nchunks(self) -> int:
        return math.prod(self.grid_shape)

    @property
    def is_regular(self) -> bool:
        """Whether every chunk, and every shard, is stored with one shape."""
        return None not in (self._chunk_shape(), self._chunk_shape(write=True))

    @property
    def is_sharded(self) -> bool:
        return bool(self._facts["sharded"])

    @property
    def by_element(self) -> bool:
        """Whether chunks are uncompressed, so that single elements can be fetched."""
        return bool(self._facts["by_element"])

    def _unit(self, write: bool) -> tuple[int, ...] | Sizes:
        shape = self._chunk_shape(write)
        return self.sizes(write=write, stored=True) if shape is None else tuple(shape)

    @property
    def read_unit(self) -> tuple[int, ...] | Sizes:
        """The shape of the least that can be read, or its sizes per axis if those vary."""
        return (1,) * self.ndim if self.by_element else self._unit(write=False)

    @property
    def write_unit(self) -> tuple[int, ...] | Sizes:
        """The shape of the least that can be written, or its sizes per axis if those vary."""
        return self._unit(write=True)

    def runs(self, axis: int, *, write: bool = False, stored: bool = False) -> list[tuple[int, int]]:
        """The sizes along one axis, each with how often it repeats."""
        pairs = get_bytes(lib.zw_grid_runs, self._handle, write, range(self.ndim)[axis], stored)
        return [(size, count) for size, count in np.frombuffer(pairs, np.uint64).reshape(-1, 2).tolist()]

    def sizes(self, *, write: bool = False, stored: bool = False) -> Sizes:
        """Every chunk's size per axis, as dask has them. With `stored`, the last counts with its padding."""
        axes = (self.runs(axis, write=write, stored=stored) or [(0, 1)] for axis in range(self.ndim))
        return tuple(tuple(np.repeat(*np.array(runs).T).tolist()) for runs in axes)

    @property
    def chunks(self) -> Sizes:
        """`sizes()`, ready for `dask.array.from_array`."""
        return self.sizes()

    def region(self, coords: Iterable[int], *, write: bool = False) -> tuple[slice, ...]:
        """The elements that one chunk holds."""
        coords = tuple(map(operator.index, coords))
        if not all(0 <= chunk < 2**63 for chunk in coords):
            raise IndexError(f"the chunk {coords} is outside the grid")
        start, stop = ffi.new("uint64_t[]", len(coords)), ffi.new("uint64_t[]", len(coords))
        call(lib.zw_grid_region, self._handle, write, coords, len(coords), start, stop)
        return tuple(map(slice, start, stop))

    def regions(self, *, write: bool = False) -> Iterator[tuple[slice, ...]]:
        """The region of every chunk, lazily, in C order."""

        def below(axis: int, outer: tuple[slice, ...]) -> Iterator[tuple[slice, ...]]:
            if axis == self.ndim:
                yield outer
                return
            start = 0
            for size, count in runs[axis]:
                for _ in range(count):
                    yield from below(axis + 1, (*outer, slice(start, start := start + size)))

        runs = [self.runs(axis, write=write) for axis in range(self.ndim)]
        return below(0, ())

    def chunk_of(self, index: Any, *, write: bool = False) -> Any:
        """The chunk that holds an index. An array with one index per row gives one chunk per row."""
        indices = np.asarray(index)
        if indices.size and indices.dtype.kind not in "iu":
            raise IndexError(f"indices must be integers, not {indices.dtype}")
        is_many = isinstance(index, np.ndarray) or indices.size > self.ndim or indices.ndim > 1
        rows = indices[..., None] if self.ndim == 1 and indices.ndim < 2 else np.atleast_1d(indices)
        rows = np.ascontiguousarray(
            np.minimum(rows, 2**63 - 1) if rows.dtype == np.uint64 else rows, np.int64
        )
        chunks = np.empty_like(rows)
        given, found = ffi.from_buffer("int64_t[]", rows), ffi.from_buffer("uint64_t[]", chunks)
        call(
            lib.zw_grid_chunk_of,
            self._handle,
            write,
            given,
            math.prod(rows.shape[:-1]),
            rows.shape[-1],
            found,
        )
        return chunks.reshape(indices.shape) if is_many else tuple(chunks.ravel().tolist())

    def is_aligned(self, selection: Any, *, indexing: Indexing = "outer") -> bool:
        """Whether the selection covers every write unit that it touches."""
        resolved = Selection(selection, self.shape, indexing)
        return bool(get("bool", lib.zw_grid_is_aligned, self._handle, resolved.handle))

    def write_needs_read(self, selection: Any, *, indexing: Indexing = "outer") -> bool:
        """Whether writing the selection must first read what it shares write units with."""
        return not self.is_aligned(selection, indexing=indexing)

    def _plan(self, keys: Iterable[Any], write: bool, indexing: Indexing) -> tuple[Any, ...]:
        resolved = [Selection(key, self.shape, indexing) for key in keys]
        plan = own(
            "plan", lib.zw_grid_plan, self._handle, write, [one.handle for one in resolved], len(resolved)
        )
        return plan, [one.shape for one in resolved], self.ndim

    def plan(self, selection: Any, write: bool = False, *, indexing: Indexing = "outer") -> Plan:
        """The chunks that a selection touches, and what it takes from each. Index arrays are orthogonal."""
        return Plan(*self._plan([selection], write, indexing))

    def plan_batch(
        self, selections: Iterable[Any], write: bool = False, *, indexing: Indexing = "outer"
    ) -> BatchPlan:
        """The chunks that any of the selections touches, each once, and where each piece goes."""
        return BatchPlan(*self._plan(selections, write, indexing))

    def resize(
        self, shape: int | Iterable[int], chunks: int | Sequence[AxisChunks | None] | None = None
    ) -> Self:
        """The grid at a new shape, with every surviving chunk stored as before.

        `chunks` says per axis how the added region is cut into write units. Where it says None, a regular
        or periodic pattern goes on, and a list of lengths gains one chunk.
        """
        shape = _shape(shape)
        added = _per_axis(chunks, len(shape))
        return self._wrap(own("grid", lib.zw_grid_resize, self._handle, shape, len(shape), added))

    def to_metadata(self, *, write: bool = True) -> dict[str, Any]:
        """The simplest standard Zarr v3 `chunk_grid`. With shards it describes those, as Zarr does."""
        return dict(get_json(lib.zw_grid_metadata, self._handle, write))

    def _axes(self, write: bool) -> Any:
        configuration = self.to_metadata(write=write)["configuration"]
        return configuration.get("chunk_shape", configuration.get("chunk_shapes"))

    def _arguments(self) -> tuple[Any, ...]:
        return self.shape, self._axes(write=False), self._axes(write=True) if self.is_sharded else None

    def __eq__(self, other: object) -> bool:
        return self._arguments() == other._arguments() if isinstance(other, Grid) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.shape, self.grid_shape))

    def __reduce__(self) -> tuple[Any, ...]:
        # The arguments cannot say what only the codecs decide, such as `by_element`.
        return (
            type(self),
            self._given or self._arguments(),
            {"_facts": self._facts, "_write_facts": self._write_facts},
        )

    def __repr__(self) -> str:
        from reprlib import repr as short

        shape, chunks, shards = self._arguments()
        return f"Grid({shape}, {short(chunks)}" + (f", shards={short(shards)})" if shards else ")")
