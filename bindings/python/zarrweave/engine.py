"""The xarray engine `zarrweave`. It reads natively, and gives the values that xarray's CF decoding would."""

import math
import os
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray import Dataset, DataTree, Variable
from xarray.backends import AbstractDataStore, BackendArray, BackendEntrypoint, StoreBackendEntrypoint
from xarray.core import indexing

from .array import Array
from .group import Group
from .opening import as_node
from .options import Allow, Options, PathLike

# An uncompressed chunk can be cut anywhere, so one larger than this becomes several dask tasks.
_TASK_BYTES = 64 << 20
_MARKERS = ("_FillValue", "missing_value")
_CODING = (*_MARKERS, "scale_factor", "add_offset")


class LazyValues(BackendArray):
    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> NDArray[Any]:
        if isinstance(key, indexing.BasicIndexer):
            values = self.array[key.tuple]
        else:
            values = self.array.read(
                key.tuple, indexing="outer" if isinstance(key, indexing.OuterIndexer) else "points"
            )
        return np.asarray(values, self.dtype)

    def __dask_tokenize__(self) -> tuple[str, str]:
        return self.array.__dask_tokenize__()


def _preferred_chunks(array: Array) -> list[int | tuple[int, ...]]:
    regular = array.grid._chunk_shape()
    if regular is not None and math.prod(regular) * array.dtype.itemsize <= _TASK_BYTES:
        return [min(size, length) or 1 for size, length in zip(regular, array.shape, strict=True)]
    axes = [array.grid.runs(axis) or [(1, 1)] for axis in range(array.ndim)]
    for axis in range(array.ndim if array.grid.by_element else 0):
        largest = [max(size for size, _ in runs) for runs in axes]
        most = max(1, _TASK_BYTES // (math.prod(largest[axis + 1 :]) * array.dtype.itemsize))
        if largest[axis] > most:
            cuts = ([(most, size // most), (size % most, 1)] * count for size, count in axes[axis])
            axes[axis] = [(size, count) for cut in cuts for size, count in cut if size and count]
    return list(map(_dask_form, axes))


def _dask_form(runs: list[tuple[int, int]]) -> int | tuple[int, ...]:
    size, (last, last_count) = runs[0][0], runs[-1]
    if all(other == size for other, _ in runs[:-1]) and (last == size or (last < size and last_count == 1)):
        return size
    return tuple(size for size, count in runs for _ in range(count))


def _has_marker(array: Array) -> bool:
    """Whether it has one that xarray can compare its values with."""
    if array.dtype.kind == "c":
        return isinstance(array.marker, np.complexfloating)
    return array.marker is not None and array.dtype.kind in "iufSUT"


def _can_unpack(array: Array, attrs: Mapping[str, Any]) -> bool:
    """Whether to unpack natively, in one pass and not several: only if that is sure to agree with xarray."""
    coding = {name: attrs[name] for name in _CODING if name in attrs}
    # A marker of NaN masks nothing, yet bears on the type that xarray chooses.
    if not coding or not all(isinstance(value, Real) and value == value for value in coding.values()):
        return False
    markers = {value for name, value in coding.items() if name in _MARKERS}
    are_floats = all(
        isinstance(value, float | np.float32) for name, value in coding.items() if name not in _MARKERS
    )
    is_time = " since " in (units := str(attrs.get("units"))) or units.endswith(
        ("days", "hours", "minutes", "seconds")
    )
    return (
        (array.dtype.kind == "f" or (array.dtype.kind in "iu" and array.dtype.itemsize < 8))
        and are_floats
        and len(markers) <= 1
        and not (is_time or attrs.keys() & {"_Unsigned", "dtype"})
    )


class GroupStore(AbstractDataStore):
    """A group as xarray's variables.

    With `unpack`, simple packing and masks are applied as values are read.
    """

    def __init__(self, node: Array | Group, dropped: Iterable[str], unpack: bool = False) -> None:
        self.node, self.dropped = node, {dropped} if isinstance(dropped, str) else set(dropped)
        self.unpack = unpack

    def get_attrs(self) -> dict[str, Any]:
        return dict(self.node.attrs) if isinstance(self.node, Group) else {}

    def get_variables(self) -> dict[str, Any]:
        if isinstance(self.node, Array):
            return {self.node.name.rpartition("/")[2] or "data": self._variable(self.node, self.unpack)}
        members = ((name, self.node[name]) for name in self.node if name not in self.dropped)
        arrays = {name: member for name, member in members if isinstance(member, Array)}
        # Bounds may be times without saying so.
        bounds = {str(array.attrs.get("bounds")) for array in arrays.values()}
        return {
            name: self._variable(array, self.unpack and name not in bounds) for name, array in arrays.items()
        }

    def _variable(self, array: Array, unpack: bool) -> Any:
        places = enumerate(zip(array.dims, array.shape, strict=True))
        dims = [dim or f"dim_{axis}_{length}" for axis, (dim, length) in places]
        attrs = {name: value for name, value in array.attrs.items() if name != "_FillValue"}
        if _has_marker(array):
            attrs["_FillValue"] = array.marker
        encoding: dict[str, Any] = {
            "preferred_chunks": dict(zip(dims, _preferred_chunks(array), strict=True))
        }
        if unpack and _can_unpack(array, attrs):
            encoding |= {name: attrs.pop(name) for name in _CODING if name in attrs} | {"dtype": array.dtype}
            array = array.unpacked()
        return Variable(dims, indexing.LazilyIndexedArray(LazyValues(array)), attrs, encoding)


def _dataset(
    node: Array | Group, drop_variables: str | Iterable[str] | None = None, **decoding: Any
) -> Dataset:
    store = GroupStore(node, drop_variables or (), unpack=decoding.get("mask_and_scale", True) is True)
    dataset = StoreBackendEntrypoint().open_dataset(store, **decoding)
    # xarray would otherwise note the location as it was given, with any credential in it.
    if file := node._description["file"]:
        dataset.encoding["source"] = file
    return dataset


def _open(location: Any, group: str | None, options: Mapping[str, Any]) -> Array | Group:
    root = as_node(location, **{name: value for name, value in options.items() if value is not None})
    node: Array | Group = root[group] if group and group != "/" else root
    return node


class Engine(BackendEntrypoint):
    """Opens a `zarrweave.Group` or `Array`, or whatever `zarrweave.open` does, with its options."""

    description = "Open Kerchunk references, Zarr folders and .zw indexes with zarrweave"
    supports_groups = True

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        if isinstance(filename_or_obj, str | os.PathLike):
            return str(filename_or_obj).partition("?")[0].endswith(".zw")
        return isinstance(filename_or_obj, Array | Group)

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        concat_characters: Any = True,
        decode_coords: Any = True,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        allow: Allow | None = None,
        remap: Mapping[Any, PathLike] | None = None,
        threads: int | None = None,
        verify: bool | None = None,
        mmap: bool | None = None,
        timeout: float | None = None,
        retries: int | None = None,
    ) -> Dataset:
        options = {"allow": allow, "remap": remap, "threads": threads, "verify": verify, "mmap": mmap}
        return _dataset(
            _open(filename_or_obj, group, options | {"timeout": timeout, "retries": retries}),
            drop_variables,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )

    def open_groups_as_dict(
        self, filename_or_obj: Any, *, group: str | None = None, **keywords: Any
    ) -> dict[str, Dataset]:
        options = {name: keywords.pop(name, None) for name in Options.__annotations__}
        root = _open(filename_or_obj, group, options)
        below = root.walk() if isinstance(root, Group) else ()
        groups = {"": root} | {path: node for path, node in below if isinstance(node, Group)}
        return {f"/{path}": _dataset(node, **keywords) for path, node in groups.items()}

    def open_datatree(self, filename_or_obj: Any, **keywords: Any) -> DataTree:
        return DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **keywords))
