"""HDF5 attributes, as NetCDF shows them.

This and the other HDF5 modules use h5py's low-level interface, which costs a fraction of the usual one.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from h5py import Reference, h5, h5a, h5r, h5t
from numpy.typing import NDArray

from .contents import Unsupported, decode_text
from .hdf5_library import read_simple_attribute

_NEVER_SHOWN = frozenset(
    [
        b"DIMENSION_LIST",
        b"REFERENCE_LIST",
        b"_Netcdf4Coordinates",
        b"_Netcdf4Dimid",
        b"_nc3_strict",
        b"_NCProperties",
    ]
)
_OBJECTS = h5t.py_create(np.dtype(object))


def attribute_names(owner: Any, creation: Any) -> list[bytes]:
    """The names, in the order of writing if the property list `creation` has that tracked."""
    names: list[bytes] = []
    index = h5.INDEX_CRT_ORDER if creation.get_attr_creation_order() else h5.INDEX_NAME
    h5a.iterate(owner, names.append, index_type=index)
    return names


def read_attributes(owner: Any, names: list[bytes]) -> dict[str, Any]:
    """The attributes of these names, except NetCDF's own bookkeeping."""
    return {decode_text(name): read_attribute(owner, name) for name in names if name not in _NEVER_SHOWN}


def read_attribute(owner: Any, name: bytes) -> Any:
    """A list of one is its item. Real numbers keep their type, and anything else is put in terms of JSON."""
    if (simple := read_simple_attribute(owner.id, name)) and (decode := _decoder(simple[0])):
        return decode(simple[1])
    attribute = h5a.open(owner, name)
    try:
        dtype, shape = attribute.dtype, attribute.shape
    except (TypeError, ValueError):
        raise Unsupported(f"NumPy lacks the type of its attribute {decode_text(name)!r}") from None
    if shape is None:
        return "" if attribute.get_type().get_class() == h5t.STRING else []
    values = np.zeros(shape, dtype)
    attribute.read(values, h5t.py_create(dtype))
    return _plain(values.ravel()[0] if values.size == 1 else values, attribute)


def read_dimension_list(dataset: Any) -> NDArray[Any]:
    """For each axis, references to the scales that are attached to it."""
    attribute = h5a.open(dataset, b"DIMENSION_LIST")
    references = np.empty(attribute.shape, object)
    attribute.read(references, _OBJECTS)
    return references


@lru_cache(maxsize=1024)
def _decoder(encoded_type: bytes) -> Callable[[bytes], Any] | None:
    """How the bytes of one value become that value; None if it takes HDF5."""
    stored = h5t.decode(encoded_type)
    if stored.get_class() == h5t.STRING:
        padding = b" " if stored.get_strpad() == h5t.STR_SPACEPAD else b"\0"
        if stored.get_strpad() == h5t.STR_NULLTERM:
            return lambda data: decode_text(data.partition(b"\0")[0])
        return lambda data: decode_text(data.rstrip(padding))
    if stored.get_size() not in (1, 2, 4, 8):
        return None
    dtype = stored.dtype
    is_numpy = stored.equal(h5t.py_create(dtype))
    return (lambda data: np.frombuffer(data, dtype)[0]) if is_numpy else None


def _plain(value: Any, attribute: Any) -> Any:
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if isinstance(value, bytes):
        return decode_text(value)
    if isinstance(value, Reference):
        return decode_text(h5r.get_name(value, attribute) or b"") if value else None
    if value.dtype.kind in "iuf":
        return value if value.dtype.itemsize <= 8 else value.astype(np.float64)
    if isinstance(value, np.ndarray):
        return [_plain(item, attribute) for item in value]
    if value.dtype.kind in "Mm":
        return str(value)
    if isinstance(value, np.void):
        names = value.dtype.names
        return {name: _plain(value[name], attribute) for name in names} if names else value.tobytes().hex()
    return [value.real, value.imag] if isinstance(value, np.complexfloating) else value.item()
