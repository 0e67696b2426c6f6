"""One stamped file: reading it, and making arrays of the chunks in it."""

import base64
import io
import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._ffi import Handle, call, ffi, get_json, lib, own, text, to_json
from ..array import Array
from ..errors import FormatError, SourceError
from ..metadata import encode_attrs
from ..references import Table
from .contents import Variable

Codec = dict[str, Any]

# Headers are scattered in small pieces, and a request costs more than this many bytes do.
_REMOTE_BLOCK = 256 << 10
_REMOTE_BLOCKS_KEPT = 64

# Coordinates and scalars up to this size are copied into the index, so that opening it reads no source.
_MOST_INLINED = 16 << 10


def codec(name: str, **configuration: object) -> Codec:
    return {"name": name, "configuration": configuration}


@dataclass(frozen=True)
class Layout:
    """How an array's values are cut up and encoded."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """With the stored byte order and record padding."""
    chunks: Sequence[int | list[int]] | None = None
    """Per axis, one length or all of them. By default the array is one chunk."""
    codecs: Sequence[Codec] = ()
    fill: Any = None

    @property
    def edges(self) -> Sequence[int | list[int]]:
        return [max(length, 1) for length in self.shape] if self.chunks is None else self.chunks

    @property
    def grid_shape(self) -> tuple[int, ...]:
        pairs = zip(self.shape, self.edges, strict=True)
        return tuple(len(edge) if isinstance(edge, list) else -(-length // edge) for length, edge in pairs)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _fields(dtype: np.dtype[Any]) -> list[tuple[str, np.dtype[Any], int]]:
    """The name, type and offset of a record's fields, in stored order."""
    fields = [(name, field[0], field[1]) for name, field in (dtype.fields or {}).items()]
    return sorted(fields, key=lambda field: field[2])


def _type_name(dtype: np.dtype[Any]) -> Any:
    """NumPy's name for a type; for a record, its fields in stored order, with the padding between them."""
    if dtype.fields is None:
        return {"T": "string", "O": "variable_length_bytes"}.get(dtype.kind, dtype.str)
    entries: list[Any] = []
    end = 0
    for name, inner, offset in _fields(dtype):
        entries += [["", f"|V{offset - end}"]] * (offset > end)
        entries.append([name, _type_name(inner.base), *[inner.shape] * bool(inner.shape)])
        end = offset + inner.itemsize
    return entries + [["", f"|V{dtype.itemsize - end}"]] * (dtype.itemsize > end)


def _packed(value: NDArray[Any]) -> bytes:
    """One value in little-endian order and without padding."""
    if value.dtype.fields is None:
        return value.astype(value.dtype.newbyteorder("<")).tobytes()
    return b"".join(
        _packed(np.asarray(item[name], inner.base))
        for item in value.flat
        for name, inner, _ in _fields(value.dtype)
    )


def _fill_value(fill: Any, dtype: np.dtype[Any]) -> Any:
    if fill is None or dtype.kind == "T":
        return fill
    value = np.asarray(fill, dtype)
    if dtype.kind in "SV":
        return base64.b64encode(_packed(value)).decode()
    return [value.real.item(), value.imag.item()] if dtype.kind == "c" else value.item()


def _array(variable: Variable, layout: Layout, manifest: Handle, label: dict[str, Any]) -> Array:
    if any(isinstance(edge, list) for edge in layout.edges):
        grid = codec("rectilinear", kind="inline", chunk_shapes=layout.edges)
    else:
        grid = codec("regular", chunk_shape=layout.edges)
    serializer = {"T": "vlen-utf8", "O": "vlen-bytes"}.get(layout.dtype.kind, "bytes")
    document = {
        "name": variable.path,
        "shape": layout.shape,
        "data_type": _type_name(layout.dtype),
        "chunk_grid": grid,
        "fill_value": _fill_value(layout.fill, layout.dtype),
        "codecs": [{"name": serializer}, *layout.codecs],
        "dimension_names": variable.dims,
        **encode_attrs(variable.attrs),
        **label,
    }
    return Array._wrap(own("node", lib.zw_array_from_manifest, manifest, to_json(document)))


