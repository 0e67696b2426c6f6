"""The few calls that go straight to the HDF5 library that h5py has loaded, under h5py's lock."""

from ctypes import POINTER, PyDLL, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, create_string_buffer
from typing import Any

from h5py import h5a, h5t
from h5py._objects import phil

_library = PyDLL(h5a.__file__)
_Id = c_int64
_DEFAULT_PROPERTIES = 0
_DONT_FILTER_PARTIAL_CHUNKS = 2
_EXTENSIBLE_ARRAY = 4
_TYPE_ROOM = 64


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, name)
    function.restype, function.argtypes = result, arguments
    return function


_get_chunk_options = _bind("H5Pget_chunk_opts", c_int, _Id, POINTER(c_uint))
_get_index_type = _bind("H5Dget_chunk_index_type", c_int, _Id, POINTER(c_int))
_open_attribute = _bind("H5Aopen", _Id, _Id, c_char_p, _Id)
_close_attribute = _bind("H5Aclose", c_int, _Id)
_attribute_type = _bind("H5Aget_type", _Id, _Id)
_attribute_size = _bind("H5Aget_storage_size", c_uint64, _Id)
_read_attribute = _bind("H5Aread", c_int, _Id, _Id, c_char_p)
_close_type = _bind("H5Tclose", c_int, _Id)
_type_class = _bind("H5Tget_class", c_int, _Id)
_type_size = _bind("H5Tget_size", c_size_t, _Id)
_is_variable_string = _bind("H5Tis_variable_str", c_int, _Id)
_encode_type = _bind("H5Tencode", c_int, _Id, c_char_p, POINTER(c_size_t))


def has_unfiltered_edges(creation: Any) -> bool:
    """Whether a data set's partial chunks skip its filters. No filter mask shows that, nor does h5py."""
    options = c_uint()
    with phil:
        _get_chunk_options(creation.id, options)
    return bool(options.value & _DONT_FILTER_PARTIAL_CHUNKS)


def has_extensible_index(dataset: Any) -> bool:
    """Whether its chunks are listed in an extensible array, as newer files do for one unlimited axis."""
    kind = c_int()
    with phil:
        _get_index_type(dataset.id, kind)
    return kind.value == _EXTENSIBLE_ARRAY


def read_simple_attribute(owner: int, name: bytes) -> tuple[bytes, bytes] | None:
    """The encoded type and the bytes of an attribute that is one number or fixed string; None for any other.

    Most are, and for them h5py's wrappers of the attribute, its type and its space cost more than HDF5 does.
    """
    with phil:
        if (attribute := _open_attribute(owner, name, _DEFAULT_PROPERTIES)) < 0:
            return None
        stored = _attribute_type(attribute)
        try:
            kind, size = _type_class(stored), _type_size(stored)
            is_simple = (
                not _is_variable_string(stored) if kind == h5t.STRING else kind in (h5t.INTEGER, h5t.FLOAT)
            )
            if not is_simple or _attribute_size(attribute) != size:
                return None
            data, encoded, used = (
                create_string_buffer(size),
                create_string_buffer(_TYPE_ROOM),
                c_size_t(_TYPE_ROOM),
            )
            if _read_attribute(attribute, stored, data) < 0 or _encode_type(stored, encoded, used) < 0:
                return None
            return (encoded.raw, data.raw) if used.value <= _TYPE_ROOM else None
        finally:
            _close_type(stored)
            _close_attribute(attribute)
