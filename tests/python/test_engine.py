import json
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from building import assert_same, described, noise, references, stored
from dask.base import tokenize

import zarrweave as zw

VALUES = noise((5, 6, 7), "i2")


@pytest.fixture
def root():
    packing = {"scale_factor": 0.5, "coordinates": "label"}
    refs = references(
        VALUES,
        (2, 4, 7),
        [numcodecs.Zlib()],
        fill=int(VALUES[0, 0, 0]),
        attrs=packing,
        dims=["t", "y", "x"],
        name="v",
    )
    refs |= references(np.arange(5), attrs={"units": "days since 2000-01-01"}, dims=["t"], name="t")
    refs |= references(
        np.array(list("abcdef"), object), codecs=[numcodecs.VLenUTF8()], dims=["y"], name="label"
    )
    refs |= references(np.float32(3), dims=[], name="sub/deep/s")
    Path("refs.json").write_text(json.dumps(refs | {".zattrs": {"title": "T"}}))
    return zw.open("refs.json")


@pytest.fixture
def expected():
    values = np.where(VALUES[0, 0, 0] == VALUES, np.nan, VALUES * 0.5)
    coords = {
        "t": np.arange("2000-01-01", "2000-01-06", dtype="M8[D]").astype("M8[ns]"),
        "label": ("y", list("abcdef")),
    }
    return xr.Dataset({"v": (("t", "y", "x"), values)}, coords, {"title": "T"})


def test_a_dataset_from_a_group_or_a_location(root, expected):
    root.save("all.zw")
    for data in (
        xr.open_dataset(root),
        xr.open_dataset("refs.json", engine="zarrweave"),
        xr.open_dataset("all.zw"),
    ):
        xr.testing.assert_identical(data, expected)


def test_decoding_options(root):
    raw = xr.open_dataset(root, engine="zarrweave", decode_cf=False, drop_variables="label")
    assert_same(raw["v"], VALUES)
    assert (raw["v"].attrs["_FillValue"], raw["t"].dtype, "label" in raw) == (VALUES[0, 0, 0], int, False)
    assert (
        xr.open_dataset(root, engine="zarrweave", decode_times=xr.coders.CFDatetimeCoder(use_cftime=True))[
            "t"
        ].dtype
        == object
    )


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("f8", {"scale_factor": np.float32(0.1), "_FillValue": np.nan}),
        ("f4", {"add_offset": np.float32(0.1), "_FillValue": np.float32("nan")}),
        ("f4", {"missing_value": 7.0, "_FillValue": np.float32("nan")}),
        ("i2", {"scale_factor": np.float32(0.1), "_FillValue": np.int16(7)}),
        ("c8", {"_FillValue": np.float32(7)}),
    ],
    ids=str,
)
def test_values_and_types_are_those_of_xarrays_own_decoding(dtype, attrs):
    values = np.array([7, 0, -99.9]).astype(dtype)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("v", data=values).attrs.update(attrs)
    expected = xr.decode_cf(xr.Dataset({"v": ("x", values, attrs)}))["v"].values
    np.testing.assert_array_equal(xr.open_dataset(zw.scan("a.h5"))["v"].values, expected, strict=True)


def test_opening_is_lazy_and_indexing_is_native(root, expected, monkeypatch):
    data, sizes = xr.open_dataset(root, engine="zarrweave"), []
    read = zw.Array.read
    monkeypatch.setattr(
        zw.Array, "read", lambda *a, **k: (values := read(*a, **k), sizes.append(values.size))[0]
    )
    points = {"t": xr.Variable("p", [4, 0, 4]), "x": xr.Variable("p", [1, 6, 2])}
    for selection in ({"t": [4, 0, 0], "y": slice(None, None, -2), "x": [6, 1]}, points):
        sizes.clear()
        assert_same(data["v"].variable.isel(selection).values, expected["v"].isel(selection))
        assert sizes == [expected["v"].isel(selection).size]


def test_trees_and_groups(root):
    tree = xr.open_datatree("refs.json", engine="zarrweave", threads=1)
    assert (tree.groups, tree["sub/deep/s"].item()) == (("/", "/sub", "/sub/deep"), 3)
    assert xr.open_dataset(root, engine="zarrweave", group="sub/deep")["s"].item() == 3


def test_dask_gets_the_true_uneven_chunks():
    joined = zw.concat([stored(np.arange(n), (10,), [numcodecs.Zlib()], dims=["t"]) for n in (31, 28)])
    data = xr.open_dataset(joined, engine="zarrweave", chunks={})["data"]
    assert data.chunks == ((10, 10, 10, 1, 10, 10, 8),)
    assert data.values.tolist() == [*range(31), *range(28)]


def test_a_huge_uncompressed_chunk_becomes_tasks_of_a_sensible_size():
    refs = references(np.zeros((1, 1, 1), "f4"))
    refs[".zarray"] |= {"shape": [3, 10_000, 10_000], "chunks": [3, 10_000, 10_000]}
    data = xr.open_dataset(refs, engine="zarrweave", chunks={})["data"]
    assert 16e6 < np.prod(data.data.chunksize) * 4 < 128e6


