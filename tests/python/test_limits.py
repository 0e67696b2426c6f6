"""Each limit in docs/limits.md, in a process that may use 2 GB of memory."""

import json
import zlib
from pathlib import Path

import numcodecs
import pytest
from web_server import run_python

pytest_plugins = ["web_server"]

MIB = 1 << 20
CAP = "resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))\n"
ATTEMPT = """
def attempt():
    started = os.times().user
    try:
        exec(sys.argv[1], globals())
    except zw.Error as error:
        return type(error).__name__, os.times().user - started, error
print(*attempt(), sep="\\n")
"""


def assert_refused(message, code='zw.open("refs.json")[...]', error="LimitError", seconds=1):
    """The time is processor time outside the kernel, which the machine's state hardly changes."""
    kind, taken, text = run_python(CAP + ATTEMPT, code).split("\n")
    assert (kind, message in text) == (error, True), text
    assert float(taken) < seconds


def write(document):
    Path("refs.json").write_text(json.dumps(document))


def v2(shape=(1,), chunks=None, dtype="|u1", **more):
    return {"zarr_format": 2, "shape": shape, "chunks": chunks or shape, "dtype": dtype, **more}


def v3(codecs, data_type="uint8", fill_value=0):
    grid = {"name": "regular", "configuration": {"chunk_shape": [1]}}
    return {"zarr_format": 3, "node_type": "array", "shape": [1], "chunk_grid": grid} | {
        "chunk_key_encoding": {"name": "default"},
        "data_type": data_type,
        "fill_value": fill_value,
        "codecs": codecs,
    }


def shards(depth):
    if depth == 0:
        return [{"name": "bytes"}]
    index = [{"name": "bytes", "configuration": {"endian": "little"}}]
    settings = {"chunk_shape": [1], "codecs": shards(depth - 1), "index_codecs": index}
    return [{"name": "sharding_indexed", "configuration": settings}]


def gen(count, url="data", **templates):
    entry = {"key": "{{i}}", "url": url, "dimensions": {"i": {"stop": count}}}
    return {"version": 1, "templates": templates, "gen": [entry], "refs": {".zarray": v2([count], [1])}}


def doubling(levels, text):
    return {"t0": text} | {f"t{n + 1}": f"{{{{t{n}}}}}" * 2 for n in range(levels)}


