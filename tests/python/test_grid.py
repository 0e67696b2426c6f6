import itertools
import pickle

import numcodecs
import numpy as np
import pytest
import zarr
from building import assert_same, noise, stored
from hypothesis import given
from hypothesis import strategies as st
from selections import any_selection, outer, pick, shapes_and_chunks
from zarr.codecs import ShardingCodec, TransposeCodec, ZstdCodec

import zarrweave as zw

MONTHS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]


@st.composite
def grids(draw):
    """A grid, and each element's chunk per axis as worked out here."""
    shape, specs, owners = draw(shapes_and_chunks())[0], [], []
    for length in shape:
        sizes = draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
        kind = draw(st.sampled_from(["regular", "clipped", "periodic", "listed"]))
        pattern = sizes[:1] if kind in ("regular", "clipped") else sizes
        listed = list(itertools.islice(itertools.cycle(pattern), length + 1))
        forms = {
            "regular": sizes[0],
            "clipped": {"clipped": sizes[0]},
            "periodic": {"repeat": sizes},
            "listed": listed,
        }
        specs.append(forms[kind])
        owners.append(np.repeat(np.arange(len(listed)), listed)[:length])
    return zw.Grid(shape, specs), owners


@given(st.data(), grids())
def test_applying_a_plan_reads_and_writes_as_numpy_does(data, case):
    grid, owners = case
    ids = np.arange(np.prod(grid.shape, dtype=int)).reshape(grid.shape)
    key, indexing = data.draw(any_selection(grid.shape))
    expected, plan = pick(ids, key, indexing), grid.plan(key, indexing=indexing)
    touched = {
        tuple(int(axis[i]) for axis, i in zip(owners, np.unravel_index(n, grid.shape), strict=True))
        for n in expected.flat
    }
    assert list(map(tuple, plan.chunk_coords)) == [piece.coords for piece in plan] == sorted(touched)

    out, new = np.full(plan.shape, -1), noise(expected.shape, int)
    written, reference = np.full(grid.shape, -1), np.full(grid.shape, -1)
    reference.flat[expected.ravel()] = new.ravel()
    for coords, inside, outside, is_complete in plan:
        region = (*grid.region(coords), ...)
        out[outside] = ids[region][inside]
        written[region][inside] = new[outside]
        assert is_complete == np.isin(ids[region], expected).all()
    assert_same(out, expected)
    assert_same(written, reference)
    assert grid.is_aligned(key, indexing=indexing) == all(piece.is_complete for piece in plan)
    assert grid.write_needs_read(key, indexing=indexing) != grid.is_aligned(key, indexing=indexing)


@given(grids())
def test_maps_and_sizes_agree_with_counting(case):
    grid, owners = case
    assert grid.chunks == tuple(tuple(np.bincount(axis)) or (0,) for axis in owners)
    indices = np.argwhere(np.ones(grid.shape))
    if grid.ndim:
        expected = np.stack([axis[column] for axis, column in zip(owners, indices.T, strict=True)], axis=1)
        np.testing.assert_array_equal(grid.chunk_of(indices), expected)
    assert list(grid.regions()) == [grid.region(coords) for coords in np.ndindex(grid.grid_shape)]
    assert (
        grid
        == zw.Grid({"shape": grid.shape, "chunk_grid": grid.to_metadata()})
        == pickle.loads(pickle.dumps(grid))
    )


class Recording(zarr.storage.WrapperStore):
    keys = None

    async def get(self, key, prototype, byte_range=None):
        type(self).keys.add(key)
        return await super().get(key, prototype, byte_range)


@given(st.data(), shapes_and_chunks(min_dims=1, min_side=1))
def test_the_chunks_touched_are_those_that_zarr_fetches(data, layout):
    Recording.keys = set()
    array = zarr.create_array(
        Recording(zarr.storage.MemoryStore()), shape=layout[0], chunks=layout[1], dtype="i1"
    )
    key = data.draw(
        outer(array.shape).filter(lambda key: all((getattr(item, "step", 1) or 1) > 0 for item in key))
    )
    Recording.keys.clear()
    array.oindex[key]
    assert {
        "c/" + "/".join(map(str, coords)) for coords in zw.Grid(array).plan(key).chunk_coords
    } == Recording.keys


