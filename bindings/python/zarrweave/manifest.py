"""Manifests: where each chunk of a grid is."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import options as _options
from ._ffi import Handle, call, ffi, get, get_counts, get_strings, lib, own, texts
from .caching import cached_property
from .options import Options, PathLike
from .references import Arrays, Chunk, Reference, Table, grid_shape
from .selection import Selection

__all__ = ["Manifest", "Reference"]

Renaming = Callable[[str], PathLike] | Mapping[Any, PathLike]


def _comparable(prefix: PathLike) -> str:
    return _options.absolute(prefix).removeprefix("file://").removesuffix("/")


def rename_arguments(locations: list[str], renaming: Renaming) -> tuple[Any, ...]:
    """The old and new locations, for a function of a location or a mapping from old prefix to new."""
    if callable(renaming):
        return texts(locations), texts(os.fspath(renaming(old)) for old in locations), len(locations)
    prefixes = {_comparable(old): os.fspath(new).removesuffix("/") for old, new in renaming.items()}
    longest_first = sorted(prefixes, key=len, reverse=True)

    def replace(location: str) -> str:
        path = location.removeprefix("file://")
        old = next((old for old in longest_first if f"{path}/".startswith(f"{old}/")), None)
        return location if old is None else prefixes[old] + path[len(old) :]

    return rename_arguments(locations, replace)


class Manifest:
    """For each chunk of a grid, a `Reference` into a file, inline `bytes`, or None if it is missing.

    `entries` maps chunk coordinates, or keys such as `"0.1"`, to one of those, or to a dict of `path`,
    `offset` and `length` (with `data` if inline). By default the shape is the least that holds them.
    The references' folder, for relative locations and the access rule, is the working directory.
    """

    _handle: Handle

    def __init__(
        self, entries: Mapping[Any, Any], shape: Iterable[int] | None = None, **options: Unpack[Options]
    ) -> None:
        self._handle = Table.from_entries(entries, shape).to_manifest(_options.encode(options))

    @classmethod
    def _wrap(cls, handle: Handle) -> Self:
        manifest = cls.__new__(cls)
        manifest._handle = handle
        return manifest

    @classmethod
    def from_arrays(
        cls,
        paths: ArrayLike,
        offsets: ArrayLike,
        lengths: ArrayLike,
        inlined: Mapping[tuple[int, ...], bytes] | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Make a manifest from arrays that have, or broadcast to, the grid's shape.

        An empty path is a missing chunk. `inlined` holds the bytes of those whose path is `"__inlined__"`.
        """
        return cls._wrap(
            Table.from_arrays(paths, offsets, lengths, inlined).to_manifest(_options.encode(options))
        )

    def to_arrays(self) -> Arrays:
        """The arguments of `from_arrays`. A reference to a whole file gets that file's present size."""
        return self._export(with_sizes=True).to_arrays()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of chunks along each axis."""
        return get_counts(lib.zw_manifest_shape, self._handle)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def lookup(self, coords: ArrayLike) -> list[Chunk]:
        """Look up many chunks, given as one row of coordinates each."""
        rows = np.asarray(coords)
        if rows.shape == (0,):
            return []
        if rows.shape[1:] != (self.ndim,) or (rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0)):
            raise IndexError(f"chunk coordinates must be rows of {self.ndim} integers that are not negative")
        rows = np.ascontiguousarray(rows, np.uint64)
        given = ffi.from_buffer("uint64_t[]", rows)
        table = own("references", lib.zw_manifest_lookup, self._handle, given, *rows.shape)
        return Table.from_native(table, self.shape).chunks()

    def __getitem__(self, key: Any) -> Any:
        """One chunk for a full set of integers; otherwise a manifest of the chunks that NumPy would pick."""
        items = key if isinstance(key, tuple) else (key,)
        if len(items) == self.ndim and all(
            type(item) is int or isinstance(item, np.integer) for item in items
        ):
            pairs = list(zip(map(int, items), self.shape, strict=True))
            if not all(-count <= chunk < count for chunk, count in pairs):
                raise IndexError(f"the chunk {items} is outside the grid of {self.shape} chunks")
            return self.lookup([[chunk % count for chunk, count in pairs]])[0]
        return self._wrap(
            own("manifest", lib.zw_manifest_select, self._handle, Selection(key, self.shape).handle)
        )

    def _export(self, with_sizes: bool = False) -> Table:
        return Table.from_native(
            own("references", lib.zw_manifest_export, self._handle, with_sizes), self.shape
        )

    def items(self) -> Iterator[tuple[tuple[int, ...], Chunk]]:
        """The coordinates and place of each chunk that is not missing, in C order."""
        return self._export().items()

    def present(self) -> NDArray[np.intp]:
        """The coordinates of the chunks that are not missing, one row each, in C order."""
        return self._export().coords()

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return map(tuple, self.present().tolist())

    def __contains__(self, coords: tuple[int, ...]) -> bool:
        """Whether the chunk is in the grid and not missing."""
        try:
            return self.lookup([coords]) != [None]
        except IndexError:
            return False

    @cached_property
    def counts(self) -> dict[str, int]:
        """The virtual, inline and missing chunks, and the bytes of the first two kinds."""
        counts = ffi.new("zw_counts *")
        call(lib.zw_manifest_counts, self._handle, counts)
        return {name: getattr(counts, name) for name in dir(counts)}

    def __len__(self) -> int:
        """The number of chunks that are not missing."""
        return self.counts["virtual_chunks"] + self.counts["inline_chunks"]

    @property
    def nbytes(self) -> int:
        """The stored size of all chunks, not counting references to whole files."""
        return self.counts["virtual_bytes"] + self.counts["inline_bytes"]

    @property
    def sources(self) -> list[str]:
        """The distinct locations."""
        return get_strings(lib.zw_manifest_sources, self._handle)

    def broadcast_to(self, shape: Iterable[int]) -> Self:
        """Repeat the references, inline ones too, by NumPy's rule."""
        shape = grid_shape(shape)
        return self._wrap(own("manifest", lib.zw_manifest_broadcast, self._handle, shape, len(shape)))

    def rename(self, renaming: Renaming) -> Self:
        """Replace locations, by a function or by a mapping from old prefix to new."""
        arguments = rename_arguments(self.sources, renaming)
        return self._wrap(own("manifest", lib.zw_manifest_rename, self._handle, *arguments))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Manifest):
            return NotImplemented
        return bool(get("bool", lib.zw_manifest_equal, self._handle, other._handle))

    def equal_chunks(self, other: "Manifest") -> NDArray[np.bool_]:
        """For each chunk, whether both manifests have the same reference or inline bytes."""
        equal = np.empty(self.shape, bool)
        flags = ffi.from_buffer("uint8_t[]", equal)
        call(lib.zw_manifest_equal_chunks, self._handle, other._handle, flags, equal.size)
        return equal

    def __reduce__(self) -> tuple[Any, ...]:
        from .array import Array

        metadata = {"zarr_format": 2, "shape": self.shape, "chunks": [1] * self.ndim, "dtype": "|u1"}
        return getattr, (Array.from_manifest(self, metadata), "manifest")

    def __repr__(self) -> str:
        return f"<zarrweave.Manifest of {self.shape} chunks>"
