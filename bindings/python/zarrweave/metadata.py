"""Data types, attributes and Zarr metadata, between their JSON and their Python forms."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np


def to_dtype(name: Any) -> np.dtype[Any]:
    """The dtype for a NumPy name, or a list of fields, as JSON holds it."""
    if isinstance(name, str):
        return np.dtype(name)
    return np.dtype([(field, to_dtype(inner), *map(tuple, shape)) for field, inner, *shape in name])


def typed(value: Any, dtype: Any) -> Any:
    """A JSON number or list of numbers as a NumPy value, if that type holds it."""
    try:
        return np.array(value, dtype)[()]
    except (OverflowError, TypeError, ValueError):
        return value


class Attributes(dict[str, Any]):
    """A dict that refuses edits, which would otherwise be lost on saving and ignored on reading."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("attributes cannot be edited; dict(attrs) gives a copy that can")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def decode_attrs(description: Mapping[str, Any]) -> dict[str, Any]:
    types = description["attribute_types"]
    return {
        name: typed(value, types[name]) if name in types else value
        for name, value in description["attributes"].items()
    }


def encode_attrs(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The members `attributes` and `attribute_types`, which keep the type of NumPy numbers."""
    types = {
        name: value.dtype.name
        for name, value in attrs.items()
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iuf"
    }
    return {"attributes": dict(attrs), "attribute_types": types}


def zarr_document(metadata: Any) -> dict[str, Any]:
    """Zarr metadata as one JSON object, from that, its text, a zarr array or zarr's metadata object."""
    if isinstance(metadata, str | bytes):
        return dict(json.loads(metadata))
    if isinstance(metadata, Mapping):
        attrs = encode_attrs(metadata.get("attributes") or {})
        return attrs | dict(metadata)
    from zarr.buffer import default_buffer_prototype

    files = getattr(metadata, "metadata", metadata).to_buffer_dict(default_buffer_prototype())
    documents = {name: json.loads(buffer.to_bytes()) for name, buffer in files.items()}
    return dict(documents.get("zarr.json") or documents[".zarray"] | {"attributes": documents[".zattrs"]})
