"""Kerchunk JSON as real writers produce it."""

import gzip
import json
import math
import struct
from pathlib import Path

import numpy as np
import pytest
from numcodecs import Zstd
from samples import decoded, inline

import zarrweave as zw


def zarray(shape=(6,), chunks=(2,), dtype="|u1", **more):
    plain = {"zarr_format": 2, "fill_value": None, "order": "C", "filters": None, "compressor": None}
    return plain | {"shape": shape, "chunks": chunks, "dtype": dtype} | more


def opened(document):
    Path("refs.json").write_text(json.dumps(document))
    return zw.open("refs.json")


@pytest.fixture(autouse=True)
def data(in_own_folder):
    Path("data.bin").write_bytes(bytes(range(100)))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("version", [0, 1])
def test_every_value_form_in_any_key_order(version, as_text):
    Path("whole.bin").write_bytes(b"\7\10")
    metadata = zarray((14,), fill_value=9)
    refs = {
        "g/a/6": [Path("data.bin").absolute().as_uri(), 1, 2],
        "g/a/0": ["data.bin", 40, 2],
        "g/a/1": ["whole.bin"],
        "g/a/2": inline(b"\xff\0"),
        "g/a/3": "\0A",
        "g/a/4": "é",
        "g/a/.zarray": json.dumps(metadata) if as_text else metadata,
    }
    root = opened({"refs": refs, "version": 1} if version else refs)
    assert root["g"]["a"][...].tolist() == [40, 41, 7, 8, 255, 0, 0, 65, 0xC3, 0xA9, 9, 9, 1, 2]


@pytest.mark.parametrize(
    "wrap",
    [
        gzip.compress,
        Zstd().encode,
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: gzip.compress(b"\xef\xbb\xbf" + text),
        lambda text: text.replace(b"/", b"\\/"),
    ],
    ids=["gzip", "zstd", "bom", "gzip-bom", "escaped-slashes"],
)
def test_wrappings_are_recognised_by_content(wrap):
    Path("refs").write_bytes(
        wrap(json.dumps({"a/.zarray": zarray((2,)), "a/0": ["./data.bin", 3, 2]}).encode())
    )
    assert zw.open("refs")["a"][...].tolist() == [3, 4]


def test_a_dict_may_hold_bytes_paths_and_numpy_numbers():
    refs = {".zarray": json.dumps(zarray((4,))).encode(), "0": b"ab", "1": (Path("data.bin"), np.int64(5), 2)}
    assert zw.open(refs)[...].tolist() == [97, 98, 5, 6]


def test_metadata_may_be_a_reference():
    Path("meta").write_text(json.dumps(zarray((2,))))
    assert opened({"a/.zarray": ["meta"], "a/0": "ab"})["a"][...].tolist() == [97, 98]


def test_relative_locations_start_from_the_file(monkeypatch):
    opened({".zarray": zarray((2,)), "0": ["data.bin", 3, 2]})
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert zw.open("../refs.json")[...].tolist() == [3, 4]


@pytest.mark.parametrize("written", ["a b.bin", "a%20b.bin"])
def test_local_paths_may_be_literal_or_percent_encoded(written):
    Path("a b.bin").write_bytes(b"\1\2")
    assert opened({".zarray": zarray((2,)), "0": [f"{Path.cwd()}/{written}", 0, 2]})[...].tolist() == [1, 2]


def test_templates_and_gen():
    generator = {
        "key": "a/{{i}}.{{ j }}",
        "url": "{{file(stem='data')}}",
        "offset": "{{(i + 1) * 10 + j * 2}}",
        "length": "2",
        "dimensions": {"i": {"start": 0, "stop": 2}, "j": [0, 1]},
    }
    refs = {"a/.zarray": zarray((3, 4), (1, 2)), "a/0.0": "xx", "a/2.1": ["{{ here }}/data.bin", 90, 2]}
    templates = {"here": str(Path.cwd()), "file": "{{stem}}.bin"}
    root = opened({"refs": refs, "gen": [generator], "templates": templates, "version": 1})
    assert root["a"][...].tolist() == [[10, 11, 12, 13], [20, 21, 22, 23], [0, 0, 90, 91]]


