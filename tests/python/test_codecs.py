import gzip
import json
from pathlib import Path

import imagecodecs
import numcodecs
import numpy as np
import pytest
import zarr
from building import assert_same, noise, references, stored
from hypothesis import given
from hypothesis import strategies as st
from numcodecs.compat import ensure_bytes

import zarrweave as zw

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in the Zarr")


class Named:
    """A codec from an id and an encoder."""

    def __init__(self, id, encode, **settings):
        self.get_config = lambda: {"id": id, **settings}
        self.encode = encode

    def __repr__(self):
        return str(self.get_config())


def image(name, **settings):
    encode = getattr(imagecodecs, f"{name}_encode")
    return Named(f"imagecodecs_{name}", lambda data: encode(ensure_bytes(data), **settings), **settings)


COMPRESSORS = [
    *(getattr(numcodecs, name)() for name in ("Zlib", "GZip", "Zstd", "LZ4", "BZ2", "LZMA")),
    numcodecs.Zstd(checksum=True),
    numcodecs.LZMA(format=2),
    *(
        numcodecs.Blosc(name, shuffle=n % 3)
        for n, name in enumerate(["lz4", "lz4hc", "blosclz", "zstd", "zlib"])
    ),
    *map(
        image, ["zlib", "deflate", "gzip", "zstd", "blosc", "lz4", "lz4h5", "bz2", "lzma", "lzw", "packbits"]
    ),
    image("lz4", header=True),
    image("lzf", header=True),
    image("lzf", header=False),
    image("deflate", raw=True),
    Named("gzip", lambda data: gzip.compress(ensure_bytes(data)[:9]) + gzip.compress(ensure_bytes(data)[9:])),
]
CHECKSUMS = [numcodecs.Fletcher32(), numcodecs.CRC32(), numcodecs.Adler32(), numcodecs.CRC32C()]
FILTERS = [
    ("<i4", numcodecs.Delta("<i4")),
    (">i4", numcodecs.Delta(">i4")),
    ("<i8", numcodecs.Delta("<i8", astype="i1")),
    *((dtype, numcodecs.Delta(dtype, astype)) for dtype, astype in ["ff", "fd", "df", "fi", "fh"]),
    ("<f4", numcodecs.FixedScaleOffset(1000.1, 7, "<f4", astype="<i2")),
    (">f8", numcodecs.FixedScaleOffset(-3, 0.3, ">f8", astype="u1")),
    ("<f8", numcodecs.FixedScaleOffset(0.1, 3, "<f8", astype="<f4")),
    ("<f4", numcodecs.BitRound(3)),
    ("<f8", numcodecs.Quantize(1, "<f8", astype="<f4")),
    ("<f8", numcodecs.AsType(">i2", "<f8")),
    ("?", numcodecs.PackBits()),
    *((f"S{size}", numcodecs.Shuffle(size)) for size in (1, 2, 3, 4, 8, 16)),
]


@pytest.mark.parametrize("codec", COMPRESSORS + CHECKSUMS, ids=repr)
def test_lossless_codecs_give_the_values_back(codec):
    values = noise((70, 301), "<i4")
    for chunks in [(70, 301), (33, 100)]:
        array = stored(values, chunks, [codec])
        assert_same(array[...], values)
        assert_same(zarr.open_array(zw.Store(array), mode="r")[...], values)


@pytest.mark.parametrize(("dtype", "codec"), FILTERS, ids=repr)
def test_filters_match_numcodecs_to_the_bit(dtype, codec):
    values = noise((2501,), dtype)
    values = values / np.float32(7) if values.dtype == "f4" else values
    expected = np.frombuffer(ensure_bytes(codec.decode(codec.encode(values.copy()))), dtype)
    array = stored(values, None, [codec, numcodecs.Zlib()])
    assert_same(array[...], expected)
    assert_same(zarr.open_array(zw.Store(array), mode="r")[...], expected)


def test_a_checksum_under_the_shuffle_leaves_a_tail_as_in_hdf5():
    def shuffle(data):
        data = np.frombuffer(ensure_bytes(data), "u1")
        return data[:-4].reshape(-1, 8).T.tobytes() + data[-4:].tobytes()

    values = noise((50,), "f8")
    array = stored(values, None, [numcodecs.Fletcher32(), Named("shuffle", shuffle, elementsize=8)])
    assert_same(array[...], values)
    assert_same(zarr.open_array(zw.Store(array), mode="r")[...], values)


@pytest.mark.parametrize(
    "values", [np.full(999, 255, "u1"), np.zeros(7, "u1"), np.full(100_000, 65535, "u2")]
)
def test_fletcher32_at_the_ends_of_its_range(values):
    assert_same(stored(values, None, [numcodecs.Fletcher32()])[...], values)


