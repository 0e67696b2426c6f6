"""One HDF5 data set: its type, its filters and the places of its chunks."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5t
from numpy.typing import NDArray

from ..array import Array
from ..join import concat
from .contents import Unsupported, Variable, decode_text
from .hdf5_chunks import COORDS, LENGTH, OFFSET, SKIPPED, list_chunks
from .hdf5_library import has_unfiltered_edges
from .layout import Codec, Layout, codec, inlined
from .source import SourceFile

_SHUFFLE = 2
_EVERY_FILTER = -1
_CODECS = {
    1: codec("numcodecs.zlib"),
    3: codec("numcodecs.fletcher32"),
    307: codec("numcodecs.bz2"),
    32000: codec("imagecodecs_lzf", header=False),
    32001: codec("blosc"),
    32004: codec("imagecodecs_lz4h5"),
    32015: codec("zstd"),
}

_NETCDF_FILLS = {
    "i1": -127,
    "u1": 255,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}

# The most bytes that are copied into the index because only HDF5 itself can convert them.
_MOST_CONVERTED = 1 << 20


def build_array(
    source: SourceFile,
    dataset: Any,
    creation: Any,
    written: tuple[int, ...],
    shape: tuple[int, ...],
    variable: Variable,
) -> Array:
    """The array of a data set. Along unlimited dimensions, it is filled out from `written` to `shape`."""
    storage, stored_type = creation.get_layout(), dataset.get_type()
    if storage == h5d.VIRTUAL or creation.get_external_count():
        raise Unsupported(f"it has {'a virtual' if storage == h5d.VIRTUAL else 'an external'} layout")
    try:
        dtype = stored_type.dtype
    except (TypeError, ValueError) as error:
        raise Unsupported(f"NumPy lacks its type ({error})") from None
    if stored_type.get_class() == h5t.STRING and dtype.kind == "O":
        array = _strings(source, variable, _written_strings(dataset, creation))
    else:
        _check_type(dtype)
        layout = Layout(written, dtype, fill=_fill(creation, dtype))
        if storage == h5d.COMPACT or _needs_hdf5(stored_type, creation, layout):
            array = inlined(variable, _converted(dataset, layout), source.label, layout.fill)
        elif storage == h5d.CHUNKED:
            array = _chunked(source, variable, dataset, creation, layout)
        elif (size := dataset.get_storage_size()) and layout.nbytes:
            array = source.referenced(variable, layout, [dataset.get_offset()], [size])
        else:
            array = source.referenced(variable, layout)
    return array if shape == written else _filled_out(source, variable, array, shape, creation)


def _check_type(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise Unsupported("its type holds references or values of varying length")
    if dtype.subdtype:
        raise Unsupported("each of its elements is an array")
    if dtype.char in "gG":
        raise Unsupported("its type is a long double")
    for name in dtype.names or ():
        _check_type(dtype[name].base)


def _needs_hdf5(stored: Any, creation: Any, layout: Layout) -> bool:
    if not _is_stored_as_numpy(stored, layout.dtype):
        return True
    # HDF5 removes any rubbish after the zero that ends a string. That is rare, so not worth a large copy.
    is_worth_it = layout.nbytes <= _MOST_CONVERTED and _has_terminated_strings(stored)
    return is_worth_it and bool(creation.all_filters_avail())


def _has_terminated_strings(stored: Any) -> bool:
    match stored.get_class():
        case h5t.STRING:
            return bool(stored.get_strpad() == h5t.STR_NULLTERM and stored.get_size() > 1)
        case h5t.ARRAY:
            return _has_terminated_strings(stored.get_super())
        case h5t.COMPOUND:
            return any(
                _has_terminated_strings(stored.get_member_type(n)) for n in range(stored.get_nmembers())
            )
    return False


def _is_stored_as_numpy(stored: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the stored bytes are those of `dtype`, which they are not for a 12-bit integer, say."""
    match stored.get_class():
        case h5t.STRING:
            return bool(stored.get_strpad() != h5t.STR_SPACEPAD)
        case h5t.ARRAY | h5t.ENUM if dtype.kind != "b":
            return _is_stored_as_numpy(stored.get_super(), dtype.base)
        case h5t.COMPOUND if dtype.names:
            members = map(stored.get_member_type, range(len(dtype.names)))
            return all(map(_is_stored_as_numpy, members, (dtype[name] for name in dtype.names)))
        case h5t.INTEGER:
            return bool(stored.get_precision() == 8 * dtype.itemsize == 8 * stored.get_size())
        case h5t.FLOAT | h5t.COMPOUND:  # A compound without fields is a complex number.
            return bool(stored.equal(h5t.py_create(dtype)))
    return bool(stored.get_size() == dtype.itemsize)


def _fill(creation: Any, dtype: np.dtype[Any]) -> Any:
    if creation.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED:
        return None
    # h5py hands over the fill of a string type only as a string of varying length.
    fill = np.zeros(
        1, h5py.string_dtype(h5py.check_string_dtype(dtype).encoding) if dtype.kind == "S" else dtype
    )
    creation.get_fill_value(fill)
    return fill[0]


def _converted(dataset: Any, layout: Layout) -> NDArray[Any]:
    if layout.nbytes > _MOST_CONVERTED:
        raise Unsupported("only HDF5 can convert its type, and it is too large to copy")
    return _values(dataset)


