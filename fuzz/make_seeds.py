"""Writes the seeds that fuzzing and tests/parsers.rs start from. Every one of them can be read."""

import gzip
import io
import json
import re
import struct
import tempfile
from pathlib import Path

import imagecodecs
import numcodecs
import numpy as np
import pandas as pd
import zarr

import zarrweave as zw

SEPARATOR = b"\n--\n"
VALUES = (np.arange(48, dtype="<i2") // 3).reshape(6, 8)


def v2(dtype="<i2", shape=(6, 8), chunks=(6, 8), **more):
    return {"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, **more}


def with_chunk(references, chunk):
    return json.dumps(references).encode() + SEPARATOR + bytes(chunk)


def through_numcodecs(*configs, values=VALUES):
    chunk = values
    for config in configs:
        chunk = numcodecs.get_codec(config).encode(chunk)
    return with_chunk({".zarray": v2(values.dtype.str, filters=configs), "0.0": "$"}, chunk)


def through_zarr(values, **settings):
    store = {}
    zarr.create_array(store, data=values, **settings)
    metadata = json.loads(store.pop("zarr.json").to_bytes())
    ((key, chunk),) = store.items()
    return with_chunk({"zarr.json": metadata, key: "$"}, chunk.to_bytes())


def pair(first, second, dtypes=("<i4", ">f8")):
    references = {".zgroup": '{"zarr_format": 2}'}
    for name, attrs, dtype in zip("ab", (first, second), dtypes, strict=True):
        references |= {f"{name}/.zarray": v2(dtype, [3], [2], fill_value=-9), f"{name}/.zattrs": attrs}
        references[f"{name}/0"] = ["data", 0, 2 * np.dtype(dtype).itemsize]
    return references


GENERATED = {
    "version": 1,
    "templates": {"d": "da{{x}}", "u": "data"},
    "refs": {"v/.zarray": v2("|u1", [4, 4], [1, 2], order="F"), "v/.zattrs": {"é\n😀": [float("nan"), 1e-3]}},
    "gen": [
        {
            "key": "v/{{i}}.{{j}}",
            "url": "{{ d(x='ta') }}",
            "offset": "{{(i + 1) * 8 // 2 % 50 - -j ** 1}}",
            "length": "2",
            "dimensions": {"i": {"start": 0, "stop": 4, "step": 1}, "j": [0, 1]},
        }
    ],
}
TIMES = pair(
    {"units": "days since 1850-1-1 00:00:0.5 +01:00", "calendar": "gregorian", "_ARRAY_DIMENSIONS": ["t"]},
    {"units": "hours since 1582-10-15T12:00Z", "_ARRAY_DIMENSIONS": ["t"]},
)
PACKED = pair(
    {"scale_factor": 0.5, "_Unsigned": "true"}, {"add_offset": 3, "missing_value": [1, 2]}, ("<i2", "|i1")
)


def kerchunk():
    for name in ["zlib", "gzip", "zstd", "blosc", "lz4", "bz2", "lzma", "fletcher32"]:
        yield name, through_numcodecs({"id": name})
    yield (
        "filters",
        through_numcodecs(
            {"id": "fixedscaleoffset", "scale": 2, "offset": 1, "dtype": "<i2", "astype": "<i4"},
            {"id": "delta", "dtype": "<i4"},
            {"id": "astype", "encode_dtype": ">i2", "decode_dtype": "<i4"},
            {"id": "shuffle", "elementsize": 2},
        ),
    )
    yield "packbits", through_numcodecs({"id": "packbits"}, {"id": "adler32"}, values=VALUES > 4)
    for name in ["lzw", "packbits", "lzf", "lz4h5"]:
        predictor = "floatpred" if name == "lzf" else "delta"
        filters = [{"id": f"imagecodecs_{predictor}", "shape": [6, 8], "axis": -1, "dtype": "<f2"}]
        compressor = {"id": f"imagecodecs_{name}", "header": False}
        chunk = getattr(imagecodecs, f"{name}_encode")(VALUES.tobytes())
        yield (
            f"tiff-{name}",
            with_chunk({".zarray": v2("<f2", filters=filters, compressor=compressor), "0.0": "$"}, chunk),
        )
    unchecked = [zarr.codecs.BytesCodec()]
    inner = zarr.codecs.ShardingCodec(chunk_shape=(3, 2), index_codecs=unchecked, index_location="start")
    outer = zarr.codecs.ShardingCodec(chunk_shape=(3, 4), index_codecs=unchecked, codecs=[inner])
    yield "shards", through_zarr(VALUES, chunks=(6, 8), serializer=outer, compressors=None)
    yield "shard-zstd", through_zarr(VALUES, chunks=(6, 8), serializer=inner)
    transposed = [zarr.codecs.TransposeCodec(order=(1, 0))]
    yield "transpose", through_zarr(VALUES + 1j, filters=transposed, compressors=None, dimension_names="yx")
    yield "strings", through_zarr(np.array(["a", "", "ünï"], dtype="T"), compressors=None, fill_value="x")
    yield "datetime", through_zarr(np.array([1, 2], dtype="M8[10s]"), compressors=None)
    record = v2([["a", ">i2", [2]], ["b", "|S2"], ["c", "<U1"]], [2], [1], fill_value="AAEAAmFiYQAAAA==")
    yield "record", with_chunk({".zarray": record, "1": "$"}, b"\0\1\0\2abc\0\0\0")
    uneven = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [5, 2],
        "data_type": "float32",
        "fill_value": "0x7fc00001",
        "chunk_grid": {
            "name": "rectilinear",
            "configuration": {"kind": "inline", "chunk_shapes": [[[2, 2], 1], 2]},
        },
        "chunk_key_encoding": {"name": "v2", "configuration": {"separator": "/"}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "big"}}],
    }
    yield "rectilinear", json.dumps({"zarr.json": uneven, "2/0": ["data", 8, 8]}).encode()
    yield "window", json.dumps({".zarray": v2("|u1", [256], [256]), "0": ["data"]}).encode()
    for name, references in [("gen", GENERATED), ("times", TIMES), ("packed", PACKED)]:
        yield name, json.dumps(references).encode()
    yield "compressed", gzip.compress(b'{".zarray":%s}' % json.dumps(v2()).encode(), mtime=0)


