"""zarr hands a pipeline a selection cut into chunks. This puts it back together."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..array import Array
from ..selection import Indexing

# Points are read about this many at a time, which keeps their lists in the processor's cache.
_POINTS_PER_READ = 1 << 16


class Read(NamedTuple):
    """A selection, and the places in the output that it fills if not all of them."""

    key: tuple[Any, ...]
    indexing: Indexing
    places: NDArray[np.intp] | None = None


Found = Iterable[Read] | None


def whole_reads(
    batch: list[Any],
    coords_of: Callable[[str], list[int]],
    out_shape: tuple[int, ...],
    drop_axes: tuple[int, ...],
    array: Array,
    chunk_shape: tuple[int, ...] | None,
) -> Found:
    """The reads that fill an output of `out_shape` as `batch` would; None if it has an unknown form.

    `chunk_shape` is that of zarr's grid if it is regular, and otherwise that grid is the array's own.
    """
    if chunk_shape is None:
        edges = [np.cumsum((0, *sizes)).tolist() for sizes in array.grid.sizes(write=True, stored=True)]
        for getter, spec, *_ in batch:
            places = zip(edges, coords_of(getter.path), strict=True)
            if tuple(axis[n + 1] - axis[n] if n + 1 < len(axis) else 0 for axis, n in places) != spec.shape:
                return None

    def origin(entry: Any) -> list[int]:
        coords = coords_of(entry[0].path)
        if chunk_shape is None:
            return [axis[n] for axis, n in zip(edges, coords, strict=True)]
        return [n * size for n, size in zip(coords, chunk_shape, strict=True)]

    _, _, inside, out, _ = batch[0]
    if not isinstance(out, tuple):
        return _points(batch, origin) if len(out_shape) == 1 else None
    if not any(isinstance(item, np.ndarray) for item in inside):
        return _box(batch[0], batch[-1], origin, out_shape)
    return _outer(batch, origin, out_shape, drop_axes)


def _box(first: Any, last: Any, origin: Callable[[Any], list[int]], out_shape: tuple[int, ...]) -> Found:
    """Chunks come in C order, so the first and the last hold the bounds of every slice."""
    key, shape, start = list[Any](), [], origin(first)
    for a, low, b, high in zip(
        first[2], start, last[2], start if last is first else origin(last), strict=True
    ):
        if isinstance(a, slice):
            key.append(slice(a.start + low, b.stop + high, a.step))
            shape.append(len(range(a.start + low, b.stop + high, a.step or 1)))
        else:
            key.append(int(a) + low)
    return [Read(tuple(key), "numpy")] if tuple(shape) == out_shape else None


def _points(batch: list[Any], origin: Callable[[Any], list[int]]) -> Iterator[Read]:
    ends = np.cumsum([len(entry[2][0]) for entry in batch])
    for _, shares in itertools.groupby(
        zip(ends // _POINTS_PER_READ, batch, strict=True), lambda pair: pair[0]
    ):
        entries = [entry for _, entry in shares]
        points = [list(map(np.add, entry[2], origin(entry))) for entry in entries]
        places = np.r_[tuple(entry[3] for entry in entries)]
        yield Read(tuple(map(np.concatenate, zip(*points, strict=True))), "points", places)


def _outer(
    batch: list[Any],
    origin: Callable[[Any], list[int]],
    out_shape: tuple[int, ...],
    drop_axes: tuple[int, ...],
) -> Found:
    """Each output axis gets an index array. An integer has become an array of one, listed in `drop_axes`."""
    inside, out = batch[0][2:4]
    spread = [axis for axis in range(len(inside)) if axis not in drop_axes]
    if len(out) != len(out_shape) or len(spread) != len(out_shape):
        return None
    indices = [np.empty(length, np.intp) for length in out_shape]
    seen: list[set[int]] = [set() for _ in spread]
    for entry in batch:
        starts = origin(entry)
        for axis, target, places, done in zip(spread, indices, entry[3], seen, strict=True):
            if starts[axis] not in done:
                done.add(starts[axis])
                item = entry[2][axis]
                local = (
                    np.arange(item.start, item.stop, item.step) if isinstance(item, slice) else _flat(item)
                )
                target[places if isinstance(places, slice) else _flat(places)] = local + starts[axis]
    arrays, starts = iter(indices), origin(batch[0])
    key = tuple(
        _as_slice(next(arrays)) if axis in spread else np.ravel(item)[0] + starts[axis]
        for axis, item in enumerate(inside)
    )
    return [Read(key, "outer")]


def _flat(item: Any) -> Any:
    return np.flatnonzero(item) if item.dtype.kind == "b" else item.ravel()


def _as_slice(indices: Any) -> Any:
    """Consecutive indices are copied as one run."""
    is_run = indices[-1] - indices[0] + 1 == len(indices) and (np.diff(indices) == 1).all()
    return slice(int(indices[0]), int(indices[-1]) + 1) if is_run else indices
