"""Plans: what selections take from each chunk or part, as NumPy index expressions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._ffi import Handle, allocate, call, copy_array, ffi, get_counts, lib, own, redacted
from .caching import cached_property

if TYPE_CHECKING:
    from .array import Array

Key = tuple[Any, ...]


class Piece(NamedTuple):
    """What is taken from one chunk: `out[out_selection] = chunk[chunk_selection]`."""

    coords: tuple[int, ...]
    chunk_selection: Key
    out_selection: Key
    is_complete: bool


class PartPiece(NamedTuple):
    """What is taken from one part: `out[out_selection] = array.parts[part][part_selection]`."""

    part: int
    part_selection: Key
    out_selection: Key


@dataclass(frozen=True)
class ChunkRead:
    """A `Piece` of an array, with where its chunk is stored. It unpacks as a `Piece` does."""

    coords: tuple[int, ...]
    chunk_selection: Key
    out_selection: Key
    is_complete: bool
    stored_shape: tuple[int, ...]
    is_missing: bool
    location: str | None
    """The chunk's file, or its shard's; None if it is inline or missing."""
    ranges: list[tuple[int, int]] | None
    """The first byte and end of each range to fetch; None if that takes a shard's index or a file's size."""

    def __repr__(self) -> str:
        fields = vars(self) | {"location": self.location and redacted(self.location)}
        return f"ChunkRead({', '.join(f'{name}={value!r}' for name, value in fields.items())})"

    def __iter__(self) -> Iterator[Any]:
        return iter((self.coords, self.chunk_selection, self.out_selection, self.is_complete))


def _slice(start: int, step: int, count: int) -> slice:
    stop = start + (count - 1) * step + (1 if step > 0 else -1)
    return slice(start, stop if stop >= 0 else None, step)


def _listed(pick: Handle) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A pick's indices, one row per axis, and its output positions."""
    if pick.out:
        indices = copy_array(pick.coords, pick.count * pick.axis_count, np.intp)
        return indices.reshape(pick.count, pick.axis_count).T, copy_array(pick.out, pick.count, np.intp)
    steps = np.arange(pick.count)
    return (pick.start + pick.step * steps)[None][: pick.axis_count], pick.out_start + pick.out_step * steps


def selections(piece: Handle, out_shape: tuple[int, ...]) -> tuple[Key, Key]:
    """A `zw_piece` as index expressions for its chunk and for the output, the simplest that NumPy allows."""
    picks = [piece.picks[n] for n in range(piece.pick_count)]
    kept = [pick for pick in picks if pick.out_ndim]
    listed = [pick for pick in kept if pick.out]
    order = [pick.axes[0] for pick in kept if pick.axis_count]
    repeats = any(pick.count > 1 for pick in kept if not pick.axis_count)
    # NumPy moves an index array's axis when an integer stands apart from it.
    has_integer = len(order) < len(picks)
    has_one_flat_list = len(listed) == 1 and listed[0].axis_count == listed[0].out_ndim == 1
    # A simple key is like `[2:5, [0, 7]]`, and any other is like `np.ix_([2, 3, 4], [0, 7])`.
    is_simple = (
        order == sorted(order) and not repeats and (not listed or (has_one_flat_list and not has_integer))
    )

    chunk: list[Any] = [0] * piece.ndim
    out: list[Any] = []
    for pick in picks:
        axes = ffi.unpack(pick.axes, pick.axis_count)
        if not pick.out_ndim:
            for n, axis in enumerate(axes):
                chunk[axis] = pick.coords[n] if pick.out else pick.start
        elif is_simple and not axes:
            out.append(pick.out_start)
        elif is_simple and not pick.out:
            chunk[axes[0]] = _slice(pick.start, pick.step, pick.count)
            out.append(_slice(pick.out_start, pick.out_step, pick.count))
        else:
            # Each pick gets a dimension of its own, as in `np.ix_`.
            spread = [-1 if other is pick else 1 for other in kept if other is pick or not is_simple]
            indices, positions = _listed(pick)
            for axis, row in zip(axes, indices, strict=True):
                chunk[axis] = row.reshape(spread)
            own_shape = out_shape[len(out) : len(out) + pick.out_ndim]
            out += [row.reshape(spread) for row in np.unravel_index(positions, own_shape)]
    return tuple(chunk), tuple(out)


