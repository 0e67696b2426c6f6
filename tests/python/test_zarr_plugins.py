import asyncio
import pickle
import subprocess
import sys
import tempfile

import numcodecs
import numpy as np
import pytest
import zarr
from building import assert_same, noise, stored
from hypothesis import given, settings
from hypothesis import strategies as st
from selections import basic, outer, pick
from zarr.abc.store import OffsetByteRequest, RangeByteRequest
from zarr.storage import LocalStore, MemoryStore
from zarr.testing import strategies as zst

import zarrweave as zw
from zarrweave.zarr_plugins import codec as codec_module

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

STOCK = [f"zarr.core.codec_pipeline.{name}CodecPipeline" for name in ("Batched", "Fused")]
PIPELINES = [path for path in STOCK if hasattr(zarr.core.codec_pipeline, path.rpartition(".")[2])]


class Ranged(MemoryStore):
    """Honours all, only the start, or none of each range, and counts the bytes of chunks that it sends."""

    honours, sent = "all", 0

    def request(self, byte_range):
        if not isinstance(byte_range, RangeByteRequest) or self.honours == "all":
            return byte_range
        return {
            "start": OffsetByteRequest(byte_range.start),
            "none": None,
            "wrongly": RangeByteRequest(0, 3),
        }[self.honours]

    def count(self, key, reply):
        self.sent += len(reply) if reply and "c/" in key else 0
        return reply

    async def get(self, key, prototype=None, byte_range=None):
        return self.count(
            key, await MemoryStore(self._store_dict).get(key, prototype, self.request(byte_range))
        )

    def get_sync(self, key, *, prototype=None, byte_range=None):
        plain = MemoryStore(self._store_dict)
        return self.count(key, plain.get_sync(key, prototype=prototype, byte_range=self.request(byte_range)))


def reopened(array, store):
    return zarr.open_array(store, path=array.path, zarr_format=array.metadata.zarr_format)


@settings(max_examples=150)
@given(st.data(), st.sampled_from(["folder", "all", "start", "none"]))
def test_zarrs_own_strategies_give_the_same_results_with_and_without_enable(data, kind):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # Without this, these small chunks would each be one range.
        patch.setattr(codec_module, "_LOCAL_GAP", 0)
        store = LocalStore(folder) if kind == "folder" else Ranged()
        stock = data.draw(zst.arrays(stores=st.just(store), paths=st.just("g"), array_names=st.just("a")))
        basic_key = data.draw(zst.basic_indices(shape=stock.shape))
        reads = [lambda array: array[basic_key]]
        if stock.size and stock.ndim:
            key = data.draw(zst.orthogonal_indices(shape=stock.shape))[0]
            points = tuple(
                np.array(data.draw(st.lists(st.integers(0, n - 1), min_size=3, max_size=3)))
                for n in stock.shape
            )
            mask = np.random.default_rng(0).random(stock.shape) < 0.3
            reads += [
                lambda array: array.oindex[key],
                lambda array: array.vindex[points],
                lambda array: array.vindex[mask],
            ]
        expected = [read(stock) for read in reads]
        if kind != "folder" and stock.shards is None:
            store.honours = kind
        with zw.enable():
            for read, values in zip(reads, expected, strict=True):
                got = read(reopened(stock, store))
                assert np.asarray(got).dtype == np.asarray(values).dtype
                np.testing.assert_array_equal(got, values)


@pytest.fixture
def no_stock_reads(monkeypatch):
    async def refuse(*arguments):
        raise AssertionError("the read went to zarr's own pipeline")

    monkeypatch.setattr(zarr.core.codec_pipeline.BatchedCodecPipeline, "read", refuse)