def test_gen_of_whole_files():
    for number in (0, 2):
        Path(f"part{number}").write_bytes(bytes([number, 7]))
    generator = {"key": "{{i}}", "url": "part{{i}}", "dimensions": {"i": {"stop": 3, "step": 2}}}
    array = opened({"version": 1, "refs": {".zarray": zarray()}, "gen": [generator]})
    assert array[...].tolist() == [0, 7, 0, 0, 2, 7]


@pytest.mark.parametrize("url", ["{{d.upper()}}", "{{d.real}}", "{{range(9)}}", "{{unknown}}", "{% for %}"])
def test_templates_beyond_plain_expressions_are_refused(url):
    with pytest.raises(zw.FormatError):
        opened({"version": 1, "templates": {"d": "x"}, "refs": {".zarray": zarray(), "0": [url, 0, 2]}})


def test_a_gen_of_a_billion_is_refused():
    generator = {"key": "{{i}}", "url": "data.bin", "dimensions": {"i": {"stop": 10**9}}}
    with pytest.raises(zw.LimitError):
        opened({"version": 1, "refs": {".zarray": zarray((10**9,), (1,))}, "gen": [generator]})


def test_bare_nan_is_a_float_and_the_letters_are_text():
    attrs = {"a": math.nan, "b": [-math.inf, math.inf], "c": "NaN, [NaN]"}
    for written in (attrs, json.dumps(attrs)):
        got = dict(opened({".zgroup": {"zarr_format": 2}, ".zattrs": written}).attrs)
        assert math.isnan(got.pop("a"))
        assert got == {"b": [-math.inf, math.inf], "c": "NaN, [NaN]"}


@pytest.mark.parametrize(
    ("dtype", "written", "expected"),
    [
        ("<f4", None, 0),
        ("<f4", "NaN", math.nan),
        ("<f4", math.nan, math.nan),
        ("<f8", "nan", math.nan),
        (">f8", "-Infinity", -math.inf),
        ("<f4", "0x3fc00000", 1.5),
        ("<i2", "-9999", -9999),
        ("<i2", -9.0, -9),
        ("<i8", 2**63 - 1, 2**63 - 1),
        ("<u8", 2**64 - 1, 2**64 - 1),
        ("|b1", True, True),
        ("<c8", [1, "-Infinity"], complex(1, -math.inf)),
        ("|S3", "IA==", b" "),
        ("<U2", "é", "é"),
        ("<M8[s]", "NaT", "NaT"),
        ("<M8[s]", 5, 5),
    ],
)
def test_fill_values_are_parsed_by_type(dtype, written, expected):
    got = opened({".zarray": zarray((1,), (1,), dtype, fill_value=written)})[...]
    assert got.tobytes() == np.array([expected], got.dtype).tobytes()


@pytest.mark.parametrize(("dim", "expected"), [("x", math.nan), ("phony_dim_0", 0)])
def test_a_zero_fill_marks_nothing_in_plain_hdf5(dim, expected):
    refs = {"a/.zarray": zarray((1,), (1,), "<f4", fill_value=0), "a/.zattrs": {"_ARRAY_DIMENSIONS": [dim]}}
    np.testing.assert_array_equal(decoded(opened(refs))["a"], [expected])


@pytest.mark.parametrize("key", ["a/0", "a/"])
@pytest.mark.parametrize(("chunk", "expected"), [(["data.bin", 5, 1], 5), ("A", 65), (None, 9)])
def test_scalars(key, chunk, expected):
    refs = {"a/.zarray": zarray((), (), fill_value=9)} | ({key: chunk} if chunk else {})
    assert opened(refs)["a"][()] == expected


@pytest.mark.parametrize("chunks", [(0,), (1,)])
def test_an_empty_array_has_no_chunks(chunks):
    array = opened({".zarray": zarray((0,), chunks)})
    assert (array[...].shape, array.manifest.shape) == ((0,), (0,))


