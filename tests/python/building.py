"""Stores NumPy arrays as chunks in files, with numcodecs and no help from zarrweave."""

import base64
import itertools
import uuid
from pathlib import Path

import numpy as np
from numcodecs.compat import ensure_bytes

import zarrweave as zw


def json_fill(fill, dtype):
    if fill is None:
        return None
    value = np.array(fill, dtype)
    if dtype.kind in "SV":
        return base64.b64encode(value.tobytes()).decode()
    if dtype.kind == "c":
        return [value.real.item(), value.imag.item()]
    return value.astype("i8").item() if dtype.kind in "Mm" else value.item()


def chunk_blocks(values, chunks):
    """Each chunk's coordinates and region, and its values padded with junk."""
    for coords in itertools.product(
        *(range(-(-n // size)) for n, size in zip(values.shape, chunks, strict=True))
    ):
        region = tuple(slice(c * size, (c + 1) * size) for c, size in zip(coords, chunks, strict=True))
        part = values[(*region, ...)]
        block = np.empty(chunks, values.dtype)
        block[...] = part.ravel()[0]
        block[tuple(map(slice, part.shape))] = part
        yield coords, region, block


def references(
    values, chunks=None, codecs=(), order="C", fill=None, missing=(), attrs=None, dims=None, name=""
):
    """Kerchunk references for `values`, whose chunks go into a new file in the working directory."""
    values = np.asarray(values)
    chunks = tuple(max(n, 1) for n in values.shape) if chunks is None else chunks
    prefix, path, data = (
        f"{name}/" if name else "",
        Path(f"{uuid.uuid4().hex}.bin").absolute(),
        bytearray(b"head"),
    )
    refs = {
        f"{prefix}.zarray": {
            "zarr_format": 2,
            "shape": values.shape,
            "chunks": chunks,
            "dtype": values.dtype.descr if values.dtype.names else values.dtype.str,
            "fill_value": json_fill(fill, values.dtype),
            "order": order,
            "filters": [codec.get_config() for codec in codecs] or None,
            "compressor": None,
        },
        f"{prefix}.zattrs": (attrs or {}) | ({} if dims is None else {"_ARRAY_DIMENSIONS": dims}),
    }
    for coords, _, block in chunk_blocks(values, chunks):
        if coords not in missing:
            stored = block.ravel(order)
            for codec in codecs:
                stored = codec.encode(stored)
            stored = stored.tobytes() if isinstance(stored, np.ndarray) else ensure_bytes(stored)
            refs[prefix + (".".join(map(str, coords)) or "0")] = [str(path), len(data), len(stored)]
            data += stored
    path.write_bytes(data + b"tail")
    return refs


def stored(values, chunks=None, *arguments, **keywords):
    """`values` as a zarrweave array; see `references`."""
    return zw.open(references(values, chunks, *arguments, **keywords))


def described(values, chunks=None, *, fill=0, attrs=None, dims=None, file=None, **keywords):
    """As `stored`, in Zarr v3 terms: the fill marks nothing, and NumPy attributes keep their type."""
    array = stored(values, chunks, **keywords)
    metadata = {
        "shape": array.shape,
        "data_type": np.asarray(values).dtype.str,
        "chunk_grid": array.grid.to_metadata(),
        "codecs": array._description["codecs"],
        "fill_value": json_fill(fill, array.dtype),
        "attributes": attrs or {},
        "dimension_names": dims,
        "file": file,
    }
    return zw.Array.from_manifest(array.manifest, metadata)


def noise(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.names:
        values = np.zeros(shape, dtype)
        for n, field in enumerate(dtype.names):
            values[field] = noise(values[field].shape, dtype[field].base, seed + n)
        return values
    numbers = np.asarray(rng.integers(0, 120, shape))
    if dtype.kind in "fc":
        numbers = np.asarray(numbers / 4 + (1j * numbers if dtype.kind == "c" else 0))
    return np.asarray(numbers % 2 if dtype.kind == "b" else numbers).astype(dtype)


def assert_same(got, expected):
    """Equal in shape and value, and in type apart from byte order."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.shape == expected.shape
    assert got.dtype.kind in "SUTOV" or got.dtype == expected.dtype.newbyteorder("=")
    np.testing.assert_array_equal(got, expected)


def bytes_read(action):
    """The bytes that this process took from read calls while `action` ran."""

    def total():
        text = Path("/proc/self/io").read_text()
        return int(text.split()[1]), len(text)

    before, own = total()
    action()
    return total()[0] - before - own
