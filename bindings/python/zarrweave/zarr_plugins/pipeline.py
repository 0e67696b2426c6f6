"""A zarr codec pipeline that reads a whole selection in one native call."""

import asyncio
import base64
import math
import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Self, cast

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import RangeByteRequest
from zarr.core.array import create_codec_pipeline
from zarr.core.codec_pipeline import BatchedCodecPipeline
from zarr.registry import register_pipeline
from zarr.storage import LocalStore

from .._ffi import NULL, lib, own, text, to_json
from ..array import Array
from ..errors import FormatError, LimitError
from ..metadata import zarr_document
from .codec import BytesCodec
from .selections import Read, whole_reads
from .store import Store

# v3 codecs that zarr and zarrweave decode alike. Filters on values are not among them.
_SHARED_CODECS = {
    "bytes",
    "transpose",
    "sharding_indexed",
    "vlen-utf8",
    "vlen-bytes",
    "gzip",
    "zstd",
    "blosc",
    "crc32c",
}
_SHARED_CODECS |= {
    f"numcodecs.{name}" for name in ("zlib", "gzip", "zstd", "blosc", "lz4", "bz2", "lzma", "shuffle")
}
_SHARED_CODECS |= {f"numcodecs.{name}" for name in ("fletcher32", "crc32", "crc32c", "adler32")}
_FIRST_BYTE = RangeByteRequest(0, 1)
_DIGITS = re.compile(r"\d+")
# Reads up to these sizes take less time than handing them to another thread.
_QUICK_ELEMENTS, _QUICK_DECODED = 32_768, 262_144


def _is_stock(codecs: Iterable[Any]) -> bool:
    """Whether each codec is zarr's own implementation of one that zarrweave decodes alike."""
    return all(
        type(codec).__module__.partition(".")[0] in ("zarr", "numcodecs", "zarrweave")
        and (hasattr(codec, "codec_id") or codec.to_dict()["name"] in _SHARED_CODECS)
        and _is_stock(getattr(codec, "codecs", ()))
        for codec in codecs
    )


class _Target:
    """One zarr array's metadata and store, and the native array that reads the same values."""

    def __init__(self, metadata: Any, store: Store | LocalStore) -> None:
        self.metadata, self.store = metadata, store
        self.key_depth = metadata.encode_chunk_key((0,) * metadata.ndim).count("/") + 1
        self.arrays: dict[tuple[str, str], Array | None] = {}
        self.is_regular = metadata.zarr_format == 2 or not hasattr(metadata.chunk_grid, "chunk_shapes")
        self.stored_type = metadata.dtype.to_native_dtype()
        # In v2 zarr gives the stored byte order, so such elements pass through as opaque bytes.
        self.passes_bytes = metadata.zarr_format == 2 and not self.stored_type.isnative

    def __reduce__(self) -> tuple[Any, ...]:
        return _Target, (self.metadata, self.store)

    def split_key(self, key: str) -> tuple[str, list[int]]:
        """The array's path and the chunk's coordinates."""
        path = f"/{key}".rsplit("/", self.key_depth)[0]
        return path[1:], list(map(int, _DIGITS.findall(key, len(path))))[: self.metadata.ndim]

    def array(self, path: str) -> Array | None:
        # A store's relative root follows the working directory.
        is_relative = isinstance(self.store, LocalStore) and not self.store.root.is_absolute()
        key = os.getcwd() if is_relative else "", path
        if key not in self.arrays:
            try:
                array = self._open(path)
            except (FormatError, LimitError, KeyError):
                array = None
            self.arrays[key] = array if array is not None and array._description["decodable"] else None
        return self.arrays[key]

    def _open(self, path: str) -> Array | None:
        if isinstance(self.store, Store):
            return cast(Array, self.store.root[path] if path else self.store.root)
        metadata, document = self.metadata, zarr_document(self.metadata)
        v2_codecs = (*(getattr(metadata, "filters", None) or ()), getattr(metadata, "compressor", None))
        if not _is_stock(getattr(metadata, "codecs", filter(None, v2_codecs))):
            return None
        if metadata.fill_value is None and self.stored_type.kind in "Mm":
            return None
        if self.passes_bytes:
            dtype = self.stored_type
            fill = (
                np.zeros((), dtype) if metadata.fill_value is None else np.array(metadata.fill_value, dtype)
            )
            document |= {
                "dtype": f"|V{dtype.itemsize}",
                "fill_value": base64.b64encode(fill.tobytes()).decode(),
            }
        # zarr keeps its pipeline when the array is resized. On a regular grid the shape changes no chunk.
        if self.is_regular:
            document["shape"] = [2**62] * metadata.ndim
        location = text(str(self.store.root.absolute() / path))
        return Array._wrap(
            own("node", lib.zw_array_from_folder, location, to_json(document | {"name": path}), NULL)
        )

    def is_quick(self, array: Array, batch: list[Any], size: int) -> bool:
        if isinstance(self.store, Store) and not self.store._is_quick(batch[0][0].path, _FIRST_BYTE):
            return False
        if array.grid.by_element:
            return size <= _QUICK_ELEMENTS
        return len(batch) * math.prod(batch[0][1].shape) <= _QUICK_DECODED