def unpacked(index):
    """An index in the form that the `index` target takes."""
    starts = [match.start() for match in re.finditer(rb"\x28\xb5\x2f\xfd", index)]
    spans = list(zip(starts, [*starts[1:], len(index)], strict=True))
    text = SEPARATOR.join(numcodecs.Zstd().decode(index[start:end]) for start, end in spans)
    for number, (start, end) in enumerate(spans, ord("0")):
        text = re.sub(rb"\[%d, ?%d, ?\d+\]" % (start, end - start), b"<J%c" % number, text)
    return text


def index():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data").write_bytes(bytes(range(256)))

        def opened(references):
            (folder / "refs.json").write_text(json.dumps(references))
            return zw.open(folder / "refs.json")

        def saved(node):
            node.save(folder / "index.zw", overwrite=True)
            return (folder / "index.zw").read_bytes()

        grid, times, packed = opened(GENERATED)["v"], opened(TIMES), opened(PACKED)
        inline = saved(opened({".zarray": v2("|u1", [600], [256]), "0": ["data"], "2": "x" * 256}))
        yield "whole", inline
        yield "inline", unpacked(inline)
        yield "group", unpacked(saved(packed))
        yield "view", unpacked(saved(zw.stack([grid.lazy[::-2, 1], grid.lazy[0, 1:3]])))
        yield "times", unpacked(saved(zw.concat([times["a"], times["b"]])))
        yield "packed", unpacked(saved(zw.concat([packed["a"], packed["b"]])))
        page, root = unpacked(saved(grid)).split(SEPARATOR)
        root = re.sub(rb'"levels": ?0', b'"levels":1', root).replace(b"<J0", b"<J1")
        yield "directory", SEPARATOR.join([page, struct.pack("<Q", 0) + b"<B0", root])


def parquet():
    rows = {
        "path": ["data", "data", None, None, "sub/a b", "data", None, None],
        "offset": [0, 2, 0, 0, 4, 6, 0, 0],
        "size": [2, 2, 0, 0, 2, 2, 0, 0],
        "raw": [None, None, b"ab", None, None, None, None, None],
    }
    for engine in ["pyarrow", "fastparquet"]:
        for compression in [None, "zstd"]:
            out = io.BytesIO()
            extra = {"store_schema": False} if engine == "pyarrow" else {}
            pd.DataFrame(rows).to_parquet(out, engine=engine, compression=compression, index=False, **extra)
            yield f"{engine}-{compression or 'plain'}", out.getvalue()


def location():
    paths = [
        "data",
        "./sub/../data",
        "file://$/refs/sub/a%20b",
        "$/allowed/data",
        "/old/data",
        "out/../refs/data",
    ]
    for number, path in enumerate(paths):
        yield f"path-{number}", path.encode()


if __name__ == "__main__":
    for target in (kerchunk, index, parquet, location):
        folder = Path(__file__).parent / "seeds" / target.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for name, seed in target():
            (folder / name).write_bytes(seed)
