"""Reads of one Zarr folder or image: codecs, types and selections."""

import os
from functools import partial
from typing import Any

import numcodecs
import numpy as np
import tifffile
import zarr
from floors import CORES, decode_folder, decode_tiles, decode_touched
from harness import Calls, Setting, case
from readers import Pointwise, field, ours, reading, zarr_folder

import zarrweave as zw

CODECS = {
    "zlib": ((), numcodecs.Zlib(4)),
    "shuffle + zlib": ([numcodecs.Shuffle(4)], numcodecs.Zlib(4)),
    "gzip": ((), numcodecs.GZip(4)),
    "zstd": ((), numcodecs.Zstd(3)),
    "blosc": ((), numcodecs.Blosc("lz4")),
    "lz4": ((), numcodecs.LZ4()),
    "bz2": ((), numcodecs.BZ2()),
    "lzma": ((), numcodecs.LZMA(preset=1)),
    "fletcher32": ([numcodecs.Fletcher32()], None),
    "crc32c": ([numcodecs.CRC32C()], None),
    "delta": ([numcodecs.Delta("f4")], None),
    "fixedscaleoffset": ([numcodecs.FixedScaleOffset(0, 32, "f4", "i2")], None),
    "astype": ([numcodecs.AsType("f8", "f4")], None),
    "bitround + zstd": ([numcodecs.BitRound(8)], numcodecs.Zstd(3)),
}


def codec(name: str, setting: Setting) -> Calls:
    filters, compressor = CODECS[name]
    values = field(setting.rng, ((8 if name in ("bz2", "lzma") else 48) * setting.scale, 420, 660))
    readers = zarr_folder(
        setting, values, chunks=(2, 210, 220), zarr_format=2, filters=filters, compressors=compressor
    )
    calls = reading(readers)
    if compressor and not any(isinstance(one, numcodecs.Shuffle) for one in filters):
        calls["floor"] = decode_folder(setting.folder / "data.zarr/a", compressor, values.nbytes)
    return calls


def tiff(compression: str, predictor: bool, setting: Setting) -> Calls:
    path = setting.folder / "image.tif"
    values = field(setting.rng, (3000 * setting.scale, 3500), "i2") // 8
    tifffile.imwrite(path, values, compression=compression, predictor=predictor, tile=(256, 256))
    root = zw.scan(path)
    peer = {"tifffile": lambda: tifffile.imread(path, maxworkers=CORES)}
    floor = {"floor": decode_tiles(path)} if compression == "lzw" else {}
    through_zarr = {"zarr tifffile": zarr.open_array(tifffile.imread(path, aszarr=True), mode="r")}
    return reading(ours(root, next(iter(root))) | through_zarr) | peer | floor


for name in CODECS:
    case(name)(partial(codec, name))
case("TIFF LZW + predictor")(partial(tiff, "lzw", True))
case("TIFF PackBits")(partial(tiff, "packbits", False))


def cube(setting: Setting, dtype: Any = "f4", **options: Any) -> dict[str, Any]:
    values = field(setting.rng, (60 * setting.scale, 400, 520), dtype)
    return zarr_folder(setting, values, **{"chunks": (6, 100, 130)} | options)


def with_floor(calls: Calls) -> Calls:
    return calls | {"floor": decode_touched(calls["zarrweave"])}


@case("big-endian")
def big_endian(setting: Setting) -> Calls:
    return reading(cube(setting, ">f4", zarr_format=2, compressors=None))


@case("F order")
def f_order(setting: Setting) -> Calls:
    return reading(cube(setting, zarr_format=2, compressors=None, order="F"))


@case("strings")
def strings(setting: Setting) -> Calls:
    words = np.char.add("station-", setting.rng.integers(0, 10**7, 400_000 * setting.scale).astype(str))
    return reading(zarr_folder(setting, words.astype("T"), chunks=(20_000,)))


@case("records")
def records(setting: Setting) -> Calls:
    values = np.zeros(2_000_000 * setting.scale, [("id", ">i4"), ("value", ">f8"), ("flag", "S2")])
    values["value"] = setting.rng.random(len(values))
    readers = zarr_folder(setting, values, chunks=(50_000,), zarr_format=2, compressors=None, fill_value=None)
    readers.pop("xarray", None)  # Its own Zarr engine fails on big-endian records.
    return reading(readers)


@case("strided")
def strided(setting: Setting) -> Calls:
    return with_floor(reading(cube(setting), np.s_[::7, 3::2, ::5]))


@case("strided, uncompressed")
def strided_uncompressed(setting: Setting) -> Calls:
    return reading(cube(setting, compressors=None, chunks=(60, 400, 520)), np.s_[::3, ::10, ::10])


def pointwise(readers: dict[str, Any], key: Any) -> Calls:
    readers |= {name: Pointwise(one.array, one.finish) for name, one in readers.items() if "xarray" in name}
    return with_floor(reading(readers, key, via="vindex"))


@case("mask")
def mask(setting: Setting) -> Calls:
    readers = cube(setting)
    return pointwise(readers, setting.rng.random(readers["zarrweave"].shape) < 0.05)


@case("points")
def points(setting: Setting) -> Calls:
    readers = cube(setting)
    return pointwise(
        readers,
        tuple(setting.rng.integers(0, n, 200_000 * setting.scale) for n in readers["zarrweave"].shape),
    )


@case("one element")
def one_element(setting: Setting) -> Calls:
    readers = zarr_folder(setting, field(setting.rng, (256, 256)), chunks=(16, 16))
    return reading(readers, *map(tuple, setting.rng.integers(0, 256, (200 * setting.scale, 2)).tolist()))


@case("one huge compressed chunk")
def huge_chunk(setting: Setting) -> Calls:
    values, zstd = field(setting.rng, (40 * setting.scale, 700, 900)), numcodecs.Zstd(1)
    readers = zarr_folder(setting, values, chunks=values.shape, zarr_format=2, compressors=zstd)
    return reading(readers) | {"floor": decode_folder(setting.folder / "data.zarr/a", zstd, values.nbytes)}


@case("cold page cache")
def cold(setting: Setting) -> Calls:
    readers = cube(setting)
    os.sync()
    calls = reading(readers, cold=[file for file in setting.folder.rglob("*") if file.is_file()])
    bare = decode_folder(setting.folder / "data.zarr/a", numcodecs.Zstd(), readers["zarrweave"].nbytes, 16)
    return calls | {"floor": lambda: calls["zarrweave"].evict() or bare()}


@case("16 threads at once")
def threads(setting: Setting) -> Calls:
    readers = cube(setting, chunks=(1, 50, 65))
    keys = [np.s_[t, 70:160, 100:200] for t in setting.rng.integers(0, 60, 400 * setting.scale).tolist()]
    return with_floor(reading(readers, *keys, threads=16))


@case("shuffled rows of shards")
def sharded_rows(setting: Setting) -> Calls:
    values = field(setting.rng, (150_000 * setting.scale, 80))
    readers = zarr_folder(setting, values, chunks=(50, 80), shards=(25_000, 80))
    rows = setting.rng.permutation(len(values))[: 1500 * setting.scale]
    return with_floor(reading(readers, (rows, slice(None)), via="oindex"))