def _fill(values: NDArray[Any], array: Array, reads: Iterable[Read]) -> None:
    for key, indexing, places in reads:
        if places is None:
            array.read(key, values, indexing=indexing)
        else:
            values[places] = array.read(key, indexing=indexing)


class CodecPipeline(BatchedCodecPipeline):
    """Reads natively from a `zarrweave.Store` or a local Zarr folder. All else is zarr's own pipeline."""

    __module__ = "zarrweave"

    _target: _Target | None = None

    @classmethod
    def from_array_metadata_and_store(cls, array_metadata: Any, store: Any) -> Self:
        # A subclass of LocalStore may change what the files mean.
        if not isinstance(store, Store) and type(store) is not LocalStore:
            raise NotImplementedError
        pipeline = cast(Self, create_codec_pipeline(array_metadata))
        object.__setattr__(pipeline, "_target", _Target(array_metadata, store))
        return pipeline

    async def read(self, batch_info: Iterable[Any], out: Any, drop_axes: tuple[int, ...] = ()) -> Any:
        batch, values = list(batch_info), out.as_ndarray_like()
        if self._target and batch and await self._read_natively(self._target, batch, values, drop_axes):
            return ({"status": "present"},) * len(batch)
        return await super().read(batch, out, drop_axes)

    @staticmethod
    async def _read_natively(
        target: _Target, batch: list[Any], values: NDArray[Any], drop_axes: tuple[int, ...]
    ) -> bool:
        # Which chunks were missing is known only to zarr's own pipeline.
        if not isinstance(values, np.ndarray) or not getattr(batch[0][1].config, "read_missing_chunks", True):
            return False
        array = target.array(target.split_key(batch[0][0].path)[0])
        if array is None:
            return False
        if target.passes_bytes and values.dtype == target.stored_type:
            values = values.view(array.dtype)
        if not (array.dtype == values.dtype or np.can_cast(array.dtype, values.dtype, "equiv")):
            return False
        chunk_shape = batch[0][1].shape if target.is_regular else None
        found = whole_reads(
            batch, lambda key: target.split_key(key)[1], values.shape, drop_axes, array, chunk_shape
        )
        if found is None:
            return False
        if target.is_quick(array, batch, values.size):
            _fill(values, array, found)
        else:
            await asyncio.to_thread(_fill, values, array, found)
        return True


register_pipeline(CodecPipeline)


def enable() -> AbstractContextManager[Any]:
    """Select `BytesCodec` and `CodecPipeline` for zarr arrays opened from now on. Also a context manager."""
    names = {"codecs.bytes": BytesCodec, "codec_pipeline.path": CodecPipeline}
    return cast(Any, zarr.config.set({key: f"zarrweave.{kind.__name__}" for key, kind in names.items()}))  # type: ignore[no-any-return]
