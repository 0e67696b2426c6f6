"""References in bulk, between Python's forms and the C ABI's table."""

import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._ffi import NULL, Handle, allocate, copy_array, ffi, lib, own, redacted
from .errors import FormatError, LimitError

INLINED = "__inlined__"


class Reference(NamedTuple):
    """A chunk in a file. A length of None means the whole file."""

    location: str
    offset: int
    length: int | None

    def __repr__(self) -> str:
        return f"Reference(location={redacted(self.location)!r}, offset={self.offset}, length={self.length})"


Chunk = Reference | bytes | None
Arrays = tuple[np.ndarray[Any, Any], NDArray[np.uint64], NDArray[np.uint64], dict[tuple[int, ...], bytes]]


def grid_shape(counts: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(map(operator.index, counts))
    if min(shape, default=0) < 0:
        raise ValueError(f"a grid cannot have {shape} chunks")
    if math.prod(filter(None, shape)) >= 2**63:
        raise LimitError(f"a grid of {shape} chunks reaches the limit of 2^63")
    return shape


def _coords(key: Any, ndim: int | None) -> tuple[int, ...]:
    try:
        if isinstance(key, str):
            return () if ndim == 0 and key in ("", "0") else tuple(map(int, key.split(".")))
        return tuple(map(operator.index, key if isinstance(key, Iterable) else [key]))
    except (TypeError, ValueError):
        raise FormatError(f"entry {key!r}: its key is not chunk coordinates") from None


def _position(coords: tuple[int, ...], shape: tuple[int, ...]) -> int:
    if len(coords) != len(shape) or not all(
        0 <= chunk < count for chunk, count in zip(coords, shape, strict=True)
    ):
        raise FormatError(f"entry {coords}: its key is outside the grid of {shape} chunks")
    position = 0
    for chunk, count in zip(coords, shape, strict=True):
        position = position * count + chunk
    return position


def _inline(coords: tuple[int, ...], data: object, length: int | None) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise FormatError(f"entry {coords}: inline data must be bytes, not {type(data).__name__}")
    inline = bytes(data)
    if length not in (None, len(inline)):
        raise FormatError(f"entry {coords}: it has {len(inline)} inline bytes, but its length is {length}")
    return inline


def _chunk(coords: tuple[int, ...], entry: Any) -> Chunk:
    if isinstance(entry, Mapping):
        if unknown := entry.keys() - {"path", "offset", "length", "data"}:
            raise FormatError(f"entry {coords}: unknown field {min(unknown, key=str)!r}")
        if "data" in entry:
            if entry.get("path", "") not in ("", INLINED):
                raise FormatError(f"entry {coords}: it has both a path and inline bytes")
            return _inline(coords, entry["data"], entry.get("length"))
        entry = [entry[name] for name in ("path", "offset", "length") if name in entry]
    match entry:
        case bytes() | bytearray() | memoryview():
            return bytes(entry)
        case None | ["", *_]:
            return None
        case [str() as path, *_] if path == INLINED:
            raise FormatError(f"entry {coords}: it is marked as inline, but has no bytes")
        case [str() | os.PathLike() as path] | [str() | os.PathLike() as path, 0, None]:
            return Reference(os.fspath(path), 0, None)
        case [str() | os.PathLike() as path, int() | np.integer() as offset, int() | np.integer() as length]:
            if min(offset, length) >= 0 and max(offset, length) < 2**63:
                return Reference(os.fspath(path), int(offset), int(length))
    raise FormatError(f"entry {coords}: {entry!r} is not a path with an offset and length from 0 to 2^63")


def location_ids(paths: NDArray[Any]) -> tuple[NDArray[np.uint32], list[str]]:
    """Number the distinct paths, looking at each run of equal ones once, and not at broadcast repeats."""
    flat = paths[(..., *(slice(None) if stride else slice(1) for stride in paths.strides))]
    shape, flat = flat.shape, flat.ravel()
    starts = np.flatnonzero(np.concatenate([flat[:1] == flat[:1], flat[1:] != flat[:-1]]))
    firsts = flat[starts].tolist()
    if flat.dtype.kind not in "TU":
        if wrong := [path for path in firsts if not isinstance(path, str | os.PathLike)]:
            raise FormatError(f"a path must be text, not {wrong[0]!r}")
        firsts = list(map(os.fspath, firsts))
    locations = [path for path in dict.fromkeys(firsts) if path not in ("", INLINED)]
    numbers = dict(zip(locations, range(len(locations)), strict=True)) | {
        "": lib.ZW_MISSING,
        INLINED: lib.ZW_INLINE,
    }
    ids = np.fromiter(map(numbers.__getitem__, firsts), np.uint32, len(firsts))
    return np.repeat(ids, np.diff(starts, append=len(flat))).reshape(shape), locations


@dataclass
class Table:
    """The columns of a `zw_references`."""

    shape: tuple[int, ...]
    positions: NDArray[np.uint64] | None
    ids: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    lengths: NDArray[np.int64]
    locations: list[str] = field(default_factory=list)
    inline: bytes = b""

    @classmethod
    def from_entries(cls, entries: Mapping[Any, Any], shape: Iterable[int] | None) -> Self:
        shape = None if shape is None else grid_shape(shape)
        keys = [_coords(key, None if shape is None else len(shape)) for key in entries]
        if shape is None:
            shape = grid_shape(max(-1, *axis) + 1 for axis in zip(*keys, strict=False)) if keys else (0,)
        numbers: dict[str, int] = {}
        rows, inline = [], bytearray()
        for coords, entry in zip(keys, entries.values(), strict=True):
            position = _position(coords, shape)
            match _chunk(coords, entry):
                case bytes() as data:
                    rows.append((position, lib.ZW_INLINE, len(inline), len(data)))
                    inline += data
                case Reference(location, offset, length):
                    number = numbers.setdefault(location, len(numbers))
                    rows.append((position, number, offset, lib.ZW_WHOLE_FILE if length is None else length))
        return cls.from_columns(shape, np.array(rows, np.int64).reshape(-1, 4).T, [*numbers], bytes(inline))

    @classmethod
    def from_columns(
        cls, shape: tuple[int, ...], columns: NDArray[np.int64], locations: list[str], inline: bytes
    ) -> Self:
        """`columns` stacks the positions, location ids, offsets and lengths."""
        positions, ids, offsets, lengths = np.ascontiguousarray(columns)
        return cls(
            shape, positions.view(np.uint64), ids.astype(np.uint32), offsets, lengths, locations, inline
        )

    @classmethod
    def from_arrays(
        cls, paths: ArrayLike, offsets: ArrayLike, lengths: ArrayLike, inlined: Mapping[Any, bytes] | None
    ) -> Self:
        ids, locations = location_ids(np.asarray(paths))
        given = [np.asarray(offsets), np.asarray(lengths)]
        if any(numbers.size and numbers.dtype.kind not in "iu" for numbers in given):
            raise FormatError("offsets and lengths must be integers from 0 to 2^63")
        try:
            shape = np.broadcast_shapes(np.shape(paths), *(numbers.shape for numbers in given))
        except ValueError as error:
            raise FormatError(f"paths, offsets and lengths differ in shape: {error}") from None
        signed = (numbers.view(np.int64) if numbers.dtype == np.uint64 else numbers for numbers in given)
        columns = [
            np.ascontiguousarray(np.broadcast_to(numbers, shape), np.int64).ravel() for numbers in signed
        ]
        table = cls(shape, None, np.broadcast_to(ids, shape).flatten(), columns[0], columns[1], locations)
        # In the table, a length of -1 would mean the whole file.
        if table.lengths.min(initial=0) < 0:
            for row in np.flatnonzero((table.lengths < 0) & (table.ids != lib.ZW_MISSING))[:1]:
                length = np.broadcast_to(given[1], shape).flat[row]
                raise table._refusal(int(row), f"the length {length} must be from 0 to 2^63")
        table._add_inline(inlined or {})
        return table

    def _add_inline(self, inlined: Mapping[Any, bytes]) -> None:
        unfilled, inline = set(np.flatnonzero(self.ids == lib.ZW_INLINE).tolist()), bytearray()
        if inlined:
            self.offsets, self.lengths = self.offsets.copy(), self.lengths.copy()
        for key, given in inlined.items():
            coords = _coords(key, len(self.shape))
            row = _position(coords, self.shape)
            if self.ids[row] < lib.ZW_INLINE:
                raise FormatError(f"entry {coords}: it has both a path and inline bytes")
            is_stated = self.ids[row] == lib.ZW_INLINE or self.lengths[row]
            data = _inline(coords, given, self.lengths[row] if is_stated else None)
            self.ids[row], self.offsets[row], self.lengths[row] = lib.ZW_INLINE, len(inline), len(data)
            inline += data
            unfilled.discard(row)
        if unfilled:
            raise self._refusal(min(unfilled), "it is marked as inline, but has no bytes")
        self.inline = bytes(inline)

    @classmethod
    def from_native(cls, table: Handle, shape: tuple[int, ...]) -> Self:
        return cls(
            shape,
            copy_array(table.positions, table.count, np.uint64),
            copy_array(table.location_ids, table.count, np.uint32),
            copy_array(table.offsets, table.count, np.int64),
            copy_array(table.lengths, table.count, np.int64),
            ffi.unpack(table.locations, table.locations_len).decode().split("\0")[:-1],
            bytes(ffi.buffer(table.inline_data, table.inline_len)),
        )

    def to_manifest(self, options: bytes = b"{}", source: Handle = None) -> Handle:
        """Make the `zw_manifest`. With a `zw_source`, location number 0 is that file."""
        locations = "".join(f"{location}\0" for location in self.locations).encode()
        if locations.count(0) != len(self.locations):
            raise FormatError("a location has a null character")
        fields = (
            len(self.ids),
            NULL if self.positions is None else ffi.from_buffer("uint64_t[]", self.positions),
            ffi.from_buffer("uint32_t[]", self.ids),
            ffi.from_buffer("int64_t[]", self.offsets),
            ffi.from_buffer("int64_t[]", self.lengths),
            ffi.from_buffer("char[]", locations),
            len(locations),
            ffi.from_buffer("uint8_t[]", self.inline),
            len(self.inline),
        )
        make = lib.zw_manifest_in_source if source else lib.zw_manifest_new
        return own(
            "manifest",
            make,
            self.shape,
            len(self.shape),
            ffi.new("zw_references *", fields),
            source or options,
        )

    def coords(self, rows: Any = slice(None)) -> NDArray[np.intp]:
        positions = (np.arange(len(self.ids)) if self.positions is None else self.positions)[rows].astype(
            np.intp
        )
        if not (self.shape and len(positions)):
            return np.empty((len(positions), len(self.shape)), np.intp)
        return np.stack(np.unravel_index(positions, self.shape), axis=1)

    def to_arrays(self) -> Arrays:
        """The arguments of `from_arrays`, for a table whose rows are all inline chunks or byte ranges."""
        cells, is_inline = math.prod(self.shape), self.ids == lib.ZW_INLINE
        ids, offsets, lengths = (allocate((cells,), dtype) for dtype in (np.intp, np.uint64, np.uint64))
        ids[:], offsets[:], lengths[:] = len(self.locations), 0, 0
        ids[self.positions] = np.where(is_inline, len(self.locations) + 1, self.ids)
        offsets[self.positions] = np.where(is_inline, 0, self.offsets)
        lengths[self.positions] = self.lengths
        paths = np.array([*self.locations, "", INLINED], np.dtypes.StringDType())[ids]
        inlined: dict[tuple[int, ...], Any] = dict(self.items(is_inline))
        return paths.reshape(self.shape), offsets.reshape(self.shape), lengths.reshape(self.shape), inlined

    def _refusal(self, row: int, reason: str) -> FormatError:
        return FormatError(f"entry {tuple(self.coords([row])[0].tolist())}: {reason}")

    def chunks(self, rows: Any = slice(None)) -> list[Chunk]:
        def chunk(number: int, offset: int, length: int) -> Chunk:
            if number < len(self.locations):
                return Reference(self.locations[number], offset, None if length < 0 else length)
            return self.inline[offset : offset + length] if number == lib.ZW_INLINE else None

        return list(map(chunk, *(column[rows].tolist() for column in (self.ids, self.offsets, self.lengths))))

    def items(self, rows: Any = slice(None)) -> Iterator[tuple[tuple[int, ...], Chunk]]:
        return zip(map(tuple, self.coords(rows).tolist()), self.chunks(rows), strict=True)