def million():
    refs = references(np.arange(4, dtype="i2"))
    refs[".zarray"]["shape"] = [4_000_000]
    location, offset, length = refs.pop("0")
    generator = {"key": "{{i}}", "url": location, "offset": str(offset), "length": str(length)}
    Path("refs.json").write_text(
        json.dumps({"version": 1, "refs": refs, "gen": [generator | {"dimensions": {"i": {"stop": 10**6}}}]})
    )
    return zw.open("refs.json")


def test_what_was_opened_pickles_small_and_notices_a_change():
    array = million()
    for sent in (array, array.lazy[5:], zw.Store(array)):
        assert len(pickle.dumps(sent)) < 2000
    data = pickle.dumps(array)
    assert pickle.loads(data) is pickle.loads(data)
    Path("refs.json").write_text(Path("refs.json").read_text() + " ")
    with pytest.raises(zw.StaleSourceError, match=r"refs\.json"):
        pickle.loads(data)


def test_a_pickle_of_a_zarr_folder_follows_each_arrays_own_metadata():
    array = zarr.create_group("g.zarr").create_array("a", data=np.arange(4), chunks=(2,))
    before, token = pickle.dumps(zw.open("g.zarr")["a"]), tokenize(zw.open("g.zarr")["a"])
    assert pickle.loads(before).shape == (4,)
    array.append(np.array([4, 5]))
    assert pickle.loads(pickle.dumps(zw.open("g.zarr")))["a"][-1] == 5
    assert tokenize(zw.open("g.zarr")["a"]) != token
    with pytest.raises(zw.StaleSourceError):
        pickle.loads(before)


def test_what_was_built_in_memory_pickles_with_its_permissions(tmp_path, tmp_path_factory):
    refs = references(np.arange(3))
    outside = tmp_path_factory.mktemp("outside") / "data"
    outside.write_bytes(Path(refs["0"][0]).read_bytes())
    forbidden = zw.open(refs | {"0": [str(outside), *refs["0"][1:]]})
    Path("joined.pickle").write_bytes(pickle.dumps(zw.concat([zw.open(refs), forbidden])))
    script = (
        f"import pickle; a = pickle.load(open({str(tmp_path / 'joined.pickle')!r}, 'rb')); print(a[:3]); a[3]"
    )
    child = subprocess.run([sys.executable, "-c", script], cwd=outside.parent, capture_output=True, text=True)
    assert (child.stdout, "AccessError" in child.stderr) == ("[0 1 2]\n", True)


def test_tokens_are_deterministic_and_hold_no_credential(root):
    def opened(token):
        return zw.open("refs.json", allow={"http://127.0.0.1:9/": {"token": token}})

    def tokens(group):
        return [
            tokenize(item)
            for item in (
                group,
                group["v"],
                group["t"],
                group["v"].lazy[1:],
                group["v"].lazy[2:],
                zw.Store(group),
            )
        ]

    assert tokens(opened("one")) == tokens(opened("two")) == tokens(pickle.loads(pickle.dumps(opened("one"))))
    assert len(set(tokens(root))) == 6
    names = {
        xr.open_dataset(opened("secret"), engine="zarrweave", chunks={})["v"].data.name for _ in range(2)
    }
    assert len(names) == 1


def test_a_cluster_of_worker_processes_parses_once_per_worker():
    from dask.distributed import Client

    data = xr.open_dataset(million(), engine="zarrweave", chunks=4000)["data"]
    in_memory = xr.open_dataset(zw.concat([stored(np.arange(5), (2,))] * 2), engine="zarrweave", chunks={})[
        "data"
    ]
    with Client(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        assert (data.data.npartitions, int(data.sum()), int(in_memory.sum())) == (1000, 6 * 10**6, 20)
        parses = client.run(lambda: zw.opening._open_once.cache_info().misses)
    assert max(parses.values()) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("marker", [-9 + 0.1j, complex(np.nan, 0)])
def test_a_complex_marker_is_masked_through_every_way_out(zarr_format, marker):
    values = np.array([0, 1j, np.nan], "c8")
    variable = xr.Variable("x", values, encoding={"_FillValue": np.complex64(marker)})
    xr.Dataset({"c": variable}).to_zarr("c.zarr", zarr_format=zarr_format)
    root = zw.open("c.zarr")
    for name in ("c.json", "c.zw"):
        root.save(name)
    for source in (root, "c.json", "c.zw"):
        np.testing.assert_array_equal(xr.open_dataset(source, engine="zarrweave").c, values)
    np.testing.assert_array_equal(xr.open_zarr(zw.Store(root), consolidated=False).c, values)


def test_a_text_marker_is_not_cut_to_fit():
    array = described(np.array([b"a", b"b"]), fill=b"", attrs={"_FillValue": "absent"}, dims=["x"])
    dataset = xr.open_dataset(zw.Group({"v": array}), engine="zarrweave", concat_characters=False)
    assert dataset.v.values.tolist() == [b"a", b"b"]