class _Plan:
    def __init__(self, handle: Handle, out_shapes: Sequence[tuple[int, ...]], ndim: int) -> None:
        self._handle, self._out_shapes, self._ndim = handle, out_shapes, ndim

    def __len__(self) -> int:
        return int(lib.zw_plan_len(self._handle))

    def __repr__(self) -> str:
        return f"<zarrweave {type(self).__name__} of {len(self):,} chunks>"

    def _pieces(self) -> Iterator[Handle]:
        return (own("piece", lib.zw_plan_piece, self._handle, n) for n in range(len(self)))

    def _piece(self, piece: Handle) -> Piece:
        chunk, out = selections(piece, self._out_shapes[piece.selection])
        return Piece(tuple(ffi.unpack(piece.coords, piece.ndim)), chunk, out, piece.is_complete)

    @cached_property
    def chunk_coords(self) -> NDArray[np.intp]:
        """The coordinates of the chunks touched, one row each, in C order."""
        ndim = next((piece.ndim for piece in self._pieces()), self._ndim)
        coords = allocate((len(self), ndim), np.intp)
        call(lib.zw_plan_coords, self._handle, ffi.from_buffer("uint64_t[]", coords), coords.size)
        return coords


class Plan(_Plan):
    """The chunks that one selection touches. Iterating gives a `Piece` for each."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the output."""
        return self._out_shapes[0]

    def __iter__(self) -> Iterator[Piece]:
        counts = get_counts(lib.zw_plan_shape, self._handle)
        if len(counts) > 1 and sum(counts) < min(len(self), 100_000):
            first = next(map(self._piece, self._pieces()))
            kept = [item for item in first.chunk_selection if not isinstance(item, int)]
            if len(kept) == len(first.out_selection) and all(np.ndim(item) < 2 for item in kept):
                return self._product(counts)
        return map(self._piece, self._pieces())

    def _product(self, counts: tuple[int, ...]) -> Iterator[Piece]:
        """What a piece takes along an axis depends on that axis alone, so it is converted only once."""
        coords, inside, out, complete = [], [], list[list[Any]](), []
        for axis, count in enumerate(counts):
            stride = math.prod(counts[axis + 1 :])
            handles = [own("piece", lib.zw_plan_piece, self._handle, n * stride) for n in range(count)]
            pieces = list(map(self._piece, handles))
            coords.append([piece.coords[axis] for piece in pieces])
            inside.append([piece.chunk_selection[axis] for piece in pieces])
            complete.append([handle.complete_axes >> axis & 1 for handle in handles])
            if not isinstance(inside[-1][0], int):
                out.append([piece.out_selection[len(out)] for piece in pieces])
        fields = [itertools.product(*shares) for shares in (coords, inside, out)]
        rows = zip(*fields, map(all, itertools.product(*complete)), strict=True)
        # As `Piece._make`, without entering Python for each piece.
        return map(tuple.__new__, itertools.repeat(Piece), rows)


class BatchPlan(_Plan):
    """The chunks that any of several selections touches, each once.

    Iterating gives each chunk's coordinates, and a dict from the number of each selection to its `Piece`.
    """

    def __iter__(self) -> Iterator[tuple[tuple[int, ...], dict[int, Piece]]]:
        for first in self._pieces():
            pieces, piece = {}, first
            while piece:
                pieces[piece.selection], piece = self._piece(piece), piece.next
            yield pieces[first.selection].coords, pieces


class ArrayPlan(_Plan):
    """The stored chunks, files and bytes that one selection touches.

    Iterating gives a `ChunkRead` for each.
    """

    def __iter__(self) -> Iterator[ChunkRead]:
        for piece in self._pieces():
            bounds = ffi.unpack(piece.ranges, 2 * piece.range_count) if piece.ranges else None
            yield ChunkRead(
                *self._piece(piece),
                stored_shape=tuple(ffi.unpack(piece.stored_shape, piece.ndim)),
                is_missing=piece.is_missing,
                location=ffi.string(piece.location).decode() if piece.location else None,
                ranges=None if bounds is None else list(zip(bounds[::2], bounds[1::2], strict=True)),
            )

    def part(self, n: int) -> "Array":
        """The chunked array that the `n`th chunk belongs to, and that its coordinates count in."""
        from .array import Array

        return Array._wrap(own("node", lib.zw_plan_part, self._handle, n))

    @cached_property
    def files(self) -> list[str]:
        """The distinct files touched."""
        located = (ffi.string(piece.location).decode() for piece in self._pieces() if piece.location)
        return list(dict.fromkeys(located))

    @cached_property
    def nbytes(self) -> int | None:
        """The bytes to fetch from files; None if that takes a shard's index or a file's size to tell."""
        total = 0
        for piece in self._pieces():
            if not piece.ranges:
                return None
            bounds = ffi.unpack(piece.ranges, 2 * piece.range_count)
            total += sum(bounds[1::2]) - sum(bounds[::2])
        return total

    @property
    def size(self) -> int:
        """The number of elements selected."""
        return math.prod(self._out_shapes[0])


def split_pieces(plan: Handle, out_shape: tuple[int, ...]) -> Iterator[Piece]:
    """The pieces of a plan that splits a selection over parts."""
    return iter(Plan(plan, [out_shape], 0))
