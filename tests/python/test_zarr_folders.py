import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from building import assert_same, bytes_read, noise
from hypothesis import given
from hypothesis import strategies as st
from selections import any_selection, pick
from zarr.codecs import BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec, ZstdCodec

import zarrweave as zw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def sharding(shape, *codecs, **options):
    return ShardingCodec(chunk_shape=shape, codecs=codecs or [BytesCodec()], **options)


LAYOUTS = [
    {"zarr_format": 2, "order": "F"},
    {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}, "compressors": None},
    {"chunk_key_encoding": {"name": "default", "separator": "."}},
    {"chunk_key_encoding": {"name": "v2"}, "filters": TransposeCodec(order=(1, 2, 0))},
    {"serializer": BytesCodec(endian="big"), "compressors": [GzipCodec(), Crc32cCodec()]},
    {"serializer": sharding((2, 2, 4)), "compressors": None},
    {
        "serializer": sharding((2, 4, 2), BytesCodec(), ZstdCodec(), index_location="start"),
        "compressors": None,
    },
    {"serializer": sharding((2, 2, 2), index_codecs=[BytesCodec(endian="big")]), "compressors": ZstdCodec()},
    {"serializer": sharding((2, 4, 4), sharding((1, 2, 2), BytesCodec(), GzipCodec())), "compressors": None},
    {"serializer": sharding((1, 2, 4)), "filters": TransposeCodec(order=(2, 0, 1)), "compressors": None},
    {
        "serializer": sharding((4, 2, 1), TransposeCodec(order=(1, 0, 2)), BytesCodec(endian="big")),
        "compressors": None,
    },
]


@pytest.fixture(scope="module", params=range(len(LAYOUTS)))
def written(request, tmp_path_factory):
    folder, values = tmp_path_factory.mktemp("zarr") / "a.zarr", noise((7, 9, 10), "i4")
    values[:4, :4] = values[4:6, 4:, :8] = -1
    zarr.create_array(folder, data=values, chunks=(4, 4, 4), fill_value=-1, **LAYOUTS[request.param])
    return folder, values


@given(data=st.data())
def test_any_selection_matches_what_zarr_wrote(written, data):
    folder, values = written
    key, indexing = data.draw(any_selection(values.shape))
    assert_same(zw.open(folder).read(key, indexing=indexing), pick(values, key, indexing))


def test_a_folder_reads_the_same_in_every_other_way(written):
    folder, values = written
    array = zw.open(folder)
    assert_same(zarr.open_array(zw.Store(array), mode="r")[1:, ::2], values[1:, ::2])
    assert_same(array.read_batch([np.s_[1:], np.s_[:, 3]])[1], values[:, 3])
    assert not array.check(deep=True).problems
    array.save("a.zw")
    assert_same(zw.open("a.zw", allow=[folder])[...], values)

    metadata = zarr.open_array(folder).metadata
    manifest = zw.Manifest.from_arrays(*array.manifest.to_arrays(), allow=[folder])
    behind_references = zw.Array.from_manifest(manifest, metadata)
    for axis in range(4):
        stacked = zw.stack([behind_references] * 2, axis)
        assert len(stacked.manifest) == 2 * len(manifest)
        assert_same(stacked[...], np.stack([values] * 2, axis))
        assert_same(zarr.open_array(zw.Store(stacked), mode="r")[...], np.stack([values] * 2, axis))


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("consolidated", [False, True])
def test_groups(zarr_format, consolidated):
    group = zarr.create_group("g.zarr", zarr_format=zarr_format, attributes={"title": "t"})
    group.create_group("sub", attributes={"n": 1}).create_array("a", data=np.arange(5), chunks=(2,))
    group.create_array("text", shape=(3,), dtype=str)[:2] = ["é", "bb"]
    group.create_array("scalar", shape=(), dtype="f4")[...] = 2.5
    if consolidated:
        zarr.consolidate_metadata("g.zarr")
    root = zw.open("g.zarr")
    assert (sorted(root), root.attrs, root["sub"].attrs) == (
        ["scalar", "sub", "text"],
        {"title": "t"},
        {"n": 1},
    )
    assert (root["sub/a"][1:].tolist(), root["text"][:].tolist(), root["scalar"][()]) == (
        [1, 2, 3, 4],
        ["é", "bb", ""],
        2.5,
    )
    for name in ("absent", "..", "sub/a/c", "sub/../text"):
        with pytest.raises(KeyError):
            root[name]


