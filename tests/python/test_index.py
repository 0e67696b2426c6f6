"""The .zw index: every layout, laziness, damage, and a second reader written from its specification."""

import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
import selections
import xarray as xr
import zarr
from building import assert_same, bytes_read, described, noise, stored
from hypothesis import given
from hypothesis import strategies as st
from numcodecs import Zstd
from samples import assert_holds, decoded, sample

import zarrweave as zw


def reopened(node):
    node.save("a.zw", overwrite=True)
    return zw.open("a.zw")


def bytes_array(manifest):
    return zw.Array.from_manifest(
        manifest, {"shape": manifest.shape, "chunks": [1] * manifest.ndim, "dtype": "|u1"}
    )


def test_round_trip():
    root, values = sample()
    again = reopened(root)
    assert_holds(again, values)
    assert again.keys() == root.keys()
    assert all(again[path].manifest == root[path].manifest for path in values)
    xr.testing.assert_identical(decoded(again), decoded(root))


@given(st.data(), selections.shapes_and_chunks(min_dims=1, min_side=1, max_side=5))
def test_views_of_concatenations_of_views(data, layout):
    shape, chunks = layout
    values = noise(shape, "<i2")
    array = stored(values, chunks)
    for _ in range(data.draw(st.integers(1, 3))):
        step = data.draw(st.sampled_from(["slice", "list", "concat", "stack"]))
        axis = data.draw(st.integers(0, max(values.ndim - 1, 0)))
        if step == "list" and values.ndim and values.size:
            key = (*[slice(None)] * axis, data.draw(selections.positions(values.shape[axis], 4)))
            array, values = array.lazy[key], values[key]
        elif step == "concat" and values.ndim:
            other = noise(values.shape, ">i4", seed=1)
            array, values = zw.concat([array, stored(other)], axis), np.concatenate([values, other], axis)
        elif step == "stack":
            array, values = zw.stack([array, array], axis), np.stack([values, values], axis)
        else:
            key = data.draw(selections.basic(values.shape))
            array, values = array.lazy[key], np.asarray(values[key])
    assert_same(reopened(array)[...], values)


def test_conversions_and_attribute_types_survive():
    first = described(
        np.int16([100, -1]), attrs={"scale_factor": np.float32(0.5), "_FillValue": np.int16(-1)}
    )
    second = described(
        np.int16([100, -1]), attrs={"scale_factor": np.float32(2), "add_offset": np.float32(10)}
    )
    again = reopened(zw.concat([first, second]))
    assert_same(again[...], np.float32([50, np.nan, 210, 8]))
    assert type(again.parts[0].attrs["scale_factor"]) is np.float32
    assert_same(reopened(first.unpacked())[...], np.float32([50, np.nan]))


def test_fill_and_marker_stay_apart():
    array = reopened(described(np.arange(4), (2,), fill=7, missing=[(0,)], attrs={"_FillValue": 3}))
    assert (array[...].tolist(), array.fill_value, array.marker) == ([7, 7, 2, 3], 7, 3)


def test_a_zarr_folder_stays_a_folder():
    theirs = zarr.create_array("a.zarr", shape=(4, 4), chunks=(1, 2), shards=(2, 2), dtype="i4")
    array = reopened(zw.open("a.zarr"))
    theirs[...] = noise((4, 4), "i4")
    assert_same(array[...], theirs[...])


def test_many_parts():
    parts = [stored(np.full(1 + n % 2, n), (1 + n % 2,)) for n in range(150)]
    again = reopened(zw.concat(parts))
    assert again[...].tolist() == [n for n in range(150) for _ in range(1 + n % 2)]


def test_stamps_survive():
    array = stored(np.arange(4)).stamped()
    array.save("a.zw")
    [source] = map(Path, array.sources)
    source.write_bytes(source.read_bytes()[::-1])
    with pytest.raises(zw.StaleSourceError):
        zw.open("a.zw")[0]