def _values(dataset: Any) -> NDArray[Any]:
    values = np.zeros(dataset.shape, dataset.dtype)
    try:
        dataset.read(h5s.ALL, h5s.ALL, values)
    except OSError as error:
        raise Unsupported(f"HDF5 cannot read its values ({error})") from None
    return values


def _written_strings(dataset: Any, creation: Any) -> NDArray[Any]:
    """HDF5 fails to read an unwritten chunk of these from a read-only file, so those are filled in here."""
    if creation.get_layout() != h5d.CHUNKED:
        return _values(dataset)
    chunks = creation.get_chunk()
    layout = Layout(dataset.shape, dataset.dtype, chunks)
    if dataset.get_num_chunks() == math.prod(layout.grid_shape):
        return _values(dataset)
    readable = h5py.Dataset(dataset)
    values = np.full(dataset.shape, readable.fillvalue, object)
    for start in list_chunks(dataset, chunks, layout.grid_shape)[:, COORDS] * chunks:
        region = tuple(map(slice, start, start + chunks))
        values[region] = readable[region]
    return values


def _strings(source: SourceFile, variable: Variable, values: NDArray[Any]) -> Array:
    """Strings of varying length lie in a heap, not in chunks. They stay bytes unless all are UTF-8."""
    try:
        texts = np.array([item.decode() for item in values.flat], np.dtypes.StringDType())
    except UnicodeDecodeError:
        return inlined(variable, values, source.label)
    return inlined(variable, texts.reshape(values.shape), source.label)


def _codec(described: tuple[int, int, tuple[int, ...], bytes], item_size: int) -> Codec:
    number, _, settings, name = described
    if number == _SHUFFLE:
        return codec("numcodecs.shuffle", elementsize=settings[0] if settings else item_size)
    if number not in _CODECS:
        label = decode_text(name).partition(";")[0] or "unnamed"
        raise Unsupported(f"zarrweave lacks its HDF5 filter {number} ({label})")
    return _CODECS[number]


def _chunked(source: SourceFile, variable: Variable, dataset: Any, creation: Any, layout: Layout) -> Array:
    filters = map(creation.get_filter, range(creation.get_nfilters()))
    codecs = [_codec(described, layout.dtype.itemsize) for described in filters]
    chunks = creation.get_chunk()
    layout = replace(layout, chunks=chunks, codecs=codecs)
    rows = list_chunks(dataset, chunks, layout.grid_shape)
    if codecs and has_unfiltered_edges(creation):
        is_partial = ((rows[:, COORDS] + 1) * chunks > layout.shape).any(axis=1)
        rows[is_partial, SKIPPED] = _EVERY_FILTER
    return _by_mask(source, variable, layout, rows, 0)


def _by_mask(
    source: SourceFile, variable: Variable, layout: Layout, rows: NDArray[np.int64], axis: int
) -> Array:
    """Chunks that skipped a filter need other codecs, so cut the array into blocks whose chunks agree."""
    masks = rows[:, SKIPPED]
    mask = int(masks[0]) if len(rows) else 0
    if (masks == mask).all():
        if mask:
            layout = replace(layout, codecs=[one for n, one in enumerate(layout.codecs) if not mask >> n & 1])
        grid = layout.grid_shape
        positions = rows[:, COORDS] @ [math.prod(grid[n + 1 :]) for n in range(len(grid))]
        return source.referenced(variable, layout, rows[:, OFFSET], rows[:, LENGTH], positions)
    rows = rows[np.argsort(rows[:, axis], kind="stable")]
    slabs, firsts = np.unique(rows[:, axis], return_index=True)
    least, most = np.minimum.reduceat(rows[:, SKIPPED], firsts), np.maximum.reduceat(rows[:, SKIPPED], firsts)
    is_cut = (least != most)[:-1] | (least != most)[1:] | (least[:-1] != least[1:])
    cuts = [0, *slabs[1:][is_cut].tolist(), layout.grid_shape[axis]]
    blocks, edge = [], layout.edges[axis]
    assert isinstance(edge, int)
    for start, stop in pairwise(cuts):
        inside = rows[slice(*np.searchsorted(rows[:, axis], [start, stop]))].copy()
        inside[:, axis] -= start
        shape = _with_length(layout.shape, axis, min(stop * edge, layout.shape[axis]) - start * edge)
        blocks.append(_by_mask(source, variable, replace(layout, shape=shape), inside, axis + 1))
    return concat(blocks, axis)


def _with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _filled_out(
    source: SourceFile, variable: Variable, array: Array, shape: tuple[int, ...], creation: Any
) -> Array:
    """Add the steps that were never written. The last chunk's padding may not be fill, so it is not used."""
    if creation.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED and array.dtype.kind not in "TO":
        fill = array.fill_value
    else:
        fill = _NETCDF_FILLS.get(array.dtype.str[1:]) if array.marker is None else array.marker
    for axis, length in enumerate(shape):
        if length > array.shape[axis]:
            gap = Layout(_with_length(array.shape, axis, length - array.shape[axis]), array.dtype, fill=fill)
            array = concat([array, source.referenced(variable, gap)], axis)
    return array
