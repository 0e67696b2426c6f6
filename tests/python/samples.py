"""A small hierarchy with every kind of chunk, and other tools' readers of what we write."""

import base64

import numpy as np
import xarray as xr
import zarr
from building import assert_same, noise, references
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.reference import LazyReferenceMapper, ReferenceFileSystem
from numcodecs import Shuffle, VLenUTF8, Zlib

import zarrweave as zw


def inline(data):
    return "base64:" + base64.b64encode(data).decode()


def sample(with_gap=True):
    """A group, and the values of each of its arrays by path."""
    values = {
        "time": np.arange(5.0),
        "temp": noise((5, 6), "<f4"),
        "packed": noise((5, 6), ">i2"),
        "height": np.array(2.5),
        "label": np.array(["a", "", "née", "base64:AA==", "e"], object),
        "below/count": noise(4, "<u1"),
        "below/nothing": np.zeros(0, "<i4"),
    }
    plane, gap = ["time", "x"], [(1, 1)] if with_gap else []
    refs = {".zgroup": {"zarr_format": 2}, ".zattrs": {"title": "naïve"}, "below/.zgroup": {"zarr_format": 2}}
    refs |= references(
        values["time"], (2,), dims=["time"], attrs={"units": "days since 2000-01-01"}, name="time"
    )
    refs |= references(
        values["temp"], (2, 4), [Shuffle(4), Zlib()], fill=-9, missing=gap, dims=plane, name="temp"
    )
    refs |= references(values["packed"], (5, 3), dims=plane, attrs={"scale_factor": 0.5}, name="packed")
    refs |= references(values["height"], dims=[], name="height")
    refs |= references(values["label"], (3,), [VLenUTF8()], dims=["time"], name="label")
    refs |= references(values["below/count"], (2,), dims=["n"], name="below/count")
    refs |= references(values["below/nothing"], dims=["none"], name="below/nothing")
    # An inline chunk that would parse as JSON if it were written as text.
    refs["below/count/1"], values["below/count"][2:] = inline(b"12"), list(b"12")
    if with_gap:
        values["temp"][2:4, 4:] = -9
    return zw.open(refs), values


def assert_holds(root, values):
    """`root` is a group of zarrweave or of zarr."""
    for path, expected in values.items():
        got = np.asarray(root[path][...])
        assert_same(got.astype(got.dtype.newbyteorder("=")) if got.dtype.kind in "iuf" else got, expected)


def decoded(node, **options):
    return xr.open_dataset(node, engine="zarrweave", **options).load()


def fsspec_store(location, engine=None):
    """Kerchunk JSON, or with an `engine` Kerchunk Parquet, as fsspec reads it."""
    location = str(location)
    refs = LazyReferenceMapper(location, fs=LocalFileSystem(), engine=engine) if engine else location
    fs = ReferenceFileSystem(
        refs,
        remote_protocol="file",
        asynchronous=True,
        skip_instance_cache=True,
        target_options={"compression": "infer"},
    )
    return zarr.storage.FsspecStore(fs, read_only=True, path="")


def through_fsspec(location, engine=None):
    return zarr.open_group(fsspec_store(location, engine), mode="r", zarr_format=2, use_consolidated=False)