@pytest.mark.parametrize(
    "codec", [*CHECKSUMS, *COMPRESSORS[:2], numcodecs.Zstd(checksum=True), numcodecs.BZ2()], ids=repr
)
def test_a_flipped_bit_is_noticed(codec):
    refs = references(np.random.default_rng(0).random(1000), codecs=[codec])
    path, offset, length = refs["0"]
    data = bytearray(Path(path).read_bytes())
    data[offset + length // 2] ^= 4
    Path(path).write_bytes(data)
    with pytest.raises(zw.ChunkError, match=r"chunk \[0\]"):
        zw.open(refs)[0]


@pytest.mark.parametrize("codec", COMPRESSORS, ids=repr)
@pytest.mark.parametrize("length", [999, 1001])
def test_a_chunk_that_inflates_to_another_size_is_an_error(codec, length):
    refs = references(noise((1000,), "i4"), codecs=[codec])
    refs[".zarray"] |= {"shape": [length], "chunks": [length]}
    for key in (0, ...):
        with pytest.raises(zw.ChunkError):
            zw.open(refs)[key]


class Reverse(numcodecs.abc.Codec):
    codec_id = "test-reverse"

    def encode(self, buf):
        return ensure_bytes(buf)[::-1]

    def decode(self, buf, out=None):
        return ensure_bytes(buf)[::-1]


def test_an_unknown_codec_fails_by_name_and_is_left_to_zarr():
    numcodecs.register_codec(Reverse)
    values = noise((4, 6), ">i4")
    codecs = [numcodecs.Delta(">i4"), Reverse(), numcodecs.Zlib()]
    root = zw.open(references(values, (2, 6), codecs, name="odd") | references(values, name="plain"))
    assert list(root) == ["odd", "plain"]
    with pytest.raises(zw.ChunkError, match="test-reverse"):
        root["odd"][0]
    assert_same(zarr.open_group(zw.Store(root), mode="r")["odd"][...], values)
    with zw.enable():
        assert_same(zarr.open_group(zw.Store(root), mode="r")["odd"][...], values)


@pytest.mark.filterwarnings("ignore:The Pickle codec")
def test_pickle_is_never_decoded():
    array = stored(np.array([{"a": 1}], object), None, [numcodecs.Pickle()])
    with pytest.raises(zw.FormatError, match="pickle"):
        array[0]
    with pytest.raises(zw.FormatError, match="pickle"):
        zarr.open_array(zw.Store(array), mode="r")[0]


def one_chunk(values, stored_bytes, codec):
    metadata = {"shape": values.shape, "chunks": values.shape, "dtype": values.dtype.str, "filters": [codec]}
    return zw.open({".zarray": metadata, "0": bytes(stored_bytes)})[...]


@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", "<i2"])
def test_tiffs_delta_works_on_the_bits_of_floats(dtype):
    values = np.array([1, 2, 3, -7], dtype)
    codec = {"id": "imagecodecs_delta", "dtype": dtype, "shape": [4], "axis": -1}
    assert one_chunk(values, imagecodecs.delta_encode(values).data, codec).tolist() == values.tolist()


def test_delta_keeps_a_negative_zero():
    values, codec = np.float32([-0.0, 1]), numcodecs.Delta("<f4")
    assert one_chunk(values, codec.encode(values).data, codec.get_config()).tobytes() == values.tobytes()


@pytest.mark.parametrize("codec", [numcodecs.AsType("m8[h]", "m8[s]"), numcodecs.Delta("m8[s]", "m8[h]")])
def test_filters_that_compute_with_times_are_refused(codec):
    values = np.array([10800, 3600], "m8[s]")
    with pytest.raises(zw.ChunkError, match=codec.codec_id):
        one_chunk(values, codec.encode(values).tobytes(), codec.get_config())


def test_shuffle_has_each_formats_own_default_size():
    values = np.arange(1, 5, dtype="<i8")
    v2 = {"shape": [4], "chunks": [4], "dtype": "<i8", "filters": [{"id": "shuffle"}]}
    array = zw.open({".zarray": v2, "0": bytes(numcodecs.Shuffle(4).encode(values))})
    assert array[...].tolist() == zarr.open_array(zw.Store(array), mode="r")[...].tolist() == [1, 2, 3, 4]
    v3 = json.loads(json.dumps(zarr.create_array({}, data=values, compressors=None).metadata.to_dict()))
    v3["codecs"].append({"name": "numcodecs.shuffle", "configuration": {}})
    assert zw.open({"zarr.json": v3, "c/0": bytes(numcodecs.Shuffle(8).encode(values))})[...].tolist() == [
        1,
        2,
        3,
        4,
    ]


@given(
    st.integers(1, 60_000), st.sampled_from([1, 2, 5, 256]), st.sampled_from([1, 3, 40]), st.integers(0, 9)
)
def test_lzw_of_any_length_and_entropy(length, symbols, run, seed):
    values = np.random.default_rng(seed).integers(0, symbols, length, "u1").repeat(run)[:length]
    assert_same(stored(values, codecs=[image("lzw")])[...], values)


def lzw_codes(*codes):
    """Packs the codes that follow a clear code, and never clears again."""
    bits = "".join(f"{code:0{min((257 + n).bit_length(), 12)}b}" for n, code in enumerate([256, *codes]))
    return Named("imagecodecs_lzw", lambda data: np.packbits(list(map(int, bits))))


def test_lzw_goes_on_with_a_full_table_and_needs_no_end_code():
    singles = [n % 251 for n in range(5000)]
    values = np.array([*singles, *singles[3837:3839], *singles[:2]], "u1")
    assert_same(stored(values, codecs=[lzw_codes(*singles, 4095, 258)])[...], values)


@pytest.mark.parametrize(
    ("codes", "message"),
    [((7, 259), "not in the table"), ((7, 258, 259), "more than"), ((7, 257, 7), "holds 1 ")],
)
def test_damaged_lzw_is_refused(codes, message):
    with pytest.raises(zw.ChunkError, match=message):
        stored(np.zeros(3, "u1"), codecs=[lzw_codes(*codes)])[...]