def test_folders_without_metadata_are_groups_if_nodes_lie_below():
    zarr.create_group("g.zarr")
    zarr.create_array("g.zarr/implied/a", data=np.arange(3))
    Path("g.zarr/notes").mkdir()
    assert [path for path, _ in zw.open("g.zarr").walk()] == ["implied", "implied/a"]


@pytest.mark.skipif(not hasattr(zarr.Array, "read_chunk_sizes"), reason="this zarr has no rectilinear grids")
def test_rectilinear_grids():
    values = noise((18, 8), "f4")
    with zarr.config.set({"array.rectilinear_chunks": True}):
        zarr.create_array("a.zarr", shape=values.shape, dtype="f4", chunks=[[5, 9, 4], [4, 4]])[...] = values
        assert zw.Grid(zarr.open_array("a.zarr")).sizes(stored=True) == ((5, 9, 4), (4, 4))
        with zw.enable():
            assert_same(zarr.open_array("a.zarr").oindex[[17, 3, 6], 2:], values[[17, 3, 6], 2:])
    assert_same(zw.open("a.zarr")[::-1], values[::-1])
    assert_same(zarr.open_array(zw.Store("a.zarr"), mode="r")[...], values)


@pytest.mark.parametrize("endian", ["little", "big"])
def test_v3_filters(endian):
    from zarr.codecs.numcodecs import AsType, BitRound, FixedScaleOffset

    values = noise((50,), "f8")
    filters = [BitRound(keepbits=20), FixedScaleOffset(offset=1, scale=4, dtype="<f8", astype="<i4")]
    filters.append(AsType(encode_dtype="<i2", decode_dtype="<i4"))
    zarr.create_array("a.zarr", data=values, filters=filters, serializer=BytesCodec(endian=endian))
    assert_same(zw.open("a.zarr")[...], values)


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="counts bytes through /proc")
def test_only_the_index_and_the_window_of_a_shard_are_read():
    values = noise((400, 400), "f8")
    zarr.create_array("a.zarr", data=values, chunks=(200, 200), shards=(400, 400), compressors=None)
    array = zw.open("a.zarr")
    assert_same(array[250, 10:20], values[250, 10:20])
    assert bytes_read(lambda: array[250, 10:20]) == 4 * 16 + 4 + 80


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[40:], lambda data: b""])
def test_a_damaged_shard_is_an_error(damage):
    zarr.create_array("a.zarr", data=np.arange(1, 9), chunks=(2,), shards=(8,), compressors=None)
    Path("a.zarr/c/0").write_bytes(damage(Path("a.zarr/c/0").read_bytes()))
    with pytest.raises(zw.ChunkError, match="c/0"):
        zw.open("a.zarr")[...]


def test_chunks_that_are_elsewhere_are_not_fill():
    zarr.create_array("a.zarr", data=np.arange(1, 5), chunks=(2,))
    array = zw.open("a.zarr")
    os.remove("a.zarr/c/0")
    assert array[...].tolist() == [0, 0, 3, 4]
    assert array.existing_chunks().tolist() == [[1]]
    os.symlink("not-fetched", "a.zarr/c/0")
    with pytest.raises(zw.SourceError):
        array[0]
    shutil.rmtree("a.zarr")
    with pytest.raises(zw.SourceError, match="gone"):
        array[...]


def test_an_extension_that_must_be_understood_is_refused():
    zarr.create_array("a.zarr", data=np.arange(4))
    document = json.loads(Path("a.zarr/zarr.json").read_text())
    Path("a.zarr/zarr.json").write_text(json.dumps(document | {"storage_transformers": [{"name": "x"}]}))
    with pytest.raises(zw.FormatError, match="storage_transformers"):
        zw.open("a.zarr")


