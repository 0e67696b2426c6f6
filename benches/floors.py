"""Bare loops that do only a case's unavoidable work, on every core."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import imagecodecs
import numcodecs
import numpy as np
import tifffile
from harness import Read, pool

CORES = os.cpu_count() or 1
# numcodecs inflates with zlib, and these with libdeflate.
FASTER_DECODERS = {"zlib": imagecodecs.deflate_decode, "gzip": imagecodecs.gzip_decode}


def in_shares(work: Callable[[Sequence[Any]], object], items: Sequence[Any], threads: int = CORES) -> None:
    edges = np.linspace(0, len(items), threads + 1, dtype=int)
    list(pool(threads).map(work, map(items.__getitem__, map(slice, edges, edges[1:]))))


def decode_folder(folder: Path, compressor: Any, nbytes: int, threads: int = CORES) -> Callable[[], None]:
    """Read and decompress each chunk file straight into one fresh buffer."""
    files = [file for file in folder.rglob("*") if file.is_file() and file.name[0].isdigit()]
    decode = FASTER_DECODERS.get(compressor.codec_id, compressor.decode)

    def floor() -> None:
        chunks = list(zip(files, np.empty(nbytes, "u1").reshape(len(files), -1), strict=True))
        in_shares(lambda share: [decode(file.read_bytes(), out=out) for file, out in share], chunks, threads)

    return floor


def decode_tiles(path: Path) -> Callable[[], None]:
    """Undo the LZW of each tile, from memory into one fresh buffer."""
    with tifffile.TiffFile(path) as file:
        page, data = file.pages.first, path.read_bytes()
        tiles = [data[at : at + size] for at, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
        size = np.prod(page.tile) * page.dtype.itemsize

    def floor() -> None:
        pairs = list(zip(tiles, np.empty((len(tiles), size), "u1"), strict=True))
        in_shares(lambda share: [imagecodecs.lzw_decode(tile, out=out) for tile, out in share], pairs)

    return floor


def decode_touched(read: Read) -> Callable[[], None]:
    """Undo the zstd of each chunk that a read touches, from memory into the processor's cache."""
    array, zstd = read.array, numcodecs.Zstd()
    indexing = {"vindex": "points", "oindex": "outer"}.get(read.via, "numpy")
    touched = [coords for key in read.keys for coords in array.plan(key, indexing=indexing).chunk_coords]
    chunks = [array[array.grid.region(coords)] for coords in touched]
    # One call decodes several small frames, so that Python's own time does not count.
    count = max(1, 2**18 // chunks[0].nbytes)
    batches = [b"".join(map(zstd.encode, chunks[n : n + count])) for n in range(0, len(chunks), count)]
    size = count * chunks[0].nbytes

    def decode(share: Sequence[bytes]) -> None:
        out = np.empty(size, "u1")
        for batch in share:
            imagecodecs.zstd_decode(batch, out=out)

    return lambda: in_shares(decode, batches)


def swap_mapped(records: Any) -> Callable[[], None]:
    """Copy big-endian values that are mapped already into one fresh buffer."""

    def floor() -> None:
        out = np.empty(records.shape, records.dtype.newbyteorder("="))
        shares = zip(np.array_split(out, CORES), np.array_split(records, CORES), strict=True)
        list(pool(CORES).map(lambda share: np.copyto(*share), shares))

    return floor