def test_a_large_index_is_small_and_is_read_on_demand():
    lengths = np.random.default_rng(0).integers(50_000, 100_000, 2_200_000)
    offsets = np.cumsum(lengths) - lengths
    bytes_array(zw.Manifest.from_arrays("a.bin", offsets, lengths)).save("a.zw")
    assert Path("a.zw").stat().st_size < 4 * len(lengths)
    assert bytes_read(lambda: zw.open("a.zw").manifest[2_150_000]) < 50_000
    _, *columns, _ = zw.open("a.zw").manifest.to_arrays()
    np.testing.assert_array_equal(columns, [offsets, lengths])


def test_an_open_index_outlives_the_save_that_replaces_it():
    manifest = zw.Manifest.from_arrays("a.bin", *np.random.default_rng(0).integers(1, 2**30, (2, 50_000)))
    before = reopened(bytes_array(manifest))
    reopened(stored(np.arange(2)))
    assert before.manifest == manifest
    with pytest.raises(zw.StaleSourceError):
        pickle.loads(pickle.dumps(before))


def small_index():
    joined = zw.concat(
        [stored(np.arange(3), (2,)).lazy[::-1], stored(np.arange(2.0, dtype="f4").astype("i2")).loaded()]
    )
    zw.Group({"a": joined}).save("a.zw")
    assert zw.open("a.zw")["a"][...].tolist() == [2, 1, 0, 0, 1]
    return Path("a.zw").read_bytes()


def assert_refused(content, reason=None):
    Path("damaged.zw").write_bytes(content)
    with pytest.raises(zw.FormatError, match=reason or r"damaged\.zw"):
        zw.open("damaged.zw")["a"][...]


def test_every_truncation_is_an_error():
    whole = small_index()
    for length in range(len(whole)):
        assert_refused(whole[:length])


@pytest.mark.parametrize("mask", [0x01, 0xFF])
def test_every_changed_byte_is_an_error(mask):
    whole = small_index()
    for place, byte in enumerate(whole):
        assert_refused(whole[:place] + bytes([byte ^ mask]) + whole[place + 1 :])


def test_a_newer_version_says_so():
    whole = small_index()
    header = whole[:8] + struct.pack("<I", 2) + whole[12:28]
    assert_refused(header + struct.pack("<I", crc32c(header)) + whole[32:], "version 2, which is newer")


def test_a_transfer_as_text_says_so():
    assert_refused(small_index().replace(b"\r\n", b"\n"), "as text")


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


class Column:
    def __init__(self, data):
        self.data, self.place = data, 0

    def take(self, count):
        self.place += count
        return self.data[self.place - count : self.place]

    def number(self):
        [byte] = self.take(1)
        return byte if byte < 128 else byte - 128 + 128 * self.number()