def test_slash_separator_and_fortran_order():
    metadata = zarray((2, 4), (2, 2), order="F", dimension_separator="/")
    assert opened({"a/.zarray": metadata, "a/0/1": ["data.bin", 1, 4]})["a"][:, 2:].tolist() == [
        [1, 3],
        [2, 4],
    ]


def test_zarr_v3_metadata():
    def array(shape):
        grid = {"name": "regular", "configuration": {"chunk_shape": [1] * len(shape)}}
        codecs = [{"name": "bytes", "configuration": {"endian": "big"}}]
        fixed = {"zarr_format": 3, "node_type": "array", "data_type": "int16", "fill_value": -1}
        return fixed | {"shape": shape, "chunk_grid": grid, "codecs": codecs}

    refs = {"zarr.json": {"zarr_format": 3, "node_type": "group"}, "a/zarr.json": array([1, 2])}
    root = opened(
        refs | {"s/zarr.json": array([]), "a/c/0/1": ["data.bin", 1, 2], "s/c": inline(struct.pack(">h", 7))}
    )
    assert (root["a"][...].tolist(), root["s"][()], root["a"].marker) == ([[-1, 258]], 7, None)


@pytest.mark.parametrize("key", ["a/0", "a/0.0.0", "a/0.2", "a/0/1", "a/-1.0", "a/00.1", "a/c/0/0", "b/0.0"])
def test_a_key_that_does_not_fit_is_never_dropped(key):
    with pytest.raises(zw.FormatError, match=key):
        opened({"a/.zarray": zarray((2, 2), (1, 1)), key: "x"})


def records(*keys):
    return {"a/.zarray": zarray((1, 2), (1, 1))} | {f"a/{key}": "x" for key in keys}


def test_whole_extra_records_after_a_complete_grid_open_and_are_reported():
    root = opened(records("0.0", "0.1", "1.0", "1.1"))
    assert root["a"][...].tolist() == [[120, 120]]
    [problem] = root.check().problems
    assert "[1, 0] is outside the grid" in problem


@pytest.mark.parametrize(
    "keys",
    [("0.0", "0.1", "1.0"), ("0.0", "1.0", "1.1"), ("0.0", "0.1", "2.0", "2.1")],
    ids=["part-of-a-record", "incomplete-grid", "gap"],
)
def test_other_extra_chunks_are_errors(keys):
    with pytest.raises(zw.FormatError, match="outside the grid"):
        opened(records(*keys))


@pytest.mark.parametrize(
    "value",
    [
        ["data.bin", -1, 2],
        ["data.bin", 0.5, 2],
        ["data.bin", 0],
        [None, 0, 2],
        ["data.bin", 2**62, 2**62],
        [],
        5,
        "base64:*",
    ],
)
def test_a_bad_value_is_named(value):
    with pytest.raises(zw.FormatError, match="a/1"):
        opened({"a/.zarray": zarray(), "a/1": value})


@pytest.mark.parametrize("length", [0, 2**62])
def test_a_range_of_the_wrong_length_is_neither_fill_nor_the_whole_file(length):
    with pytest.raises(zw.Error, match=rf"\b{length} bytes"):
        opened({".zarray": zarray((100,), (100,)), "0": ["data.bin", 0, length]})[...]


def test_every_truncation_is_an_error():
    text = json.dumps({"version": 1, "refs": {".zarray": zarray(), "0": ["data.bin", 10, 2], "1": "ab"}})
    for length in range(len(text)):
        Path("refs.json").write_text(text[:length])
        with pytest.raises(zw.FormatError):
            zw.open("refs.json")


def test_a_newer_version_is_refused():
    with pytest.raises(zw.FormatError, match="version 2"):
        opened({"version": 2, "refs": {".zarray": zarray()}})


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_as_powershell_saves_it(encoding):
    metadata = {"shape": [2], "chunks": [2], "dtype": "|u1"}
    text = json.dumps({".zarray": metadata, ".zattrs": {"units": "°C"}, "0": "AB"}, ensure_ascii=False)
    Path("refs.json").write_bytes(f"\ufeff{text}".encode(encoding))
    array = zw.open("refs.json")
    assert (array[...].tolist(), array.attrs) == ([65, 66], {"units": "°C"})
