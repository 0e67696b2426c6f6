"""Reads through references into NetCDF, HDF5 and other files."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numcodecs
import numpy as np
import scipy.io
import xarray as xr
import zarr
from floors import swap_mapped
from harness import Calls, Setting, case
from readers import XARRAY_V2, Eager, field, fsspec_store, ours, reading, through_references, through_xarray
from server import serve

import zarrweave as zw


def archive(setting: Setting, shape: tuple[int, ...], chunks: tuple[int, ...]) -> list[Path]:
    """NetCDF4 files with deflate and shuffle, each of `shape`."""
    paths = [setting.folder / f"{n:03}.nc" for n in range(14 * setting.scale)]
    encoding = {"zlib": True, "complevel": 2, "chunksizes": chunks, "_FillValue": None}
    for path in paths:
        xr.Dataset({"a": (("t", "y", "x"), field(setting.rng, shape))}).to_netcdf(
            path, encoding={"a": encoding}
        )
    return paths


def archive_readers(setting: Setting, paths: list[Path]) -> dict[str, Any]:
    root, parts = zw.scan(paths, concat="t"), [h5py.File(path, rdcc_nbytes=0)["a"] for path in paths]
    by_h5py = parts[0] if len(parts) == 1 else Joined(parts)
    return ours(root, "a") | through_references(setting, root) | {"h5py": by_h5py}


class Joined:
    """Reads the same selection from each file, and joins the results."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    def __getitem__(self, key: Any) -> Any:
        return np.concatenate([part[key] for part in self.parts])


@case("NetCDF4 archive, all of it")
def whole_archive(setting: Setting) -> Calls:
    return reading(archive_readers(setting, archive(setting, (6, 440, 600), (1, 220, 300))))


@case("NetCDF4 archive, one point")
def series(setting: Setting) -> Calls:
    return reading(archive_readers(setting, archive(setting, (90, 80, 120), (1, 40, 40))), np.s_[:, 50, 7])


@case("one point over HTTP")
def remote_series(setting: Setting) -> Calls:
    root = zw.scan(archive(setting, (90, 80, 120), (1, 40, 40)), concat="t")
    url, references = (
        setting.scope.enter_context(serve(setting.folder, 0.015)),
        setting.folder / "remote.json",
    )
    root.rename({setting.folder: url}).save(references)
    store = fsspec_store(references, remote_protocol="http", remote_options={"asynchronous": True})
    setting.scope.enter_context(zarr.config.set({"async.concurrency": 96}))
    peers = {
        "zarr fsspec": zarr.open_array(store, path="a", mode="r", zarr_format=2),
        "xarray fsspec": through_xarray(store, "a", **XARRAY_V2),
    }
    return reading(ours(zw.open(references, allow=url), "a") | peers, np.s_[:, 50, 7])


def unchunked(setting: Setting, shape: tuple[int, ...]) -> tuple[dict[str, Any], int, int]:
    """Readers of one uncompressed data set, a descriptor of its file, and its offset there."""
    path = setting.folder / "plain.h5"
    with h5py.File(path, "w") as file:
        offset = file.create_dataset("a", data=field(setting.rng, shape)).id.get_offset()
    readers = ours(zw.scan(path), "a") | {"h5py": h5py.File(path)["a"]}
    readers["xarray netCDF4"] = through_xarray(path, "a", engine="netcdf4")
    return readers, setting.scope.enter_context(path.open("rb")).fileno(), offset


@case("windows of rows")
def row_windows(setting: Setting) -> Calls:
    readers, descriptor, offset = unchunked(setting, (400_000, 40))
    starts = setting.rng.integers(0, 399_000, 400 * setting.scale).tolist()

    def bare(start: int) -> Any:
        os.preadv(descriptor, [out := np.empty((64, 40), "f4")], offset + start * 160)
        return out

    windows = [slice(start, start + 64) for start in starts]
    return reading(readers, *windows) | {"floor": lambda: list(map(bare, starts))}


