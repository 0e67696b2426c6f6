"""VirtualiZarr datasets and trees, in and out."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from building import assert_same, described, noise, stored
from numcodecs import Delta, Fletcher32, Quantize, Shuffle, Zlib
from samples import assert_holds, decoded, sample, through_fsspec

import zarrweave as zw

vz = pytest.importorskip("virtualizarr")
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore::FutureWarning")


def registry():
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore

    return ObjectStoreRegistry({"file://": LocalStore()})


def virtual(name, parser=None, **keywords):
    url = f"file://{Path(name).absolute()}"
    return vz.open_virtual_dataset(url, registry(), parser or vz.parsers.HDFParser(), **keywords)


def their_values(variable):
    """What VirtualiZarr itself reads for a virtual variable."""
    store = vz.manifests.ManifestStore(vz.manifests.ManifestGroup({"a": variable.data}), registry=registry())
    return zarr.open_array(store, path="a", mode="r")[...]


def write_netcdf(name, start="2000-01-01", step="D", **keywords):
    temp = noise((4, 3), "f8")
    temp[0, :2] = np.nan, 0
    dataset = xr.Dataset(
        {"temp": (("time", "x"), temp), "plain": (("time", "x"), np.nan_to_num(temp))},
        {
            "time": xr.date_range(start, periods=4, freq=step),
            "x": [0.0, 0.5, 1],
            "lon": ("x", [7, 8, 9]),
            "z": 2.0,
        },
        {"title": "test"},
    )
    packed = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    encoding = {"temp": packed, "plain": {"_FillValue": None}, "time": {"dtype": "i4"}}
    dataset.to_netcdf(name, encoding=encoding, **keywords)
    return dataset


@pytest.mark.parametrize("loadable", [None, [], ["time", "x", "lon", "z", "temp"]])
def test_a_netcdf4_file_comes_in(loadable):
    expected = write_netcdf("a b.nc")
    xr.testing.assert_identical(
        decoded(zw.from_virtualizarr(virtual("a b.nc", loadable_variables=loadable))), expected
    )


def test_a_big_endian_netcdf3_file_comes_in():
    expected = write_netcdf("a.nc", format="NETCDF3_CLASSIC")
    root = zw.from_virtualizarr(virtual("a.nc", vz.parsers.NetCDF3Parser(), loadable_variables=["time"]))
    assert_same(root["plain"][...], expected["plain"])
    np.testing.assert_array_equal(decoded(root)["time"], expected["time"])


def test_big_endian_records_and_text_markers_come_in():
    values = noise(3, [("a", ">i2"), ("b", ">f8")])
    with h5py.File("a.h5", "w") as file:
        file["records"] = values
        file["text"] = np.array([b"abcdef", b"-", b"c"])
        file["text"].attrs["_FillValue"] = np.bytes_(b"-")
    root = zw.from_virtualizarr(virtual("a.h5"))
    assert root["records"][...].tolist() == values.tolist()
    assert root["text"].marker == b"-"


def test_times_that_the_first_files_encoding_cannot_hold_survive():
    parts = [write_netcdf("a.nc"), write_netcdf("b.nc", "2100-01-01", "1s")]
    keywords = {"dim": "time", "data_vars": "minimal", "coords": "minimal", "compat": "override"}
    root = zw.from_virtualizarr(xr.concat([virtual("a.nc"), virtual("b.nc")], **keywords))
    xr.testing.assert_equal(decoded(root), xr.concat(parts, **keywords))


@pytest.mark.parametrize("attribute", ["bounds", "climatology"])
def test_virtual_bounds_keep_their_units_when_their_coordinate_gets_others(attribute):
    bounds = zw.Group({"bounds": stored(np.array([[0, 1], [1, 2]]), dims=["time", "ends"])}).to_virtualizarr()
    times = np.array(["2000-01-01T12", "2000-01-02T12"], "M8[ns]")
    time = xr.Variable(
        "time", times, {attribute: "bounds"}, {"units": "days since 2000-01-01", "dtype": "i4"}
    )
    got = decoded(zw.from_virtualizarr(bounds.assign_coords(time=time)))
    np.testing.assert_array_equal(got["time"], times)
    np.testing.assert_array_equal(got["bounds"][:, 1], np.array(["2000-01-02", "2000-01-03"], "M8[ns]"))
    assert "units" not in bounds["bounds"].attrs


@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        (np.array([0.5, 1e6, np.nan]), {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}),
        (np.array([0.5, np.nan]), {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}),
        (np.array([0.5, 3.0]), {"dtype": "i2", "scale_factor": 0.5}),
        (np.array([3.0, np.nan]), {"dtype": "i2", "missing_value": -1}),
        (np.array([0.1, 0.2]), {"dtype": "f4"}),
        (np.array([-1.0, np.nan]), {"_FillValue": -1.0}),
        (np.array([2**63 - 1, 0], ">i8"), {}),
        (np.array([True, False]), {}),
        (np.array(["a", "née"]), {}),
        (np.array(["a", "née"], object), {}),
        (np.array([b"a", b"bc"]), {}),
        (np.array(["2000-01-01T00:00:00.000000001", "NaT"], "M8[ns]"), {}),
        (np.array([1, 90], "m8[s]"), {}),
        (xr.date_range("2000-02-29", periods=2, calendar="360_day").values, {}),
        (np.zeros(0), {}),
    ],
    ids=str,
)
def test_loaded_coordinates_survive_both_ways(values, encoding):
    root = zw.from_virtualizarr(xr.Dataset(coords={"c": xr.Variable("x", values, encoding=encoding)}))
    np.testing.assert_array_equal(decoded(root, concat_characters=False)["c"], values)
    if len(values):
        np.testing.assert_array_equal(root.to_virtualizarr().coords["c"].values, values)


def test_a_loaded_variable_that_was_not_decoded_keeps_its_meaning():
    attrs = {"_FillValue": -1, "scale_factor": 0.5}
    dataset = xr.Dataset({"a": ("x", np.int16([3, -1]), attrs)})
    root = zw.from_virtualizarr(dataset)
    assert (root["a"][...].tolist(), root["a"].attrs, dataset["a"].attrs) == ([3, -1], attrs, attrs)


def test_a_tree_goes_out_with_every_kind_of_chunk_and_comes_back():
    root, values = sample()
    tree = root.to_virtualizarr()
    np.testing.assert_array_equal(tree["time"], xr.date_range("2000-01-01", periods=5))
    for path in values.keys() - {"time"}:
        np.testing.assert_array_equal(their_values(tree[path].variable), values[path])
    again = zw.from_virtualizarr(tree)
    assert_holds(again, values)
    assert all(again[path].manifest == root[path].manifest for path in values.keys() - {"time"})
    xr.testing.assert_identical(decoded(again), decoded(root))


def test_virtualizarr_can_join_and_write_what_it_is_given():
    expected = write_netcdf("a b.nc")
    dataset = zw.scan("a b.nc").to_virtualizarr()
    assert set(dataset.coords) == set(expected.coords)
    xr.concat([dataset[["plain"]].drop_vars(["lon", "z"])] * 2, "time").vz.to_kerchunk(
        "a.json", format="json"
    )
    np.testing.assert_array_equal(through_fsspec("a.json")["plain"], np.tile(expected["plain"], (2, 1)))


def test_fill_and_marker_stay_apart():
    array = described(np.float32([0, 1, -9]), (1,), fill=7, missing=[(1,)], attrs={"_FillValue": -9})
    dataset = zw.Group({"a": array}).to_virtualizarr()
    assert their_values(dataset["a"]).tolist() == [0, 7, -9]
    np.testing.assert_array_equal(decoded(zw.from_virtualizarr(dataset))["a"], [0, 7, np.nan])


@pytest.mark.parametrize("keywords", [{"order": "F"}, {"codecs": [Delta("<i4"), Zlib()]}], ids=str)
def test_codecs_mean_the_same_there(keywords):
    values = noise((3, 4), "<i4")
    dataset = stored(values, (2, 3), **keywords).to_virtualizarr()
    assert_same(their_values(dataset["data"]), values)
    assert_same(zw.from_virtualizarr(dataset)["data"][...], values)


def test_big_endian_records_go_out():
    values = noise(3, [("a", ">i2"), ("b", "S2"), ("c", ">f8")])
    dataset = stored(values).to_virtualizarr()
    assert their_values(dataset["data"]).tolist() == values.tolist()
    assert zw.from_virtualizarr(dataset)["data"][...].tolist() == values.tolist()


def test_a_joined_coordinate_is_loaded():
    time = zw.concat([stored(np.arange(3), (2,), dims=["t"]), stored(np.arange(3, 5), (1,), dims=["t"])])
    assert zw.Group({"t": time}).to_virtualizarr().indexes["t"].tolist() == [0, 1, 2, 3, 4]


def test_references_are_untrusted(monkeypatch, tmp_path):
    dataset = stored(np.arange(2)).to_virtualizarr()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pytest.raises(zw.AccessError):
        zw.from_virtualizarr(dataset)["data"][0]
    assert zw.from_virtualizarr(dataset, allow=tmp_path)["data"][1] == 1


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: stored(np.arange(4)).lazy[1:], "view"),
        (lambda: stored(noise(4, ">i4"), codecs=[Delta(">i4")]), "filters"),
        (lambda: stored(noise(4, [("a", ">i2"), ("b", "<i2")])), "records"),
        (lambda: stored(np.arange(4)).rename(lambda _: "/data/a#1"), "cut the location"),
        (lambda: stored(np.arange(4)).rename(lambda _: "http://127.0.0.1/a?version=2"), "query"),
        (
            lambda: zw.Group({"a": stored(np.arange(2), dims=["x"]), "b": stored(np.arange(3), dims=["x"])}),
            "dimension",
        ),
    ],
)
def test_what_it_cannot_hold_is_refused(make, reason):
    with pytest.raises(zw.FormatError, match=rf"{reason}.*\.zw"):
        make().to_virtualizarr()


@pytest.mark.parametrize("marker", [-999.0, None])
def test_values_survive_virtualizarrs_own_kerchunk_writer(marker):
    dataset = xr.Dataset({"v": ("x", [0, np.nan, 2])})
    dataset.to_netcdf("a.nc", format="NETCDF3_CLASSIC", encoding={"v": {"_FillValue": marker}})
    zw.scan("a.nc").to_virtualizarr().vz.to_kerchunk("a.json", format="json")
    xr.testing.assert_equal(xr.load_dataset("a.json", engine="zarrweave"), dataset)


def test_an_unwritten_variable_comes_in_as_fill():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("v", (4,), "f4", fillvalue=-9)
    assert zw.from_virtualizarr(virtual("a.h5"))["v"][...].tolist() == [-9] * 4


@pytest.mark.parametrize("after", [None, zarr.codecs.GzipCodec()], ids=["bare", "compressed"])
@pytest.mark.parametrize(("dtype", "attrs"), [("f4", {}), ("i2", {"_FillValue": -9})])
def test_the_missing_chunks_of_a_shard_keep_their_fill(after, dtype, attrs):
    shards = zarr.codecs.ShardingCodec(chunk_shape=(2,))
    settings = {"serializer": shards, "compressors": after, "attributes": attrs}
    zarr.create_array("a.zarr", shape=(4,), chunks=(4,), dtype=dtype, fill_value=7, **settings)[:2] = 1
    assert their_values(zw.open("a.zarr").to_virtualizarr()["data"]).tolist() == [1, 1, 7, 7]


@pytest.mark.parametrize("codecs", [[Fletcher32(), Shuffle(8)], [Quantize(2, "<f8", "<f4")]])
def test_filters_that_zarr_could_not_undo_are_refused(codecs):
    codecs = [codec.get_config() for codec in codecs]
    metadata = {"shape": [4], "chunks": [4], "dtype": "<f8", "filters": codecs, "dimension_names": ["x"]}
    array = zw.Array.from_manifest(zw.Manifest({}, shape=(1,)), metadata)
    with pytest.raises(zw.FormatError, match="its filters"):
        zw.Group({"a": array}).to_virtualizarr()
