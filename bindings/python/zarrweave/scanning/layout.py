"""How a variable is stored, in NumPy's terms, and the array that this describes."""

import base64
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ffi import Handle, lib, own, to_json
from ..array import Array
from ..metadata import encode_attrs
from ..references import Table
from .contents import Variable

Codec = dict[str, Any]

# Coordinates and scalars up to this size are copied into the index, so that opening it reads no source.
MOST_INLINED = 16 << 10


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


def new_array(variable: Variable, layout: Layout, manifest: Handle, label: dict[str, Any]) -> Array:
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
    if len(data) > MOST_INLINED:
        data, layout = zlib.compress(data, 1), replace(layout, codecs=[codec("numcodecs.zlib")])
    rows = min(values.size, 1)
    ids, lengths = np.full(rows, lib.ZW_INLINE, np.uint32), np.full(rows, len(data), np.int64)
    table = Table(layout.grid_shape, None, ids, np.zeros(rows, np.int64), lengths, inline=data)
    return new_array(variable, layout, table.to_manifest(), label)