class SpecifiedIndex:
    """Reads references as docs/index-format.md says, with no help from zarrweave."""

    def __init__(self, content):
        magic, version, *root, crc = struct.unpack("<8sIQIII", content[:32])
        assert (magic, version, crc) == (b"\x89ZWX\r\n\x1a\n", 1, crc32c(content[:28]))
        self.content = content
        self.root = json.loads(self.block(*root))

    def block(self, offset, length, crc):
        stored = self.content[offset : offset + length]
        assert crc32c(stored) == crc
        return Zstd().decode(stored)

    def references(self, levels, root, cell=0):
        if levels:
            for first, *pointer in struct.iter_unpack("<QQII", self.block(*root)):
                yield from self.references(levels - 1, pointer, first)
            return
        page, end = Column(self.block(*root)), 0
        sources, skips, kinds, offsets, lengths, inline = (Column(page.take(page.number())) for _ in range(6))
        locations = [source["location"] for source in json.loads(sources.data)]
        while skips.place < len(skips.data):
            cell, kind = cell + skips.number(), kinds.number()
            if kind == 0:
                yield cell, inline.take(lengths.number())
            elif kind % 2:
                distance, length = offsets.number(), lengths.number()
                start = end + (-(distance + 1) // 2 if distance % 2 else distance // 2)
                yield cell, (locations[kind // 2], start, length)
                end = start + length
            else:
                yield cell, (locations[kind // 2 - 1], 0, None)
            cell += 1


def crafted(*blocks):
    """An index of blocks, each a function of the pointer to the one before. The last is the root."""
    content, pointer = bytes(32), None
    for block in blocks:
        document = block(pointer)
        frame = Zstd().encode(document if isinstance(document, bytes) else json.dumps(document).encode())
        content, pointer = content + frame, [len(content), len(frame), crc32c(frame)]
    header = struct.pack("<8sIQII", b"\x89ZWX\r\n\x1a\n", 1, *pointer)
    Path("a.zw").write_bytes(header + struct.pack("<I", crc32c(header)) + content[32:])
    return zw.open("a.zw")


def test_a_group_that_names_one_block_twice_is_refused():
    root = crafted(lambda _: {"members": {}}, *[lambda below: {"members": {"a": below, "b": below}}] * 60)
    with pytest.raises(zw.FormatError, match="used twice"):
        root.check()


EMPTY_PAGE = b"\2[]" + bytes(5)
BYTE_ARRAY = {"data_type": "uint8", "fill_value": 0, "codecs": [{"name": "bytes"}]}
BYTE_ARRAY |= {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1]}}}


def test_concatenations_that_share_a_list_of_parts_are_refused():
    def joined(depth, parts):
        concat = {"axis": 0, "lengths": [2 ** (depth - 1)] * 2, "depth": depth, "parts": [parts]}
        return {"shape": [2**depth], "data_type": "uint8", "fill_value": 0, "concat": concat}

    root = crafted(
        lambda _: EMPTY_PAGE,
        lambda page: [BYTE_ARRAY | {"shape": [1], "manifest": {"levels": 0, "root": page}}] * 2,
        *[lambda parts, depth=depth: [joined(depth, parts)] * 2 for depth in range(1, 50)],
        lambda parts: joined(50, parts),
    )
    with pytest.raises(zw.FormatError, match="used twice"):
        root.check()


def test_a_directory_that_names_one_page_twice_is_refused():
    root = crafted(
        lambda _: EMPTY_PAGE,
        lambda page: b"".join(struct.pack("<QQII", cell, *page) for cell in range(2)),
        lambda directory: BYTE_ARRAY | {"shape": [2], "manifest": {"levels": 1, "root": directory}},
    )
    with pytest.raises(zw.FormatError, match="used twice"):
        root[...]


def test_an_array_patched_over_and_over_stays_small():
    values = noise((40,), "<i4")
    array = stored(values, (7,))
    for place in range(1, 30):
        values[place] = place
        array = zw.concat([array.lazy[:place], stored(np.int32([place])), array.lazy[place + 1 :]])
    again = reopened(reopened(array).stamped())
    assert_same(again[...], values)
    assert again.check(deep=True).sources == 30
    assert sum(again.grid.sizes()[0]) == 40
    assert Path("a.zw").stat().st_size < 50_000


def test_the_specification_is_enough_to_read_references():
    rng, expected = np.random.default_rng(1), {}
    for cell in np.cumsum(rng.choice([1, 1, 300], 5000)).tolist():
        name, offset = f"in/{rng.integers(3)}.bin", int(rng.integers(2**40))
        expected[cell] = [(name, offset, offset % 999), (name, 0, None), rng.bytes(2)][rng.integers(3)]
    zw.Group({"a": bytes_array(zw.Manifest(expected))}).save("a.zw")
    index = SpecifiedIndex(Path("a.zw").read_bytes())
    manifest = json.loads(index.block(*index.root["members"]["a"]))["manifest"]
    assert manifest["levels"] == 1
    assert dict(index.references(**manifest)) == expected
