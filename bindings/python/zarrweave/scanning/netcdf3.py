"""NetCDF3 in its three forms: classic, 64-bit offset and CDF-5. The header says where every value is."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

from ..array import Array
from .contents import Contents, Stored, Variable, decode_text
from .layout import Layout
from .source import SourceFile

_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_TYPES = dict(enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], 1))

Item = TypeVar("Item")


class _Dimension(NamedTuple):
    name: str
    length: int
    """0 for the record dimension."""


class _Entry(NamedTuple):
    name: str
    dims: list[_Dimension]
    attrs: dict[str, Any]
    dtype: np.dtype[Any]
    offset: int

    @property
    def has_records(self) -> bool:
        return bool(self.dims) and self.dims[0].length == 0

    @property
    def slab_bytes(self) -> int:
        """The size of one record's values or, without records, of all."""
        return math.prod(dim.length for dim in self.dims[self.has_records :]) * self.dtype.itemsize


def _padded(size: int) -> int:
    return size + -size % 4


class _Header:
    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._left = stream, size
        version = self._take(4)[3]
        self._count_bytes, self._offset_bytes = 8 if version == 5 else 4, 4 if version == 1 else 8
        records = self._count()
        self.records = None if records == 256**self._count_bytes - 1 else records
        """None if the file was written as a stream, and its size must tell."""
        self._dims = self._list(_DIMENSIONS, lambda: _Dimension(self._name(), self._count()))
        self.attrs = self._attributes()
        self.entries = self._list(_VARIABLES, self._entry)

    def _take(self, size: int) -> bytes:
        self._left -= _padded(size)
        if self._left < 0:
            raise ValueError("it ends within its header")
        return self._stream.read(_padded(size))[:size]

    def _number(self, size: int) -> int:
        return int.from_bytes(self._take(size), "big")

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _name(self) -> str:
        name = decode_text(self._take(self._count()))
        if not name or "/" in name:
            raise ValueError(f"its header has the invalid name {name!r}")
        return name

    def _list(self, tag: int, item: Callable[[], Item]) -> list[Item]:
        found, count = self._number(4), self._count()
        if found != tag and (found or count):
            raise ValueError(f"its header has the tag {found} where {tag} belongs")
        return [item() for _ in range(count)]

    def _type(self) -> np.dtype[Any]:
        if (number := self._number(4)) not in _TYPES:
            raise ValueError(f"its header has the unknown type {number}")
        return np.dtype(_TYPES[number])

    def _attributes(self) -> dict[str, Any]:
        return dict(self._list(_ATTRIBUTES, lambda: (self._name(), self._value())))

    def _value(self) -> Any:
        dtype = self._type()
        data = self._take(self._count() * dtype.itemsize)
        if dtype.kind == "S":
            return decode_text(data.rstrip(b"\0"))
        values = np.frombuffer(data, dtype)
        return values[0] if len(values) == 1 else values

    def _dimension(self) -> _Dimension:
        if (number := self._count()) >= len(self._dims):
            raise ValueError(f"its header names dimension {number}, but has only {len(self._dims)}")
        return self._dims[number]

    def _entry(self) -> _Entry:
        name, dims = self._name(), [self._dimension() for _ in range(self._count())]
        attrs, dtype = self._attributes(), self._type()
        self._count()  # The size, which overflows for large variables, and follows from the shape.
        return _Entry(name, dims, attrs, dtype, self._number(self._offset_bytes))


@contextmanager
def read(source: SourceFile) -> Iterator[Contents]:
    with source.open() as stream:
        header = _Header(stream, source.size)
    recorded = [entry for entry in header.entries if entry.has_records]
    # Each variable's share of a record is padded, unless there is only one.
    stride = sum(_padded(entry.slab_bytes) if len(recorded) > 1 else entry.slab_bytes for entry in recorded)
    records = header.records
    if records is None:
        records = (source.size - recorded[0].offset) // stride if stride else 0
    variables = [
        Stored(
            entry.name,
            tuple(dim.name for dim in entry.dims),
            entry.attrs,
            build=partial(_build, source, entry, records, stride),
        )
        for entry in header.entries
    ]
    yield Contents({"": header.attrs}, variables)


def _build(source: SourceFile, entry: _Entry, records: int, stride: int, variable: Variable) -> Array:
    shape = tuple(dim.length for dim in entry.dims)
    if not entry.has_records:
        return source.referenced(variable, Layout(shape, entry.dtype), [entry.offset], [entry.slab_bytes])
    if records:
        source.check_reaches(entry.offset + (records - 1) * stride + entry.slab_bytes, variable)
    layout = Layout((records, *shape[1:]), entry.dtype, chunks=(1, *shape[1:]))
    offsets = entry.offset + stride * np.arange(records)
    return source.referenced(variable, layout, offsets, np.full(records, entry.slab_bytes))
