"""Kerchunk Parquet from both of its writers, and its partitions."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from building import stored
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.reference import LazyReferenceMapper
from samples import through_fsspec

import zarrweave as zw

pytestmark = pytest.mark.filterwarnings("ignore:The 'fastparquet' engine")


def zarray(shape):
    plain = {"zarr_format": 2, "dtype": "|u1", "fill_value": 255, "order": "C", "filters": None}
    return plain | {"compressor": None, "shape": shape, "chunks": [1] * len(shape)}


def write_with_fsspec(engine, shape, chunks, record_size):
    folder = str(Path("refs.parq").absolute())
    refs = LazyReferenceMapper.create(folder, fs=LocalFileSystem(), record_size=record_size, engine=engine)
    refs["g/a/.zarray"] = json.dumps(zarray(shape)).encode()
    for key, chunk in chunks.items():
        refs[f"g/a/{key}"] = chunk
    refs.flush()


def write_by_hand(*partitions, cells=4, record_size=2, **options):
    Path("refs.parq/a").mkdir(parents=True)
    metadata = {"metadata": {"a/.zarray": zarray([cells])}, "record_size": record_size}
    Path("refs.parq/.zmetadata").write_text(json.dumps(metadata))
    for number, columns in enumerate(partitions):
        pq.write_table(pa.table(columns), f"refs.parq/a/refs.{number}.parq", **options)
    return zw.open("refs.parq")["a"]


ROWS = {"path": ["data.bin", "data.bin"], "offset": [1, 2], "size": [1, 1]}


@pytest.fixture(autouse=True)
def data(in_own_folder):
    Path("data.bin").write_bytes(bytes(range(200)))
    Path("whole.bin").write_bytes(b"\xf0")


@pytest.mark.parametrize("engine", ["fastparquet", "pyarrow"])
@pytest.mark.parametrize("record_size", [1, 7, 1000])
@pytest.mark.parametrize("kinds", ["v", "i", "vim", "vwim", "vmmmmmmm"])
def test_both_writers(engine, record_size, kinds):
    rng, expected, chunks = np.random.default_rng(4), np.full((5, 9), 255), {}
    for y, x in np.ndindex(expected.shape):
        value, kind = int(rng.integers(200)), rng.choice(list(kinds))
        if kind != "m":
            chunks[f"{y}.{x}"] = {"v": ["data.bin", value, 1], "w": ["whole.bin"], "i": bytes([value])}[kind]
            expected[y, x] = 0xF0 if kind == "w" else value
    write_with_fsspec(engine, expected.shape, chunks, record_size)
    np.testing.assert_array_equal(zw.open("refs.parq")["g/a"][...], expected)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"raw": [b"\1", None]}, [1, 255]),
        ({"size": [1, 1], "path": [None, "data.bin"], "offset": [0, 5]}, [255, 5]),
        (ROWS | {"raw": [None, b"\x09"]}, [1, 9]),
        (ROWS | {"path": pa.array(ROWS["path"]).dictionary_encode(), "raw": pa.nulls(2)}, [1, 2]),
        (ROWS | {"path": pa.nulls(2), "raw": [b"\3", b"\4"]}, [3, 4]),
        (ROWS | {"offset": pa.array([3, 4], pa.int32())}, [3, 4]),
    ],
)
def test_columns_are_found_by_name(columns, expected):
    assert write_by_hand(columns, cells=2, row_group_size=1)[...].tolist() == expected


def test_an_absent_partition_is_fill_and_is_reported():
    array = write_by_hand(ROWS)
    assert array[...].tolist() == [1, 2, 255, 255]
    [problem] = array.check().problems
    assert "refs.1.parq is absent" in problem


@pytest.mark.parametrize(
    "columns",
    [
        ROWS | {"offset": [1, -2]},
        ROWS | {"size": [1, None]},
        ROWS | {"offset": [1.0, 2.0]},
        ROWS | {"path": [1, 2]},
        {"path": ["data.bin"], "offset": [1], "size": [1]},
        {"other": [1, 2]},
    ],
)
def test_a_bad_partition_fails_only_when_it_is_wanted(columns):
    array = write_by_hand(ROWS, columns)
    assert array[:2].tolist() == [1, 2]
    with pytest.raises(zw.FormatError, match=r"refs\.1\.parq"):
        array[2]


def test_a_partition_that_is_cut_short_is_an_error():
    write_by_hand(ROWS)
    partition = Path("refs.parq/a/refs.0.parq")
    whole = partition.read_bytes()
    for length in range(0, len(whole), 37):
        partition.write_bytes(whole[:length])
        with pytest.raises(zw.FormatError, match=r"refs\.0\.parq"):
            zw.open("refs.parq")["a"][0]


def test_partitions_of_a_later_save_are_not_mixed_in():
    zw.Group({"a": stored(np.arange(4), (1,))}).save("refs.parq")
    array = zw.open("refs.parq")["a"]
    zw.Group({"a": stored(np.arange(10, 50), (1,))}).save("refs.parq", overwrite=True)
    with pytest.raises(zw.StaleSourceError):
        array[0]


@pytest.mark.parametrize("engine", ["fastparquet", "pyarrow"])
def test_we_write_many_partitions(engine):
    offsets = np.arange(250_000).reshape(500, 500) % 199
    manifest = zw.Manifest.from_arrays("data.bin", offsets, 1)
    zw.Group({"a": zw.Array.from_manifest(manifest, zarray([500, 500]))}).save("refs.parq")
    assert zw.open("refs.parq")["a"].manifest == manifest
    theirs = through_fsspec(Path("refs.parq").absolute(), engine)["a"]
    np.testing.assert_array_equal(theirs[199::100, -2:], offsets[199::100, -2:])


@pytest.mark.parametrize("engine", ["fastparquet", "pyarrow"])
@pytest.mark.parametrize(("chunks", "expected"), [({}, [255, 255]), ({1: b"\7"}, [255, 7])])
def test_fsspec_reads_our_partitions_without_a_path(engine, chunks, expected):
    zw.Group({"a": zw.Array.from_manifest(zw.Manifest(chunks, (2,)), zarray([2]))}).save("refs.parq")
    assert zw.open("refs.parq")["a"][...].tolist() == expected
    assert through_fsspec(Path("refs.parq").absolute(), engine)["a"][...].tolist() == expected


def test_a_huge_sparse_array_gets_no_empty_partitions():
    manifest = zw.Manifest({(10**11,): ("data.bin", 5, 1)}, (10**12,))
    zw.Group({"a": zw.Array.from_manifest(manifest, zarray([10**12]))}).save("refs.parq")
    assert len(list(Path("refs.parq/a").iterdir())) <= 2
    assert zw.open("refs.parq")["a"][10**11 - 1 : 10**11 + 2].tolist() == [255, 5, 255]


def test_what_only_parquet_cannot_hold_is_refused():
    empty = zw.Array.from_manifest(zw.Manifest({0: ("data.bin", 0, 0)}), zarray([1]))
    with pytest.raises(zw.FormatError, match=r"whole file.*\.zw"):
        zw.Group({"a": empty}).save("refs.parq")
    with pytest.raises(zw.FormatError, match=r"outside a group.*\.zw"):
        stored(np.arange(2)).save("refs.parq")


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("dictionary", [{"use_dictionary": False}, {}, {"dictionary_pagesize_limit": 64}])
def test_every_layout_of_pages_and_row_groups(version, compression, dictionary):
    rng, cells = np.random.default_rng(1), 9000
    values, kinds = rng.integers(0, 200, cells).tolist(), rng.choice(list("vvim"), cells).repeat(3)[:cells]
    for n in range(30):
        Path(f"{n}.bin").write_bytes(bytes(n) + bytes(range(200)))
    files = rng.integers(0, 30, cells).tolist()
    columns = {
        "path": [f"{n}.bin" if kind == "v" else None for n, kind in zip(files, kinds, strict=True)],
        "offset": pa.array(np.add(files, values), mask=kinds == "m"),
        "size": [1] * cells,
        "raw": [bytes([value]) if kind == "i" else None for value, kind in zip(values, kinds, strict=True)],
    }
    layout = {"row_group_size": 5000, "data_page_size": 500, "write_batch_size": 100} | dictionary
    array = write_by_hand(
        columns, cells=cells, record_size=cells, data_page_version=version, compression=compression, **layout
    )
    np.testing.assert_array_equal(array[...], np.where(kinds == "m", 255, values))