@case("a column through one chunk")
def column(setting: Setting) -> Calls:
    return reading(unchunked(setting, (500 * setting.scale, 150, 350))[0], np.s_[:, 60:66, 100:112])


@case("a million tiny chunks")
def tiny_chunks(setting: Setting) -> Calls:
    path = setting.folder / "tiny.h5"
    with h5py.File(path, "w") as file:
        data = file.create_dataset("a", (4000 * setting.scale, 4000), "i2", chunks=(4, 4))
        for start in range(0, len(data), 40):
            data[start : start + 40] = field(setting.rng, (40, 4000), "i2")
    source = h5py.File(path, rdcc_nbytes=0)["a"]
    # h5py needs gigabytes to read them in one call, and zarr takes minutes.
    by_bands = lambda: np.concatenate([source[start : start + 40] for start in range(0, len(source), 40)])  # noqa: E731
    return reading(
        {name: array for name, array in ours(zw.scan(path), "a").items() if "zarr" not in name[9:]}
    ) | {"h5py": by_bands}


def netcdf3(mmap: bool, setting: Setting) -> Calls:
    path, dims = setting.folder / "records.nc", ("time", "y", "x")
    variables = {name: (dims, field(setting.rng, (3000 * setting.scale, 40, 50))) for name in "bac"}
    xr.Dataset(variables).to_netcdf(path, format="NETCDF3_64BIT", engine="scipy", unlimited_dims=["time"])
    source = netCDF4.Dataset(path)
    source.set_auto_mask(False)
    peers = {
        "netCDF4": source["a"],
        "xarray scipy": through_xarray(path, "a", engine="scipy", mask_and_scale=False),
    }
    root = zw.scan(path, mmap=mmap)
    floor = swap_mapped(scipy.io.netcdf_file(path).variables["a"].data)
    return reading(ours(root, "a") | peers | through_references(setting, root)) | {"floor": floor}


case("NetCDF3 record variables")(partial(netcdf3, False))
case("NetCDF3, mmap=True")(partial(netcdf3, True))


@case("10,000 source files")
def many_files(setting: Setting) -> Calls:
    values, zlib = field(setting.rng, (10_000 * setting.scale, 30, 30)), numcodecs.Zlib(1)
    paths = [setting.folder / f"{n}.bin" for n in range(len(values))]
    lengths = np.array(
        [path.write_bytes(zlib.encode(frame)) for path, frame in zip(paths, values, strict=True)]
    )
    manifest = zw.Manifest.from_arrays(
        np.array(list(map(str, paths)))[:, None, None], 0, lengths[:, None, None], allow=setting.folder
    )
    metadata = {"shape": values.shape, "chunks": (1, 30, 30), "dtype": "<f4", "compressor": zlib.get_config()}
    root = zw.Group(
        {"a": zw.Array.from_manifest(manifest, metadata | {"name": "a", "dimension_names": [*"tyx"]})}
    )
    return reading(ours(root, "a") | through_references(setting, root), np.s_[:, 4, 5])


@case("converted concatenation")
def converted(setting: Setting) -> Calls:
    paths = [setting.folder / f"{n:03}.nc" for n in range(12 * setting.scale)]
    for n, path in enumerate(paths):
        packing = {
            "dtype": "i2",
            "scale_factor": np.float32(0.01 + n / 1e4),
            "add_offset": np.float32(n % 7),
            "_FillValue": -n - 1,
        }
        data = xr.Dataset({"a": (("time", "y", "x"), field(setting.rng, (28 + n % 4, 180, 300)))})
        data.to_netcdf(path, encoding={"a": packing | {"chunksizes": (10, 90, 100)}})
    files = [xr.open_dataset(path, cache=False)["a"].variable for path in paths]
    peers = {
        "xarray, file by file": Eager(files, lambda parts: np.concatenate([part.values for part in parts])),
        "xarray open_mfdataset": Eager(
            xr.open_mfdataset(paths, combine="nested", concat_dim="time")["a"].variable, np.asarray
        ),
    }
    return reading(ours(zw.scan(paths, concat="time"), "a") | peers, slice(None))
