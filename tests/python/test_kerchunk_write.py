"""What we write as Kerchunk JSON and Parquet, read by ourselves, fsspec, VirtualiZarr and GDAL."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from building import assert_same, described, noise, stored
from numcodecs import Delta, Fletcher32, Zlib
from samples import assert_holds, decoded, fsspec_store, sample, through_fsspec

import zarrweave as zw

pytestmark = pytest.mark.filterwarnings("ignore:The 'fastparquet' engine")
each_format = pytest.mark.parametrize("name", ["refs.json", "refs.parq"])


def engine_for(name):
    return "fastparquet" if name.endswith(".parq") else None


@pytest.mark.parametrize("name", ["refs.json", "refs.json.gz", "refs.json.zst", "refs.parq"])
def test_round_trip(name):
    root, values = sample()
    root.save(name)
    again = zw.open(name)
    assert_holds(again, values)
    assert all(again[path].manifest == root[path].manifest for path in values)
    xr.testing.assert_identical(decoded(again), decoded(root))


@pytest.mark.parametrize(
    ("name", "engine"),
    [("a.json", None), ("a.json.gz", None), ("a.parq", "fastparquet"), ("a.parq", "pyarrow")],
)
def test_fsspec_reads_it_from_any_folder(name, engine, tmp_path, monkeypatch):
    # Under pandas 3, fsspec with pyarrow cannot read a missing row, whoever wrote it.
    root, values = sample(with_gap=engine != "pyarrow")
    root.save(name)
    monkeypatch.chdir("/")
    assert_holds(through_fsspec(tmp_path / name, engine), values)


@each_format
def test_virtualizarr_reads_it(name):
    parsers = pytest.importorskip("virtualizarr.parsers")
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore

    root, values = sample()
    # Its parsers take no strings of variable length.
    flat = {path: root[path] for path in ("time", "temp", "packed", "height")} | {
        "count": root["below/count"]
    }
    zw.Group(flat).save(name)
    parser = parsers.KerchunkJSONParser() if name.endswith(".json") else parsers.KerchunkParquetParser()
    store = parser(Path(name).absolute().as_uri(), ObjectStoreRegistry({"file://": LocalStore()}))
    theirs = zarr.open_group(store, mode="r")
    assert_holds(theirs, {path: values.get(path, values["below/count"]) for path in flat})


@each_format
def test_gdal_reads_it(name):
    if not shutil.which("gdalmdiminfo"):
        pytest.skip("gdalmdiminfo is not on PATH")
    # In Parquet, GDAL takes the row of a missing chunk for a reference, and fails to read it.
    root, values = sample(with_gap=name.endswith(".json"))
    paths = ["time", "temp", "packed", "height", "below/count"]
    zw.Group(
        {path: root[path] for path in paths[:-1]} | {"below": zw.Group({"count": root[paths[-1]]})}
    ).save(name)
    command = ["gdalmdiminfo", "-detailed", f'ZARR:"{Path(name).absolute()}"']
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    arrays = report["arrays"] | {"below/count": report["groups"]["below"]["arrays"]["count"]}
    for path in paths:
        np.testing.assert_array_equal(arrays[path]["values"], values[path])
    assert arrays["temp"]["nodata_value"] == -9


def test_locations_are_absolute_unless_asked_and_inline_chunks_are_base64():
    root, _ = sample()
    root.save("absolute.json")
    root.save("relative.json", relative=True)
    absolute, relative = (
        json.loads(Path(f"{name}.json").read_text())["refs"] for name in ("absolute", "relative")
    )
    assert absolute["time/0"][0] == str(Path.cwd() / relative["time/0"][0]) != relative["time/0"][0]
    assert absolute["below/count/1"] == "base64:MTI="


@each_format
@pytest.mark.parametrize(
    ("dtype", "keywords"),
    [
        (">i4", {"codecs": [Delta(">i4"), Zlib()]}),
        ("<f8", {"order": "F", "codecs": [Zlib(), Fletcher32()]}),
        ("|b1", {"fill": True, "missing": [(0, 1)]}),
        ("<c8", {"fill": 1 + 2j, "missing": [(0, 1)]}),
        ("|S3", {"fill": b"ab", "missing": [(0, 1)]}),
        ("<U3", {"fill": "é", "missing": [(0, 1)]}),
        ("<M8[s]", {"fill": 7, "missing": [(0, 1)]}),
        ([("a", ">i2"), ("b", "<f8")], {"fill": (3, 0.5), "missing": [(0, 1)]}),
    ],
    ids=str,
)
def test_types_and_codecs_keep_their_meaning(name, dtype, keywords):
    array = stored(noise((3, 4), dtype), (2, 2), **keywords)
    zw.Group({"a": array}).save(name)
    assert_same(zw.open(name)["a"][...], array[...])
    np.testing.assert_array_equal(through_fsspec(name, engine_for(name))["a"][...], array[...])


@each_format
@pytest.mark.parametrize(
    ("fill", "attrs", "missing", "expected"),
    [
        (0, {}, [], [0, 7, -9, 5]),
        (0, {}, [(3,)], [0, 7, -9, 0]),
        (7, {}, [], [0, 7, -9, 5]),
        (math.nan, {}, [(3,)], [0, 7, -9, math.nan]),
        (7, {"_FillValue": -9}, [], [0, 7, math.nan, 5]),
        (0, {"_FillValue": -9}, [(3,)], [0, 7, math.nan, 0]),
        (-9, {"_FillValue": -9}, [(3,)], [0, 7, math.nan, math.nan]),
        (0, {"_FillValue": 0}, [(3,)], [math.nan, 7, -9, math.nan]),
        (7, {"missing_value": 7}, [(3,)], [0, math.nan, -9, math.nan]),
    ],
    ids=str,
)
@pytest.mark.parametrize("dim", ["x", "phony_dim_0"])
def test_fill_and_marker_mask_the_same_everywhere(name, dim, fill, attrs, missing, expected):
    array = described(np.float32([0, 7, -9, 5]), (1,), fill=fill, attrs=attrs, missing=missing, dims=[dim])
    zw.Group({"a": array}).save(name)
    np.testing.assert_array_equal(decoded(name)["a"], expected)
    theirs = xr.open_zarr(
        fsspec_store(name, engine_for(name)), zarr_format=2, consolidated=False, chunks=None
    )
    np.testing.assert_array_equal(theirs["a"], expected)


@each_format
def test_single_precision_packing_unpacks_as_before(name):
    array = described(np.int16([1, 2, 3]), attrs={"scale_factor": np.float32(0.1)}, dims=["x"])
    zw.Group({"a": array}).save(name)
    assert_same(decoded(name)["a"], np.float32([1, 2, 3]) * np.float32(0.1))


def test_a_codec_that_we_lack_is_passed_on_even_by_way_of_an_index():
    filters = [{"id": "json2", "indent": None}]
    zw.open({".zarray": {"shape": [1], "chunks": [1], "dtype": "|O", "filters": filters}, "0": "[]"}).save(
        "a.zw"
    )
    zw.open("a.zw").save("a.json")
    assert json.loads(json.loads(Path("a.json").read_text())["refs"][".zarray"])["filters"] == filters


@each_format
def test_a_joined_coordinate_is_inlined(name):
    time = zw.concat([stored(np.arange(3), (2,), dims=["t"]), stored(np.arange(3, 5), (1,), dims=["t"])])
    zw.Group({"t": time}).save(name)
    assert through_fsspec(name, engine_for(name))["t"][...].tolist() == [0, 1, 2, 3, 4]


def from_zarr(**keywords):
    zarr.create_array("a.zarr", shape=(4, 4, 4), dtype="i2", **keywords)[...] = 1
    return zw.open("a.zarr")


@each_format
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: stored(np.arange(4)).lazy[1:], "view"),
        (lambda: zw.concat([stored(np.arange(3), (2,)), stored(np.arange(3), (3,))]), "unlike parts"),
        (lambda: described(np.arange(4), (2,), fill=7, missing=[(0,)]), "marker"),
        (lambda: described(np.ones(4, bool), (2,), fill=True, missing=[(0,)]), "marker"),
        (lambda: described(np.arange(4), (2,), fill=7, missing=[(0,)], attrs={"_FillValue": 1}), "marker"),
        (lambda: from_zarr(chunks=(1, 1, 1), shards=(2, 2, 2)), "sharded"),
        (lambda: from_zarr(filters=[zarr.codecs.TransposeCodec(order=(1, 0, 2))]), "neither C nor F"),
    ],
)
def test_what_kerchunk_cannot_hold_is_refused(name, make, reason):
    group = zw.Group({"a": make()})
    before = set(Path().iterdir())
    with pytest.raises(zw.FormatError, match=rf"{reason}.*\.zw"):
        group.save(name)
    assert set(Path().iterdir()) == before


def test_a_location_that_looks_like_a_template_is_refused():
    with pytest.raises(zw.FormatError, match=r"template.*\.zw"):
        stored(np.arange(2)).rename(lambda _: "/data/{{a}}").save("a.json")
