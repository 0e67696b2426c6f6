"""A read-only zarr store."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any, Self, Unpack

import numpy as np
import zarr.abc.store
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.buffer import default_buffer_prototype

from .._ffi import Handle, ffi, get, get_strings, lib, own, text
from ..array import Array
from ..group import Group
from ..opening import Location, as_node
from ..options import Options
from .foreign import with_foreign_codecs


def _bounds(request: ByteRequest | None) -> tuple[int, int]:
    match request:
        case None:
            return 0, lib.ZW_OMITTED
        case RangeByteRequest(start, end):
            return min(start, 2**63 - 1), min(end, 2**63 - 1)
        case OffsetByteRequest(offset):
            return min(offset, 2**63 - 1), lib.ZW_OMITTED
        case SuffixByteRequest(suffix):
            return -min(suffix, 2**63 - 1), lib.ZW_OMITTED if suffix else 0
    raise TypeError(f"Unexpected byte_range, got {request}.")


class _Owner:
    """Lets NumPy use a `zw_buffer` in place, and keeps it alive meanwhile."""

    def __init__(self, buffer: Handle) -> None:
        self.buffer = buffer
        address = int(ffi.cast("uintptr_t", buffer.data))
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (buffer.len,),
            "data": (address, True),
        }


class Store(zarr.abc.store.Store):
    """Shows a `Group` or `Array`, or whatever `zarrweave.open` opens, as Zarr v3 that stock zarr reads.

    Arrays whose stored chunks zarr could misread, such as concatenations of unlike parts, appear as regular,
    uncompressed arrays whose chunks are computed on request.
    """

    __module__ = "zarrweave"

    supports_writes = False
    supports_deletes = False
    supports_listing = True
    supports_consolidated_metadata = False

    def __init__(
        self, root: Array | Group | Location, *, read_only: bool = True, **options: Unpack[Options]
    ) -> None:
        if not read_only:
            raise ValueError("a zarrweave store is read-only")
        super().__init__(read_only=True)
        self.root = as_node(root, **options)
        self._handle = own("store", lib.zw_store_new, self.root._handle)

    def with_read_only(self, read_only: bool = False) -> Self:
        return type(self)(self.root, read_only=read_only)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and (other.root is self.root or other.root._token == self.root._token)

    def __hash__(self) -> int:
        return hash(self.root._token)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.root,)

    def __dask_tokenize__(self) -> tuple[str, str]:
        return "zarrweave.Store", self.root._token

    def __repr__(self) -> str:
        return f"zarrweave.Store({self.root._description['file'] or '<in memory>'!r})"

    def _is_quick(self, key: str, byte_range: ByteRequest | None) -> bool:
        return bool(get("bool", lib.zw_store_is_quick, self._handle, text(key), *_bounds(byte_range)))

    def get_sync(
        self, key: str, *, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        buffer = own("buffer", lib.zw_store_get, self._handle, text(key), *_bounds(byte_range))
        if buffer is None:
            return None
        kind, values = (prototype or default_buffer_prototype()).buffer, np.asarray(_Owner(buffer))
        if byte_range is None and key.endswith("zarr.json"):
            return kind.from_bytes(with_foreign_codecs(values.tobytes()))
        return kind.from_bytes(values.data)

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if self._is_quick(key, byte_range):
            return self.get_sync(key, prototype=prototype, byte_range=byte_range)
        return await asyncio.to_thread(self.get_sync, key, prototype=prototype, byte_range=byte_range)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, byte_range) for key, byte_range in key_ranges))

    async def _size(self, key: str) -> int:
        return int(await asyncio.to_thread(get, "int64_t", lib.zw_store_size, self._handle, text(key)))

    async def exists(self, key: str) -> bool:
        return await self._size(key) >= 0

    async def getsize(self, key: str) -> int:
        if (size := await self._size(key)) < 0:
            raise FileNotFoundError(key)
        return await super().getsize(key) if key.endswith("zarr.json") else size

    async def _list(self, prefix: str, recursive: bool) -> AsyncIterator[str]:
        for key in await asyncio.to_thread(
            get_strings, lib.zw_store_list, self._handle, text(prefix), recursive
        ):
            yield key

    def list(self) -> AsyncIterator[str]:
        return self._list("", recursive=True)

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        return self._list(prefix, recursive=True)

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        return self._list(prefix, recursive=False)

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    # zarr's fused pipeline uses `get_sync` only if these two exist as well.
    def set_sync(self, key: str, value: Buffer) -> None:
        self._check_writable()

    def delete_sync(self, key: str) -> None:
        self._check_writable()