@pytest.mark.parametrize("kind", ["v2", "v3", "sharded", "store", "joined"])
def test_the_pipeline_reads_every_kind_of_selection_natively(kind, no_stock_reads):
    values = noise((9, 7, 8), ">i4")
    if kind in ("store", "joined"):
        source = zw.Store(
            stored(values, (4, 3, 8))
            if kind == "store"
            else zw.concat([stored(values[:5], (4, 3, 5)), stored(values[5:])])
        )
    else:
        options = {"v2": {"zarr_format": 2, "order": "F"}, "v3": {}, "sharded": {"shards": (4, 6, 8)}}[kind]
        source = zarr.create_array("a.zarr", data=values, chunks=(2, 3, 4), **options).store
    with zw.enable():
        array = zarr.open_array(source, mode="r")

    def forwards(key):
        return all(item is not None and (getattr(item, "step", 1) or 1) > 0 for item in np.index_exp[key])

    @given(basic(values.shape).filter(forwards), outer(values.shape).filter(forwards))
    def check(key, outer_key):
        np.testing.assert_array_equal(array[key], values[key])
        np.testing.assert_array_equal(array.oindex[outer_key], pick(values, outer_key, "outer"))

    check()
    np.testing.assert_array_equal(array.vindex[values % 3 == 0], values[values % 3 == 0])
    np.testing.assert_array_equal(array.vindex[[[8, 0]], [[1], [6]], [3]], values[[[8, 0]], [[1], [6]], [3]])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array))[2], values[2])


@pytest.mark.parametrize("has_fill", [False, True])
@pytest.mark.parametrize(
    ("dtype", "filters"),
    [
        (">f4", None),
        (">U3", None),
        (">i4", [numcodecs.Delta(">i4"), numcodecs.Shuffle(4)]),
        ([("a", ">i2"), ("b", "<f8")], None),
    ],
)
def test_the_pipeline_keeps_the_byte_order_of_v2(dtype, filters, has_fill, request):
    values, fill = noise((6, 4), dtype), noise((), dtype, seed=3)[()] if has_fill else None
    options = {"chunks": (2, 3), "dtype": values.dtype, "fill_value": fill, "filters": filters}
    stock = zarr.create_array("a.zarr", shape=(8, 4), zarr_format=2, **options)
    stock[:6] = values
    expected = stock[1:]
    request.getfixturevalue("no_stock_reads")
    with zw.enable():
        np.testing.assert_array_equal(zarr.open_array("a.zarr", mode="r")[1:], expected, strict=True)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("honours", ["all", "start", "none"])
def test_the_codec_fetches_only_the_ranges_needed(pipeline, honours):
    values, store = noise((8, 50_000), "i2"), Ranged()
    serializer = zarr.codecs.BytesCodec(endian="big")
    zarr.create_array(store, data=values, chunks=values.shape, compressors=None, serializer=serializer)
    store.honours = honours
    with zarr.config.set({"codecs.bytes": "zarrweave.BytesCodec", "codec_pipeline.path": pipeline}):
        array = zarr.open_array(store)
    mask = np.arange(8) % 7 == 0
    for key, needed in [
        (np.s_[:, 3], 16),
        (np.s_[[1, 6], 5:9], 16),
        (np.s_[mask, 10], 4),
        (np.s_[2::4, :3:2], 12),
    ]:
        store.sent = 0
        assert_same(array.oindex[key], values[key])
        assert store.sent == needed if honours == "all" else store.sent <= values.nbytes
    assert_same(array.vindex[[7, 0], [1, 2]], values[[7, 0], [1, 2]])

    store.honours = "wrongly"
    with pytest.raises(zw.ChunkError, match="got 3 bytes"):
        array[:, 3]


@pytest.mark.parametrize("options", [{}, {"compressors": None}, {"shards": (4, 4)}, {"zarr_format": 2}])
def test_enabling_changes_no_written_byte(tmp_path, options):
    def write(name):
        zarr.create_array(name, shape=(6, 6), chunks=(2, 2), dtype="f4", **options)[:4] = 1
        zarr.open_array(name)[1:3, 1:] = 2
        return {
            path.relative_to(tmp_path / name): path.read_bytes()
            for path in (tmp_path / name).rglob("*")
            if path.is_file()
        }

    with zw.enable():
        ours = write("ours")
    assert ours == write("stock")


def test_the_pipeline_follows_writes_and_resizing():
    with zw.enable():
        array = zarr.create_array("a.zarr", shape=(4,), chunks=(3,), dtype="i1", fill_value=-1)
        assert array[:].tolist() == [-1] * 4
        array.append(np.array([1, 2, 3], "i1"))
        assert array[3:].tolist() == [-1, 1, 2, 3]