def zeros(size, byte=b"\0", before=b"", after=b""):
    """A zstd stream that inflates to about `size` bytes."""
    compress = numcodecs.Zstd().encode
    return compress(before or byte) + compress(byte * MIB) * (size // MIB) + compress(after or byte)


PAST_A_LIMIT = {
    "dimensions": ({".zarray": v2([1] * 33)}, "33 dimensions"),
    "elements": ({".zarray": v2([2**40, 2**40], [1, 1])}, "2^63"),
    "element size": ({".zarray": v2(dtype="|S2000000000")}, "element"),
    "decoded chunk": ({".zarray": v2([1], [2**32 + 1], compressor={"id": "zlib"}), "0": "x"}, "4 GiB"),
    "chunk beyond memory": (
        {".zarray": v2([1], [2**32], compressor={"id": "zlib"}), "0": "x"},
        "cannot allocate",
    ),
    "result beyond memory": ({".zarray": v2([2**33], [2**20])}, "allocate"),
    "fill values beyond memory": (
        {f"{n}/.zarray": v2([n], [1], f"|S{64 * MIB}") for n in range(100)},
        "cannot allocate",
    ),
    "codecs": ({".zarray": v2(filters=[{"id": "zlib"}] * 33)}, "codecs"),
    "shards": ({"zarr.json": v3(shards(9))}, "nest"),
    "groups": ({"g/" * 70 + ".zarray": v2()}, "nest"),
    "key": ({"x" * 70_000: "x"}, "key is longer"),
    "location": ({"0": ["x" * 70_000]}, "location is longer"),
    "gen": (gen(10**9), "1000000000 references"),
    "gen beyond memory": (gen(50_000_000), "cannot allocate"),
    "gen locations beyond memory": (gen(12_000_000, "{{i}}"), "cannot allocate"),
    "gen text": (gen(10**6, "x" * 2000 + "{{i}}"), "bytes of locations"),
    "gen work": (gen(10**7, "{{" + "+".join(["0"] * 200) + "}}"), "steps"),
    "template length": (gen(1, "x" * 20_000), "longer than"),
    "template output": (gen(1, "{{t1}}", **doubling(1, "x" * 9000)), "gives more than"),
    "template work": (gen(1, "{{t40}}", **doubling(40, "")), "steps"),
    "template cycle": (gen(1, "{{a}}", a="{{b}}", b="{{a}}"), "uses itself"),
    "template nesting": (gen(1, "{{" + "(" * 5000 + "}}"), "deeply nested"),
    "template numbers": (gen(1, "{{9 ** (9 ** 9)}}"), "64-bit"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(name):
    document, message = PAST_A_LIMIT[name]
    write(document)
    assert_refused(message)


def test_metadata_cannot_ask_for_a_periodic_grid():
    periodic = {"kind": "inline", "chunk_shapes": [{"repeat": [1, 2]}]}
    grid = {"shape": [4 * 10**18], "chunk_grid": {"name": "rectilinear", "configuration": periodic}}
    write({"zarr.json": v3(shards(1)) | grid})
    assert_refused("lengths or lists", error="FormatError")


@pytest.mark.parametrize("question", ["manifest.to_arrays()", "plan().chunk_coords"])
def test_an_answer_beyond_memory(question):
    write({".zarray": v2([2**40], [1])})
    assert_refused("cannot allocate", f'zw.open("refs.json").{question}')


def test_a_mask_needs_no_list_of_its_points():
    write({".zarray": v2([10_000, 20_000], [500, 500], fill_value=7)})
    code = 'import numpy as np\nread = zw.open("refs.json")[np.ones((10_000, 20_000), bool)]\n'
    assert run_python(CAP + code + "print(len(read), read.min(), read.max())") == "200000000 7 7"
    write({".zarray": v2([10_000, 20_000], fill_value=7)})
    assert_refused("cannot allocate", code, seconds=5)


def test_json_nesting():
    Path("refs.json").write_text('{".zattrs": {"a": ' + "[" * 10**6)
    assert_refused("nests more than 128")


def test_a_reference_file_that_inflates_without_end():
    Path("refs.json").write_bytes(zeros(8000 * MIB, b" "))
    assert_refused("inflates past")


@pytest.mark.parametrize("item", [b"0,", b'{"a":0},'])
def test_metadata_beyond_memory(item):
    Path("refs.json").write_bytes(zeros(100 * MIB, item, b'{".zattrs": {"a": [', b"0]}}"))
    assert_refused("cannot allocate", seconds=10)


def test_locations_that_templates_inflate():
    refs = {str(n): [f"{{{{long}}}}{n}"] for n in range(20_000)}
    write({"version": 1, "templates": {"long": "x" * 16_000}, "refs": refs})
    assert_refused("bytes of locations")


def test_a_chunk_does_not_inflate_past_its_size():
    Path("data").write_bytes(zeros(3000 * MIB))
    write({".zarray": v2([MIB], compressor={"id": "zstd"}), "0": ["data"]})
    assert_refused("gives more than the 1048576 bytes", error="ChunkError")


def test_a_chunk_of_strings_does_not_inflate_without_end():
    Path("data").write_bytes(zeros(3000 * MIB))
    write({"zarr.json": v3([{"name": "vlen-utf8"}, {"name": "zstd"}], "string", ""), "c/0": ["data"]})
    assert_refused("inflates past")


def test_a_metadata_document_too_large():
    with open("zarr.json", "wb") as file:
        file.truncate(2**30 + 1)
    assert_refused("at most 1073741824", 'zw.open(".")')


def test_nested_concatenations():
    write({".zarray": v2([2])})
    code = """
array = part = zw.open("refs.json")
for _ in range(100):
    array = zw.concat([array.lazy[::-1], part])
"""
    assert_refused("nest more than 64", code)


def test_a_concatenation_that_contains_itself(web):
    joined = {"name": "concatenation", "configuration": {"axis": 0, "arrays": ["self"]}}
    group = json.dumps({"zarr_format": 3, "node_type": "group", "extensions": joined}).encode()
    web.script = lambda exchange: exchange.answer(200, group)
    assert_refused("nest more than 64", f'zw.open("{web.url}/a.zarr")[...]')


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("offset", "length", "error"),
    [(-1, 1, "FormatError"), (0, 2**62, "FormatError"), (0, 2**50, "SourceError")],
)
def test_impossible_ranges_allocate_nothing(offset, length, error, remote, web):
    Path("data").write_bytes(zlib.compress(b"x"))
    write({".zarray": v2(compressor={"id": "zlib"}), "0": ["data", offset, length]})
    location = f"{web.url}/refs.json" if remote else "refs.json"
    assert_refused(str(length), f"zw.open({location!r})[...]", error)


@pytest.mark.parametrize("claimed", [3 * 10**9, 2**62])
def test_a_server_that_claims_a_huge_file(claimed, web):
    def claim(exchange):
        exchange.answer(200, b" " * MIB, Content_Length=claimed)
        exchange.cut_at = MIB

    web.script = claim
    assert_refused(str(claimed), f'zw.open("{web.url}/refs.json")')


@pytest.mark.parametrize(
    "template",
    ["{{i.__class__}}", "{{range(9)}}", "{{i|string}}", "{% for %}", "{{'x' * 9}}", "{{-i}}", "{# #}"],
)
def test_templates_only_substitute_and_count(template):
    write(gen(2, template))
    assert_refused("template", error="FormatError")


def test_pickle_is_never_decoded():
    payload = "cos\nmkdir\n(Vran\ntR."
    write({".zarray": v2(dtype="|O", filters=[{"id": "pickle"}]), "0": payload})
    assert_refused("never decoded", error="FormatError")
    assert not Path("ran").exists()


def assert_partition_refused(partition):
    Path("a").mkdir()
    Path("a/refs.0.parq").write_bytes(partition)
    Path(".zmetadata").write_text(json.dumps({"record_size": 8, "metadata": {"a/.zarray": v2([12], [2])}}))
    assert_refused("refs.0.parq", 'zw.open(".")["a"][...]', "FormatError")


@pytest.mark.parametrize("claim", ["page size", "dictionary length"])
def test_a_parquet_page_that_claims_to_be_huge(claim):
    partition = (Path(__file__).parents[2] / "fuzz/seeds/parquet/pyarrow-zstd").read_bytes()
    # In the first page's header, a one-byte number becomes 2^31 - 1.
    at = 7 if claim == "page size" else partition.index(b"\x4c\x15") + 2
    assert_partition_refused(partition[:at] + b"\xfe\xff\xff\xff\x0f" + partition[at + 1 :])


def test_a_parquet_schema_that_nests_without_end():
    group, leaf = b"\x35\x00\x18\x01a\x15\x02\x00", b"\x15\x04\x25\x00\x18\x01a\x00"
    footer = b"\x15\x02\x19\xfc\x81\x80\x08" + group * 2**17 + leaf + b"\x16\x00\x19\x0c\x00"
    assert_partition_refused(b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def test_a_parquet_partition_with_too_many_rows():
    Path("a").mkdir()
    Path("a/refs.0.parq").touch()
    metadata = {"a/.zarray": v2([2**40], [1])}
    Path(".zmetadata").write_text(json.dumps({"record_size": 2**40, "metadata": metadata}))
    assert_refused("rows in a partition", 'zw.open(".")["a"][0]')


def test_parquet_rows_share_a_repeated_inline_chunk():
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    Path("a").mkdir()
    raw = arrow.DictionaryArray.from_arrays([0] * 4000, [b"\7" * MIB])
    parquet.write_table(arrow.table({"raw": raw}), "a/refs.0.parq", dictionary_pagesize_limit=2 * MIB)
    metadata = {"a/.zarray": v2([4000 * MIB], [MIB])}
    Path(".zmetadata").write_text(json.dumps({"record_size": 4000, "metadata": metadata}))
    assert run_python(CAP + 'print(zw.open(".")["a"][-1])') == "7"


def test_groups_made_in_memory_nest_no_deeper_than_those_in_files():
    assert_refused("nest more than 64", 'g = zw.Group({})\nfor _ in range(70): g = zw.Group({"g": g})')


def test_a_pattern_is_not_spelled_out_beyond_memory():
    assert_refused("cannot allocate", 'zw.Grid((10**12,), [{"repeat": [1, 2]}]).to_metadata()')
    grid = {"name": "rectangular", "configuration": {"chunk_shape": [{"repeat": [1, 2]}]}}
    write({"zarr.json": v3(["bytes"]) | {"shape": [10**12], "chunk_grid": grid}})
    assert_refused("lengths or lists", error="FormatError")
