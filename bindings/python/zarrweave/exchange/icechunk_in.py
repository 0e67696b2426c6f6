"""References from an Icechunk session."""

import asyncio
import json
import math
import os
from typing import Any, Unpack
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from .. import options as _options
from .._ffi import lib
from ..array import Array
from ..errors import FormatError, LimitError
from ..group import Group
from ..options import Options, PathLike
from ..references import Table, location_ids
from .session import BATCH, chunk_key, document_key, get, run
from .stored import child_path, is_web, manifest_shape, new_array, without_file_scheme

_MOST_COPIED_BYTES = 1 << 30


def from_icechunk(session: Any, location: PathLike | None = None, **options: Unpack[Options]) -> Any:
    """The `Group` or `Array` that an Icechunk session shows, at its branch, tag or snapshot.

    A session does not tell where its repository is. Given that `location`, Icechunk's own chunks become
    references into it; otherwise they are copied into memory, up to 1 GiB. Virtual chunks are untrusted
    references, whose folder is the working directory. The options are those of `open`.
    """
    return run(_Reader(session.store, location, options).node(""))


class _Reader:
    def __init__(self, store: Any, location: PathLike | None, options: Options) -> None:
        self.store, self.options, self.copied_bytes = store, options, 0
        settings = json.loads(_options.encode(options))
        self.chunks_folder = None
        if location is not None:
            self.chunks_folder = os.path.expanduser(location).rstrip("/") + "/chunks/"
            named = json.loads(_options.encode({"allow": self.chunks_folder}))["allow"]
            settings["allow"] = named | settings["allow"]
        self.settings = json.dumps(settings).encode()

    async def node(self, path: str) -> Array | Group:
        document = json.loads(await get(self.store, document_key(path)) or "{}")
        if document.get("node_type") != "array":
            names = sorted([name async for name in self.store.list_dir(path) if name != "zarr.json"])
            members = {name: await self.node(child_path(path, name)) for name in names}
            return Group(members, document.get("attributes"))
        try:
            table = await self.table(path, manifest_shape(document))
            return new_array(table.to_manifest(self.settings), document, path, self.options)
        except FormatError as error:
            raise FormatError(f'array "{path}": {error}') from None

    async def table(self, path: str, shape: tuple[int, ...]) -> Table:
        from icechunk import ChunkType

        numbers: dict[str, int] = {}
        inline, batches = bytearray(), [np.empty((4, 0), np.int64)]
        strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
        async for coords, kinds, paths, offsets, lengths, inlined in self.store.array_chunk_iterator(
            f"/{path}"
        ):
            # An array that was made smaller may still list chunks beyond its end.
            is_inside = (coords < shape).all(axis=1)
            names = np.array(paths, np.dtypes.StringDType())
            if self.chunks_folder is None:
                native = np.flatnonzero((kinds == ChunkType.native) & is_inside)
                inlined |= zip(
                    native.tolist(), await self.copy(path, coords[native], lengths[native]), strict=True
                )
                names[native] = ""
            own_ids, distinct = location_ids(names)
            renumbered = [numbers.setdefault(name, len(numbers)) for name in distinct]
            ids = np.array([*renumbered, lib.ZW_INLINE], np.int64)[np.minimum(own_ids, len(distinct))]
            columns = np.stack([coords @ strides, ids, offsets.astype(np.int64), lengths.astype(np.int64)])
            if ((lengths >= 2**63) & is_inside).any():
                raise FormatError("a chunk's length is 2^63 or more")
            for row, data in inlined.items():
                columns[2:, row] = len(inline), len(data)
                inline += data
            batches.append(columns[:, is_inside])
        locations = list(map(self.location, numbers))
        return Table.from_columns(shape, np.concatenate(batches, axis=1), locations, bytes(inline))

    def location(self, name: str) -> str:
        """The location for a virtual chunk's URL, or for the name of one of Icechunk's own."""
        if "://" not in name:
            return f"{self.chunks_folder}{name}"
        if is_web(name):
            return name
        # As in Icechunk, a query or fragment is no part of the key.
        return without_file_scheme(unquote(name.partition("#")[0].partition("?")[0]))

    async def copy(self, path: str, coords: NDArray[Any], lengths: NDArray[Any]) -> list[bytes | None]:
        self.copied_bytes += int(lengths.sum())
        if self.copied_bytes > _MOST_COPIED_BYTES:
            raise LimitError(
                f"Icechunk's own chunks exceed the {_MOST_COPIED_BYTES} bytes that are copied to memory; "
                "pass the repository's path or URL as `location`, to refer to them instead"
            )
        chunks: list[bytes | None] = []
        for start in range(0, len(coords), BATCH):
            keys = (chunk_key(path, chunk) for chunk in coords[start : start + BATCH].tolist())
            chunks += await asyncio.gather(*(get(self.store, key) for key in keys))
        return chunks