def test_what_is_not_there():
    with pytest.raises(FileNotFoundError, match=r"absent\.zarr"):
        zw.open("absent.zarr")
    with pytest.raises(zw.FormatError, match="without Zarr metadata"):
        zw.open(".")


def test_links_in_a_circle_are_not_groups():
    zarr.create_group("a.zarr").create_array("v", data=np.arange(3))
    Path("a.zarr/circle").mkdir()
    for name in "ab":
        Path("a.zarr/circle", name).symlink_to(".")
    assert zw.open("a.zarr").keys() == ["v"]


@pytest.mark.parametrize("endian", ["little", "big"])
@pytest.mark.parametrize(
    ("dtype", "name", "settings"),
    [
        (">f4", "FixedScaleOffset", {"offset": 0, "scale": 10, "astype": "i2"}),
        (">f8", "AsType", {"encode_dtype": "<f4"}),
        (">i4", "Delta", {"dtype": ">i4", "astype": "<i2"}),
    ],
)
def test_v3_filters_pass_values_whatever_byte_order_they_name(dtype, name, settings, endian):
    from zarr.codecs import numcodecs

    filters, serializer = [getattr(numcodecs, name)(**settings)], BytesCodec(endian=endian)
    zarr.create_array("a.zarr", data=np.array([3, 6], dtype), filters=filters, serializer=serializer)
    assert zw.open("a.zarr")[...].tolist() == [3, 6]


def test_a_null_fill_of_times_is_not_a_time():
    metadata = {"shape": [2], "chunks": [2], "dtype": "<M8[s]"}
    assert np.isnat(zw.open({".zarray": metadata | {"fill_value": None}})[...]).all()
    with pytest.raises(zw.FormatError, match="missing chunks"):
        zw.Array.from_manifest(
            zw.Manifest({}, (1,)), zarr.create_array({}, shape=(2,), dtype="M8[s]", fill_value=0)
        ).save("a.json")


def test_a_percent_sign_leads_to_no_other_folder():
    zarr.create_array(Path("a%20b.zarr"), shape=(4,), chunks=(2,), dtype="u1")[:2] = 1
    zarr.create_array(Path("a b.zarr"), data=np.full(4, 9, "u1"), chunks=(2,))
    assert zw.open("a%20b.zarr")[:].tolist() == [1, 1, 0, 0]
    assert zw.open(f"file://{Path.cwd()}/a%20%62.zarr")[:].tolist() == [9] * 4

    metadata = {".zgroup": {}, "..%2fsecret/.zarray": {"shape": [1], "chunks": [1], "dtype": "|u1"}}
    for path, content in [("secret/0", "x"), ("public/.zmetadata", json.dumps({"metadata": metadata}))]:
        Path(path).parent.mkdir()
        Path(path).write_text(content)
    with pytest.raises(zw.SourceError):
        zw.open("public")["..%2fsecret"][:]


def test_a_dangling_link_to_a_folder_of_chunks_is_not_saved_as_fill():
    zarr.create_array("a.zarr", data=np.ones((2, 2)), chunks=(1, 2))
    shutil.rmtree("a.zarr/c/1")
    os.symlink("unmounted", "a.zarr/c/1")
    with pytest.raises(zw.SourceError, match="c/1"):
        zw.open("a.zarr").save("refs.json")
    assert zw.open("a.zarr").check(deep=True).problems


def test_a_link_to_a_group_above_is_refused():
    zarr.create_group("a.zarr").create_group("inner")
    for name in "ab":
        os.symlink("..", f"a.zarr/inner/{name}")
    with pytest.raises(zw.FormatError, match="link to a folder that holds it"):
        zw.open("a.zarr").check()


def test_a_member_is_found_once_it_exists():
    written, root = zarr.create_group("a.zarr"), zw.open("a.zarr")
    assert "late" not in root
    written.create_array("late", data=np.arange(3))
    assert root["late"][:].tolist() == [0, 1, 2]