@pytest.mark.skipif(
    "read_missing_chunks" not in zarr.config.get("array"), reason="this zarr always reads fill"
)
def test_missing_chunks_are_still_reported_if_asked():
    with zw.enable(), zarr.config.set({"array.read_missing_chunks": False}):
        array = zarr.create_array("a.zarr", shape=(4,), dtype="i1")
    with pytest.raises(zarr.errors.ChunkNotFoundError):
        array[:]


async def test_a_long_read_leaves_the_event_loop_free():
    with zw.enable():
        array = await zarr.api.asynchronous.open_array(
            store=zw.Store(stored(noise((10**6,), "i4"), None, [numcodecs.BZ2()])), mode="r"
        )
    reading, turns = asyncio.ensure_future(array.getitem(slice(5))), 0
    while not reading.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 10


def test_only_enable_changes_zarr_and_names_in_its_configuration_work():
    script = """
import zarr, zarrweave as zw

def kinds():
    array = zarr.open_array("a.zarr")
    return type(array.serializer).__module__, type(array._async_array.codec_pipeline).__module__

zarr.create_array("a.zarr", shape=(2,), dtype="i2")
names = {"codecs.bytes": "zarrweave.BytesCodec", "codec_pipeline.path": "zarrweave.CodecPipeline"}
with zarr.config.set(names):
    assert kinds() == ("zarrweave", "zarrweave")
with zw.enable():
    assert kinds() == ("zarrweave", "zarrweave")
assert "zarrweave" not in kinds()
zw.enable()
assert kinds() == ("zarrweave", "zarrweave")
"""
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", script], check=True)


def test_a_relative_store_follows_the_working_directory(monkeypatch):
    for value, folder in enumerate([".", "other"], 1):
        zarr.create_array(f"{folder}/a.zarr", data=np.full(3, value))
    with zw.enable():
        array = zarr.open_array("a.zarr", mode="r")
    assert array[:].tolist() == [1, 1, 1]
    monkeypatch.chdir("other")
    assert array[:].tolist() == [2, 2, 2]


RECORD = [("count", "u1"), ("mean", "f4")]


@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("u8", [2**63 + 1, 1], [2**63 + 1, 1]),
        ("i8", [2**53 + 1, 2.0], [2**53 + 1, 2]),
        (str, ["a\0", "b"], ["a\0", "b"]),
        ("variable_length_bytes", b"a\0", [b"a\0", b"a\0"]),
        (RECORD, [(1, 0.5), (2, 1e-50)], [(1, 0.5), (2, 0)]),
        (RECORD, np.array((3, 0.5), "i4,f8"), [(3, 0.5), (3, 0.5)]),
        (RECORD, np.array((300, 0.5), "i4,f8"), None),
        (RECORD, (1.5, 0.5), None),
        ("i8", [0.5, 1], None),
        ("i8", [2**63, 1], None),
        ("f4", np.ma.array([1, 2], mask=[False, True]), None),
        ("M8[ns]", np.datetime64("3000-01-01"), None),
    ],
    ids=ascii,
)
def test_zarr_is_handed_exactly_what_was_assigned_or_nothing(dtype, given, expected):
    theirs = zarr.create_array("a.zarr", shape=(2,), dtype=dtype)
    ours = zw.open("a.zarr", mode="r+")
    if expected is None:
        with pytest.raises(ValueError, match="cannot write"):
            ours[:] = given
        assert theirs.nchunks_initialized == 0
    else:
        ours[:] = given
        assert theirs[:].tolist() == expected
        ours[1] = expected[0]
        assert theirs[:].tolist() == [expected[0]] * 2


def test_many_points_are_read_in_several_steps():
    values, rng = noise((300, 700), "f4"), np.random.default_rng(0)
    zarr.create_array("many.zarr", data=values, chunks=(70, 90))
    with zw.enable():
        array = zarr.open_array("many.zarr", mode="r")
    points = tuple(rng.integers(0, n, 150_000) for n in values.shape)
    for key in points, tuple(map(np.sort, points)), values > 3:
        assert_same(array.vindex[key], values[key])
