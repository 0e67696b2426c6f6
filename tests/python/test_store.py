import os
import pickle

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from building import assert_same, bytes_read, described, noise, references, stored
from hypothesis import given
from hypothesis import strategies as st
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.buffer import cpu, default_buffer_prototype
from zarr.testing import store as suite

import zarrweave as zw

PROTOTYPE = default_buffer_prototype()


class Injectable(zw.Store):
    """zarr's suite puts arbitrary keys in a store.

    Each becomes the one chunk of an array, and is read through it.
    """

    def __init__(self, read_only=True):
        super().__init__(zw.Group({}), read_only=read_only)
        self.values = {}

    def inject(self, key, data):
        refs = references(np.frombuffer(data, "u1") if data else np.zeros(1, "u1"))
        if not data:
            refs[".zarray"]["compressor"], refs["0"] = {"id": "zlib"}, ""
        self.values[key] = zw.Store(refs)

    def get_sync(self, key, **request):
        return (
            self.values[key].get_sync("c/0", **request)
            if key in self.values
            else super().get_sync(key, **request)
        )

    async def _size(self, key):
        return await self.values[key]._size("c/0") if key in self.values else -1


class TestZarrsOwnSuite:
    """What a read-only store can pass of `StoreTests`."""

    store_cls, buffer_cls = Injectable, cpu.Buffer

    @pytest.fixture
    def store(self):
        return Injectable()

    @pytest.fixture
    def store_not_open(self):
        return Injectable()

    @pytest.fixture
    def open_kwargs(self):
        return {"read_only": True}

    @pytest.fixture
    def store_kwargs(self):
        return {}

    async def set(self, store, key, value):
        store.inject(key, value.to_bytes())

    async def get(self, store, key):
        return store.get_sync(key)


for name, test in vars(suite.StoreTests).items():
    wanted = name.startswith(
        ("test_get", "test_store_type", "test_store_eq", "test_store_context", "test_read_only")
    )
    writes = any(part in name for part in ("getsize_prefix", "parity", "get_sync", "json", "get_bytes"))
    if wanted and not writes:
        setattr(TestZarrsOwnSuite, name, test)


def fetch(store, key, request=None):
    buffer = store.get_sync(key, byte_range=request)
    return None if buffer is None else buffer.to_bytes()


@pytest.mark.parametrize("inline", [False, True])
def test_requests_are_clamped_to_the_chunk(inline):
    refs = references(np.arange(12, dtype="u1"), (4,))
    if inline:
        refs["1"] = bytes([4, 5, 6, 7])
    store = zw.Store(refs)
    requests = [
        RangeByteRequest(2, 50),
        SuffixByteRequest(50),
        OffsetByteRequest(3),
        OffsetByteRequest(9),
        SuffixByteRequest(0),
    ]
    assert [fetch(store, "c/1", request) for request in requests] == [b"\6\7", b"\4\5\6\7", b"\7", b"", b""]


async def test_listing_sizes_and_existence():
    refs = references(np.arange(6, dtype="i2").reshape(2, 3), (1, 2), missing=[(0, 1)], name="g/a")
    store = zw.Store(refs | references(np.float32(1), name="s"))
    chunks = ["g/a/c/0/0", "g/a/c/1/0", "g/a/c/1/1"]
    keys = ["zarr.json", "g/zarr.json", "g/a/zarr.json", *chunks, "s/zarr.json", "s/c"]
    assert [key async for key in store.list()] == keys
    assert [key async for key in store.list_prefix("g/a/c/1")] == chunks[1:]
    for prefix, names in [
        ("", ["zarr.json", "g", "s"]),
        ("g/a", ["zarr.json", "c"]),
        ("g/a/c/", ["0", "1"]),
        ("x", []),
    ]:
        assert [name async for name in store.list_dir(prefix)] == names
    for key in keys:
        assert await store.exists(key)
        assert await store.getsize(key) == len(await store.get(key, PROTOTYPE))
    for key in ["g/a/c/0/1", "g/a/c/2/0", "g/a/c/00/0", "g/a", ".zgroup", "../zarr.json", "x/zarr.json"]:
        assert not await store.exists(key)
        assert await store.get(key, PROTOTYPE) is None
    assert not await store.is_empty("g")


@pytest.mark.skipif(not hasattr(zw.Store, "get_ranges"), reason="this zarr has no get_ranges")
async def test_get_ranges():
    store = zw.Store(references(np.arange(100, dtype="u1")))
    requests = [RangeByteRequest(1, 3), RangeByteRequest(98, 200), SuffixByteRequest(1)]
    batches = [batch async for batch in store.get_ranges("c/0", requests, prototype=PROTOTYPE)]
    assert {n: list(buffer.to_bytes()) for batch in batches for n, buffer in batch} == {
        0: [1, 2],
        1: [98, 99],
        2: [99],
    }


