"""HDF5 attributes, as NetCDF shows them.

This and the other HDF5 modules use h5py's low-level interface, which costs a fraction of the usual one.
"""

from typing import Any

import numpy as np
from h5py import Reference, h5, h5a, h5r, h5s, h5t
from numpy.typing import NDArray

from .contents import decode_text

# The lists that tie dimensions together are large, and say nothing that DIMENSION_LIST does not.
_UNREAD = frozenset([b"REFERENCE_LIST", b"_nc3_strict", b"_NCProperties"])
_BOOKKEEPING = frozenset(["DIMENSION_LIST", "_Netcdf4Dimid", "_Netcdf4Coordinates"])


def read_attributes(owner: Any, creation: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The attributes of a group or data set that has the property list `creation`.

    Those that only describe dimensions come second.
    """
    names: list[bytes] = []
    index = h5.INDEX_CRT_ORDER if creation.get_attr_creation_order() else h5.INDEX_NAME
    h5a.iterate(owner, names.append, index_type=index)
    is_scale = b"CLASS" in names and _value(h5a.open(owner, b"CLASS")) == "DIMENSION_SCALE"
    shown: dict[str, Any] = {}
    hidden: dict[str, Any] = {"CLASS": "DIMENSION_SCALE"} if is_scale else {}
    for stored in names:
        name = decode_text(stored)
        if stored in _UNREAD or name in hidden or (name.startswith("_Netcdf4") and not is_scale):
            continue
        attribute = h5a.open(owner, stored)
        if name in _BOOKKEEPING:
            hidden[name] = _read(attribute, attribute.dtype)
        else:
            (hidden if is_scale and name == "NAME" else shown)[name] = _value(attribute)
    return shown, hidden


def _read(attribute: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    values = np.zeros(attribute.shape, dtype)
    attribute.read(values, h5t.py_create(dtype))
    return values


def _value(attribute: Any) -> Any:
    stored, space = attribute.get_type(), attribute.get_space()
    kind, extent = stored.get_class(), space.get_simple_extent_type()
    if extent == h5s.NULL:
        return "" if kind == h5t.STRING else []
    if kind == h5t.STRING and extent == h5s.SCALAR and not stored.is_variable_str():
        text = np.empty((), f"S{stored.get_size()}")
        attribute.read(text, stored)
        return decode_text(_unpadded(text.item(), stored.get_strpad()))
    dtype = stored.dtype
    values = np.zeros(space.shape, dtype)
    attribute.read(values, h5t.py_create(dtype))
    return _plain(values.ravel()[0] if values.size == 1 else values, attribute)


def _unpadded(text: bytes, padding: int) -> bytes:
    return text.rstrip(b" ") if padding == h5t.STR_SPACEPAD else text.partition(b"\0")[0]


def _plain(value: Any, attribute: Any) -> Any:
    """Real numbers as they are, and anything else in terms of JSON."""
    if isinstance(value, bytes):
        return decode_text(value)
    if isinstance(value, Reference):
        return decode_text(h5r.get_name(value, attribute) or b"") if value else None
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind in "iuf":
        return value if value.dtype.itemsize <= 8 else value.astype(np.float64)
    if isinstance(value, np.ndarray):
        return [_plain(item, attribute) for item in value]
    if isinstance(value, np.void):
        names = value.dtype.names
        return {name: _plain(value[name], attribute) for name in names} if names else value.tobytes().hex()
    return [value.real, value.imag] if isinstance(value, np.complexfloating) else value.item()
