"""zarr's `bytes` codec, fetching only the byte ranges that a selection needs."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer, NDBuffer
from zarr.abc.codec import ArrayBytesCodecPartialDecodeMixin
from zarr.abc.store import RangeByteRequest
from zarr.registry import register_codec
from zarr.storage import FsspecStore, ObjectStore

from .._ffi import NULL, call, ffi, lib, own, to_json
from ..errors import ChunkError
from ..selection import Selection

# One request through a zarr store costs about as much as this many more bytes.
_LOCAL_GAP, _REMOTE_GAP = 64 << 10, 256 << 10


class _PartialRead:
    """One selection of one chunk: the ranges to ask for, and the values from whatever comes back."""

    def __init__(self, codec: "BytesCodec", byte_getter: Any, selection: Any, spec: Any) -> None:
        resolved, dtype = Selection(selection, spec.shape), spec.dtype.to_native_dtype()
        endian = getattr(codec.endian, "value", codec.endian)
        stored = dtype.newbyteorder(endian) if endian else dtype
        name = to_json(stored.descr) if stored.names else stored.str.encode()
        is_remote = isinstance(getattr(byte_getter, "store", None), FsspecStore | ObjectStore)
        gap = _REMOTE_GAP if is_remote else _LOCAL_GAP
        self.windows = own("windows", lib.zw_windows_new, resolved.handle, name, NULL, gap)
        bounds = ffi.new("uint64_t[]", 2 * lib.zw_windows_count(self.windows))
        call(lib.zw_windows_ranges, self.windows, bounds, len(bounds))
        self.ranges = [(bounds[n], bounds[n + 1]) for n in range(0, len(bounds), 2)]
        self.size = math.prod(spec.shape) * dtype.itemsize
        self.out = np.empty(resolved.shape, dtype.newbyteorder("="))
        self.spec, self.dtype, self.place_name = spec, dtype, getattr(byte_getter, "path", "a chunk")
        self.waiting = list(range(len(self.ranges)))

    def request(self, n: int) -> RangeByteRequest | None:
        return None if self.ranges[n] == (0, self.size) else RangeByteRequest(*self.ranges[n])

    def accept(self, n: int, reply: Buffer | None) -> None:
        """Place a reply to the `n`th request, and with it every other range that it turns out to hold.

        A store may honour the range, only its start, or none of it. Those three lengths are equal only
        when the bytes are the same too, so the length tells where the reply begins.
        """
        start, end = self.ranges[n]
        length = None if reply is None else len(reply)
        if reply is None or length not in (end - start, self.size - start, self.size):
            got = "no chunk" if reply is None else f"{length} bytes"
            raise ChunkError(
                f"{self.place_name}: asked for bytes {start}..{end} of {self.size}, and got {got}"
            )
        first, data = 0 if length == self.size else start, reply.as_numpy_array()
        held = [n] if length == end - start else [m for m in self.waiting if self.ranges[m][0] >= first]
        for m in held:
            part = np.ascontiguousarray(data[self.ranges[m][0] - first : self.ranges[m][1] - first])
            out = ffi.from_buffer(self.out)
            call(
                lib.zw_windows_place,
                self.windows,
                m,
                ffi.from_buffer(part),
                part.nbytes,
                out,
                self.out.nbytes,
            )
        if len(held) > 1:
            self.waiting = [m for m in self.waiting if self.ranges[m][0] < first]

    def result(self) -> NDBuffer:
        values: NDBuffer = self.spec.prototype.nd_buffer.from_numpy_array(
            self.out.astype(self.dtype, copy=False)
        )
        return values


@dataclass(frozen=True, init=False, eq=False)
class BytesCodec(zarr.codecs.BytesCodec, ArrayBytesCodecPartialDecodeMixin):
    """The `bytes` codec with partial decoding on every axis, for any store."""

    __module__ = "zarrweave"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, zarr.codecs.BytesCodec) and other.endian == self.endian

    def __hash__(self) -> int:
        return hash((self.endian,))

    async def _decode_partial_single(
        self, byte_getter: Any, selection: Any, chunk_spec: Any
    ) -> NDBuffer | None:
        read, slots = _PartialRead(self, byte_getter, selection, chunk_spec), asyncio.Semaphore(16)

        async def fetch(n: int) -> Buffer | None:
            async with slots:
                reply: Buffer | None = await byte_getter.get(chunk_spec.prototype, read.request(n))
                return reply

        async def place(n: int) -> None:
            read.accept(n, await fetch(n))

        # The first reply shows whether the chunk exists, and may hold all the rest.
        if read.waiting:
            if (reply := await fetch(0)) is None:
                return None
            read.accept(0, reply)
            await asyncio.gather(*(place(n) for n in read.waiting if n))
        return read.result()

    def _decode_partial_sync(self, byte_getter: Any, selection: Any, chunk_spec: Any) -> NDBuffer | None:
        read = _PartialRead(self, byte_getter, selection, chunk_spec)

        def fetch(n: int) -> Buffer | None:
            reply: Buffer | None = byte_getter.get_sync(
                prototype=chunk_spec.prototype, byte_range=read.request(n)
            )
            return reply

        if read.waiting:
            if (reply := fetch(0)) is None:
                return None
            read.accept(0, reply)
            for n in filter(None, read.waiting):
                read.accept(n, fetch(n))
        return read.result()


register_codec("bytes", BytesCodec)