def test_equality_pickling_and_refusing_writes():
    stored(np.arange(4)).save("a.zw")
    store = zw.Store("a.zw")
    assert (
        store == zw.Store("a.zw") == pickle.loads(pickle.dumps(store)) != zw.Store(references(np.arange(4)))
    )
    array = pickle.loads(pickle.dumps(zarr.open_array(store, mode="r")))
    assert array[1:].tolist() == [1, 2, 3]
    for write in (
        lambda: array.__setitem__(0, 1),
        lambda: store.delete_sync("c/0"),
        lambda: store.with_read_only(False),
    ):
        with pytest.raises(ValueError, match="read-only"):
            write()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype",
    [
        "?",
        ">i2",
        "f2",
        ">c8",
        ">M8[s]",
        "m8[10ms]",
        "S3",
        ">U3",
        [("a", "<i2"), ("b", "S2")],
        [("a", ">f8"), ("b", "i1")],
    ],
)
def test_every_type_reads_through_zarr(dtype, order):
    values, fill = noise((5, 4), dtype), noise((), dtype, seed=3)
    array = stored(values, (2, 3), order=order, fill=fill, missing=[(0, 0)])
    values[:2, :3] = fill
    assert zarr.open_array(zw.Store(array), mode="r")[...].tolist() == values.tolist()


def test_big_endian_delta_reads_through_zarr():
    values = noise((9,), ">i4")
    array = stored(values, (4,), [numcodecs.Delta(">i4")])
    assert zarr.open_array(zw.Store(array), mode="r")[...].tolist() == values.tolist()


def test_joined_strings_read_through_zarr():
    parts = [stored(np.array(["é", "", "abc"], object), (2,), [numcodecs.VLenUTF8()])] * 2
    assert zarr.open_array(zw.Store(zw.concat(parts)), mode="r")[...].tolist() == ["é", "", "abc"] * 2


@given(st.integers(0, 400), st.integers(0, 400), st.sampled_from(["c/0/0/0", "c/1/1/1"]))
def test_any_range_of_a_computed_chunk_is_that_part_of_the_whole(start, end, key):
    store = zw.Store(stored(noise((5, 6, 7), "i4"), (3, 4, 5), [numcodecs.Delta("i4"), numcodecs.Zlib()]))
    assert fetch(store, key, RangeByteRequest(start, end)) == fetch(store, key)[start:end]


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="counts bytes through /proc")
@pytest.mark.parametrize("tiles", [(4, 1), (3, 3)])
def test_zarr_decodes_at_most_about_twice_what_a_native_read_does(tiles):
    tile = stored(np.random.default_rng(0).random((333, 427)), (40, 50), [numcodecs.Zlib()])
    mosaic = zw.block([[tile] * tiles[1]] * tiles[0])
    through_zarr = zarr.open_array(zw.Store(mosaic), mode="r")
    assert_same(through_zarr[...], mosaic[...])
    assert bytes_read(lambda: through_zarr[...]) <= 2.1 * mosaic.plan().nbytes


def test_markers_keep_their_meaning_through_xarray():
    values = np.array([0.0, -9999, 1], "f4")
    root = zw.Group({
        "v2": stored(values, fill=-9999, dims=["x"]),
        "v2_int": stored(values.astype("i2"), fill=-9999, dims=["x"]),
        "v2_zero": stored(values, fill=0, dims=["x"]),
        "plain_hdf5": stored(values, fill=0, dims=["phony_dim_0"]),
        "v3": described(values, fill=-9999, dims=["x"]),
        "v3_marked": described(values, attrs={"_FillValue": "AAAAAICHw8A="}, dims=["x"]),
    })  # fmt: skip
    masked = {"v2": [1], "v2_int": [1], "v2_zero": [0], "plain_hdf5": [], "v3": [], "v3_marked": [1]}
    for data in (xr.open_zarr(zw.Store(root), consolidated=False), xr.open_dataset(root, engine="zarrweave")):
        assert {name: np.flatnonzero(data[name].isnull()).tolist() for name in data} == masked


def test_a_wrong_length_is_an_error_even_when_zarr_asks_for_a_range_that_fits():
    refs = references(np.arange(100, dtype="i4"))
    refs["0"][2] -= 4
    with pytest.raises(zw.ChunkError):
        zarr.open_array(zw.Store(refs), mode="r")[:2]


@pytest.mark.filterwarnings("ignore")
def test_big_endian_records_behind_a_foreign_codec_are_refused():
    values = np.array([(1, 2)], [("a", ">i4"), ("b", ">i4")])
    store = zw.Store(stored(values, codecs=[numcodecs.JenkinsLookup3()]))
    with pytest.raises(zw.FormatError, match="would misread"):
        zarr.open_array(store, mode="r")