@given(st.data(), grids())
def test_a_batch_lists_each_chunk_once_with_every_piece(data, case):
    grid, values = case[0], noise(case[0].shape, int)
    keys = data.draw(st.lists(outer(grid.shape), max_size=4))
    outs, batch = [np.full(pick(values, key, "outer").shape, -1) for key in keys], grid.plan_batch(keys)
    for coords, pieces in batch:
        for number, piece in pieces.items():
            outs[number][piece.out_selection] = values[(*grid.region(coords), ...)][piece.chunk_selection]
    assert list(map(tuple, batch.chunk_coords)) == sorted(
        {piece.coords for key in keys for piece in grid.plan(key)}
    )
    for out, key in zip(outs, keys, strict=True):
        assert_same(out, pick(values, key, "outer"))


def test_huge_grids_cost_nothing():
    grid = zw.Grid((10**13, 10**13), (10, 10))
    assert grid.nchunks == 10**24
    assert grid.chunk_of((-1, 25)) == (10**12 - 1, 2)
    assert len(grid.plan((slice(None), 3))) == 10**12
    assert next(iter(grid.plan(np.s_[:: 10**6, 3]))).coords == (0, 0)
    assert grid.is_aligned(np.s_[10:, :20])
    assert zw.Grid(10**12, 1).is_aligned(np.s_[::2])
    assert next(grid.regions()) == np.s_[0:10, 0:10]
    years = zw.Grid(365 * 10**12, [{"repeat": MONTHS}])
    assert pickle.loads(pickle.dumps(years)).region([12 * 10**11 + 1]) == (
        slice(365 * 10**11 + 31, 365 * 10**11 + 59),
    )


def test_stored_and_logical_sizes_are_both_visible():
    listed, regular = zw.Grid(18, [[7, 7, 4]]), zw.Grid(18, 7)
    assert listed.sizes() == regular.sizes() == listed.sizes(stored=True) == ((7, 7, 4),)
    assert regular.sizes(stored=True) == ((7, 7, 7),)
    assert listed == zw.Grid(18, [{"clipped": 7}]) != regular
    assert (listed.is_regular, regular.is_regular) == (False, True)


@pytest.mark.parametrize(
    ("name", "configuration", "stored_sizes"),
    [
        ("regular", {"chunk_shape": [4, 5]}, ((4, 4, 4), (5, 5))),
        ("rectilinear", {"kind": "inline", "chunk_shapes": [4, [[3, 2], 6, 5]]}, ((4, 4, 4), (3, 3, 6))),
        ("zarrs.regular_bounded", {"chunk_shape": [4, 5]}, ((4, 4, 2), (5, 5))),
        ("rectangular", {"chunk_shape": [4, [3, 3, 4]]}, ((4, 4, 4), (3, 3, 4))),
    ],
)
def test_every_kind_of_grid_metadata_is_read(name, configuration, stored_sizes):
    grid = zw.Grid({"shape": [10, 10], "chunk_grid": {"name": name, "configuration": configuration}})
    assert grid.sizes(stored=True) == stored_sizes


def test_the_simplest_metadata_is_written():
    assert zw.Grid((6, 5), ([3, 3], [5])).to_metadata() == {
        "name": "regular",
        "configuration": {"chunk_shape": [3, 5]},
    }
    assert zw.Grid(44, [[10, 8, 8, 8, 10]]).to_metadata()["configuration"]["chunk_shapes"] == [
        [10, [8, 3], 10]
    ]
    assert zw.Grid(10, [{"repeat": [2, 1, 2]}]).to_metadata()["configuration"]["chunk_shapes"] == [
        [2, 1, [2, 2], 1, 2]
    ]


@pytest.mark.parametrize("chunks", [[0], [[3, 3]], [[5, 0, 5]], [-1], [2, 2], [1.5], [{"repeat": []}]])
def test_chunks_that_do_not_fit_are_refused(chunks):
    with pytest.raises(zw.FormatError):
        zw.Grid(10, chunks)


