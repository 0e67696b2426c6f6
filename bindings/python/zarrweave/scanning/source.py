"""One stamped file: reading it, and making arrays of the chunks in it."""

import io
import json
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from .._ffi import call, ffi, get_json, lib, own, text
from ..array import Array
from ..errors import FormatError, SourceError
from ..references import Table
from .contents import Variable
from .layout import MOST_INLINED, Layout, new_array

# Headers are scattered in small pieces, and a request costs more than this many bytes do.
_REMOTE_BLOCK = 256 << 10
_REMOTE_BLOCKS_KEPT = 64


class SourceFile:
    """A local or remote file, stamped when this is made."""

    def __init__(self, location: str, options: bytes) -> None:
        self._handle = own("source", lib.zw_source_open, text(location), options)
        description = get_json(lib.zw_source_describe, self._handle)
        self.name: str = description["name"]
        self.path: str | None = description["path"]
        if description["size"] is None:
            raise SourceError(f"{self.name} cannot be scanned: its server does not tell its size")
        self.size: int = description["size"]
        self.label = {"file": self.name, "threads": json.loads(options).get("threads")}
        """The members of a node's metadata that it takes from its file."""

    def read(self, offset: int, length: int) -> bytes:
        data = bytearray(length)
        call(lib.zw_source_read, self._handle, offset, ffi.from_buffer(data), length)
        return bytes(data)

    def check_unchanged(self) -> None:
        self.read(0, 0)

    def check_reaches(self, end: int, variable: Variable) -> None:
        if end > self.size:
            raise FormatError(
                f"{self.name} is cut short: it has {self.size:,} bytes, but {variable.path!r} ends at {end:,}"
            )

    def open(self) -> BinaryIO:
        return open(self.path, "rb") if self.path else io.BufferedReader(_RemoteBytes(self))

    def referenced(
        self,
        variable: Variable,
        layout: Layout,
        offsets: ArrayLike = (),
        lengths: ArrayLike = (),
        positions: ArrayLike | None = None,
    ) -> Array:
        """An array of chunks in this file. They fill the grid in C order, unless `positions` places them."""
        starts, sizes = np.array(offsets, np.int64), np.array(lengths, np.int64)
        places = (
            np.arange(len(starts), dtype=np.uint64) if positions is None else np.array(positions, np.uint64)
        )
        self.check_reaches(int((starts + sizes).max(initial=0)), variable)
        table = Table(layout.grid_shape, places, np.zeros(len(starts), np.uint32), starts, sizes)
        array = new_array(variable, layout, table.to_manifest(source=self._handle), self.label)
        is_label = variable.is_coordinate or not variable.dims
        return array.loaded() if is_label and layout.nbytes <= MOST_INLINED else array


class _RemoteBytes(io.RawIOBase):
    """A remote file as a stream, fetched in blocks of which the latest are kept."""

    def __init__(self, source: SourceFile) -> None:
        self._source, self._position = source, 0
        self._block_at = lru_cache(_REMOTE_BLOCKS_KEPT)(
            lambda start: source.read(start, min(_REMOTE_BLOCK, source.size - start))
        )

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._source.size:
            return 0
        start = self._position - self._position % _REMOTE_BLOCK
        data = self._block_at(start)[self._position - start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