def _encoded(values: NDArray[Any]) -> bytes:
    if values.dtype.kind not in "TO":
        return values.tobytes()
    items = [item.encode() if isinstance(item, str) else item for item in values.ravel().tolist()]
    return len(items).to_bytes(4, "little") + b"".join(
        len(item).to_bytes(4, "little") + item for item in items
    )


def inlined(variable: Variable, values: NDArray[Any], label: dict[str, Any], fill: Any = None) -> Array:
    """An array that holds `values` itself."""
    layout, data = Layout(values.shape, values.dtype, fill=fill), _encoded(values)
    if len(data) > _MOST_INLINED:
        data, layout = zlib.compress(data, 1), replace(layout, codecs=[codec("numcodecs.zlib")])
    rows = min(values.size, 1)
    ids, lengths = np.full(rows, lib.ZW_INLINE, np.uint32), np.full(rows, len(data), np.int64)
    table = Table(layout.grid_shape, None, ids, np.zeros(rows, np.int64), lengths, inline=data)
    return _array(variable, layout, table.to_manifest(), label)


class SourceFile:
    """A local or remote file, stamped when this is made."""

    def __init__(self, location: str, options: bytes) -> None:
        self._handle = own("source", lib.zw_source_open, text(location), options)
        description = get_json(lib.zw_source_describe, self._handle)
        self.name: str = description["name"]
        self.path: str | None = description["path"]
        if description["size"] is None:
            raise SourceError(f"{self.name} cannot be scanned: its server does not tell its size")
        self.size: int = description["size"]
        self.label = {"file": self.name, "threads": json.loads(options).get("threads")}
        """The members of a node's metadata that it takes from its file."""

    def read(self, offset: int, length: int) -> bytes:
        data = bytearray(length)
        call(lib.zw_source_read, self._handle, offset, ffi.from_buffer(data), length)
        return bytes(data)

    def check_unchanged(self) -> None:
        self.read(0, 0)

    def check_reaches(self, end: int, variable: Variable) -> None:
        if end > self.size:
            raise FormatError(
                f"{self.name} is cut short: it has {self.size:,} bytes, but {variable.path!r} ends at {end:,}"
            )

    def open(self) -> BinaryIO:
        return open(self.path, "rb") if self.path else io.BufferedReader(_RemoteBytes(self))

    def referenced(
        self,
        variable: Variable,
        layout: Layout,
        offsets: ArrayLike = (),
        lengths: ArrayLike = (),
        positions: ArrayLike | None = None,
    ) -> Array:
        """An array of chunks in this file. They fill the grid in C order, unless `positions` places them."""
        starts, sizes = np.array(offsets, np.int64), np.array(lengths, np.int64)
        places = (
            np.arange(len(starts), dtype=np.uint64) if positions is None else np.array(positions, np.uint64)
        )
        self.check_reaches(int((starts + sizes).max(initial=0)), variable)
        table = Table(layout.grid_shape, places, np.zeros(len(starts), np.uint32), starts, sizes)
        array = _array(variable, layout, table.to_manifest(source=self._handle), self.label)
        is_label = variable.is_coordinate or not variable.dims
        return array.loaded() if is_label and layout.nbytes <= _MOST_INLINED else array


class _RemoteBytes(io.RawIOBase):
    """A remote file as a stream, fetched in blocks of which the latest are kept."""

    def __init__(self, source: SourceFile) -> None:
        self._source, self._position = source, 0
        self._blocks: dict[int, bytes] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._source.size:
            return 0
        start = self._position - self._position % _REMOTE_BLOCK
        block = self._blocks.pop(start, None)
        block = block or self._source.read(start, min(_REMOTE_BLOCK, self._source.size - start))
        self._blocks[start] = block
        if len(self._blocks) > _REMOTE_BLOCKS_KEPT:
            del self._blocks[next(iter(self._blocks))]
        data = block[self._position - start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