def test_resize_keeps_the_stored_chunks():
    assert zw.Grid(18, 7).resize(30) == zw.Grid(30, 7)
    assert zw.Grid(18, 7).resize(30, [[4, 5]]).sizes() == ((7, 7, 7, 4, 5),)
    assert zw.Grid(18, [[7, 7, 4]]).resize(30).sizes() == ((7, 7, 4, 12),)
    assert zw.Grid(18, [[7, 7, 4]]).resize(30, 5).sizes(stored=True) == ((7, 7, 4, 5, 5, 5),)
    assert zw.Grid(18, [[5, 9, 4]]).resize(6).sizes(stored=True) == ((5, 9),)
    assert zw.Grid(59, [{"repeat": MONTHS}]).resize(120).sizes() == ((31, 28, 31, 30),)
    assert zw.Grid(8, 2, shards=4).resize(14, [[6]]) == zw.Grid(14, 2, shards=[[4, 4, 6]])


@pytest.mark.filterwarnings("ignore:Combining a `sharding_indexed`")
@pytest.mark.parametrize(
    ("options", "read_unit", "write_unit"),
    [
        ({"chunks": (4, 6)}, (4, 6), (4, 6)),
        ({"chunks": (4, 6), "compressors": None}, (1, 1), (4, 6)),
        ({"chunks": (2, 3), "shards": (4, 6)}, (2, 3), (4, 6)),
        ({"chunks": (2, 3), "shards": (4, 6), "compressors": None}, (1, 1), (4, 6)),
        (
            {"chunks": (4, 6), "serializer": ShardingCodec(chunk_shape=(2, 3)), "compressors": ZstdCodec()},
            (4, 6),
            (4, 6),
        ),
        ({"chunks": (4, 6), "zarr_format": 2}, (4, 6), (4, 6)),
        (
            {
                "chunks": (6, 6),
                "filters": TransposeCodec(order=(1, 0)),
                "serializer": ShardingCodec(
                    chunk_shape=(2, 3), codecs=[zarr.codecs.BytesCodec(), ZstdCodec()]
                ),
                "compressors": None,
            },
            (3, 2),
            (6, 6),
        ),
    ],
)
def test_units_follow_the_codec_chain(options, read_unit, write_unit):
    grid = zw.Grid(zarr.create_array({}, shape=(12, 12), dtype="f4", **options))
    assert (grid.read_unit, grid.write_unit) == (read_unit, write_unit)
    assert grid.is_sharded == ("shards" in options or "serializer" in options)


def test_reads_touch_chunks_and_writes_touch_shards():
    grid = zw.Grid((8, 8), (2, 2), shards=(4, 4))
    assert (len(grid.plan(np.s_[:4, :2])), len(grid.plan(np.s_[:4, :2], write=True))) == (2, 1)
    assert not grid.is_aligned(np.s_[:4, :2])
    assert len(list(grid.regions(write=True))) == 4
    with pytest.raises(zw.FormatError, match="divide"):
        zw.Grid(8, 3, shards=4)


def test_an_array_plan_names_chunks_files_and_bytes_without_reading(tmp_path):
    array = stored(noise((6, 6), "i4"), (4, 4), [numcodecs.Zlib()], missing=[(1, 1)])
    for file in tmp_path.iterdir():
        file.unlink()
    plan = array.lazy[3:].plan(np.s_[:2, 3:5])
    assert plan.chunk_coords.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    first, *_, last = plan
    location, offset, length = array.manifest[0, 0]
    assert (first.location, first.ranges, first.stored_shape) == (
        location,
        [(offset, offset + length)],
        (4, 4),
    )
    assert (last.is_missing, last.location, last.chunk_selection) == (True, None, np.s_[0:1:1, 0:1:1])
    assert (plan.files, plan.nbytes) == ([location], array.manifest.nbytes)
    assert array.existing_chunks().tolist() == [[0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("key", [..., np.s_[::-2, 1:], np.s_[None, 2], np.s_[[5, 0, 1, 4], :]])
def test_regions_cover_an_array_once_and_need_one_chunk_each(key):
    view = stored(noise((7, 9), "i4"), (3, 4)).lazy[key]
    covered = np.zeros(view.shape, int)
    for region in view.regions():
        covered[region] += 1
        assert len(view.plan(region)) == 1
    assert (covered == 1).all()
