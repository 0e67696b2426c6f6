import json
import pickle
import shutil
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from building import assert_same, described, noise, references, stored
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from selections import any_selection, pick

import zarrweave as zw

CHAINS = [(), (numcodecs.Zlib(),), (numcodecs.Shuffle(1), numcodecs.Zstd())]


@st.composite
def woven(draw, shape, depth=3):
    """An array of `shape` made of random unlike parts, nested and viewed, and its values."""
    kind = draw(
        st.sampled_from(["stored", "concat", "concat", "stack", "view"] if depth and shape else ["stored"])
    )
    if kind == "stored":
        values = noise(
            shape, draw(st.sampled_from(["u1", ">i2", "<i2", "<f4", ">f8"])), draw(st.integers(0, 99))
        )
        chunks = tuple(draw(st.integers(1, 4)) for _ in shape)
        return stored(values, chunks, draw(st.sampled_from(CHAINS)), draw(st.sampled_from("CF"))), values
    axis = draw(st.integers(0, len(shape) - 1))
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if kind == "view":
        step, start = draw(st.sampled_from([1, 2, -1])), draw(st.integers(0, 2))
        array, values = draw(woven((*before, start + length * abs(step), *after), depth - 1))
        key = (
            *[slice(None)] * axis,
            slice(start, None, step) if step > 0 else slice(None, start - 1 if start else None, -1),
        )
        return array.lazy[key], values[key]
    if kind == "stack" and 0 < length < 4:
        arrays, values = zip(*(draw(woven((*before, *after), depth - 1)) for _ in range(length)), strict=True)
        return zw.stack(arrays, axis), np.stack(values, axis)
    lengths = np.diff([0, *sorted(draw(st.lists(st.integers(0, length), max_size=3))), length]).tolist()
    arrays, values = zip(*(draw(woven((*before, n, *after), depth - 1)) for n in lengths), strict=True)
    return zw.concat(arrays, axis), np.concatenate(values, axis)


@given(st.data(), st.lists(st.integers(1, 6), min_size=1, max_size=3).map(tuple))
def test_random_joins_read_as_numpy_joins_before_and_after_saving(data, shape):
    array, values = data.draw(woven(shape))
    array.save("woven.zw", overwrite=True)
    for copy in (array, zw.open("woven.zw"), pickle.loads(pickle.dumps(array))):
        key, indexing = data.draw(any_selection(shape))
        assert_same(copy.read(key, indexing=indexing), pick(values, key, indexing))
        assert tuple(map(sum, copy.grid.chunks)) == shape
    assert_same(zarr.open_array(zw.Store(array), mode="r")[...], values)

    expected = pick(values, key, indexing)
    by_parts, by_chunks, plan = (
        np.zeros_like(expected),
        np.zeros_like(expected),
        array.plan(key, indexing=indexing),
    )
    for part, inside, out in array.split(key, indexing=indexing):
        by_parts[out] = array.parts[part][...][inside]
    for n, (coords, inside, out, _) in enumerate(plan):
        by_chunks[out] = plan.part(n).read(plan.part(n).grid.region(coords))[inside]
    np.testing.assert_array_equal(by_parts, expected)
    np.testing.assert_array_equal(by_chunks, expected)

    covered = np.zeros(shape, int)
    for region in array.regions():
        covered[region] += 1
    assert (covered == 1).all()


def test_padding_never_shows():
    joined = zw.concat([stored(np.arange(5), (4,)), stored(np.arange(50, 55), (4,))])
    assert joined[...].tolist() == [0, 1, 2, 3, 4, 50, 51, 52, 53, 54]
    assert joined.grid.chunks == ((4, 1, 4, 1),)
    assert joined.manifest is None


def test_locate_skips_empty_parts():
    joined = zw.concat(
        [stored(np.zeros(n, dtype)) for n, dtype in [(0, "i1"), (3, "i2"), (0, "i1"), (2, "i4")]]
    )
    assert [joined.locate(n) for n in (0, 2, 3, -1)] == [(1, 0), (1, 2), (3, 0), (3, 1)]
    assert [part.shape for part in joined.parts] == [(0,), (3,), (0,), (2,)]
    with pytest.raises(IndexError):
        joined.locate(5)


def test_like_aligned_neighbours_collapse_whatever_their_compression_level():
    values = [noise((4, 3), "f4", seed) for seed in range(3)] + [noise((3, 3), "f4")]
    parts = [stored(part, (2, 2), [numcodecs.Zlib(level)]) for level, part in enumerate(values, 1)]
    joined = zw.concat(parts)
    assert (len(joined.parts), joined.manifest.shape) == (1, (8, 2))
    assert_same(joined[...], np.concatenate(values))
    shuffled = stored(values[0], (2, 2), [numcodecs.Shuffle(4), numcodecs.Zlib()])
    mixed = zw.concat([parts[0], parts[1], shuffled, parts[3], parts[0]])
    assert len(mixed.parts) == 4
    assert_same(mixed[...], np.concatenate([values[n] for n in (0, 1, 0, 3, 0)]))


def test_appending_does_not_nest():
    joined = stored(np.arange(3), (2,))
    for _ in range(100):
        joined = zw.concat([joined, stored(np.arange(3), (2,))])
    assert joined[...].tolist() == [0, 1, 2] * 101


def test_each_gap_holds_its_own_parts_fill():
    parts = [described(np.arange(4), (2,), fill=fill, missing=[(1,)]) for fill in (-1, -2)]
    joined = zw.concat(parts)
    assert (
        joined[...].tolist()
        == zarr.open_array(zw.Store(joined), mode="r")[...].tolist()
        == [0, 1, -1, -1, 0, 1, -2, -2]
    )


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [("f4", "i4", "f8"), (">i2", "<i2", "i2"), ("u1", "i1", "i2"), ("u4", "i1", "i8"), ("?", "f2", "f2"),
     ("f8", "c8", "c16"), ("S2", "S5", "S5"), (">U4", "<U3", "U4"), ("M8[D]", ">M8[s]", "M8[s]")],
)  # fmt: skip
def test_types_are_promoted_without_loss(first, second, common):
    values = [noise((3,), first), noise((4,), second, seed=1)]
    joined = zw.concat(map(stored, values))
    assert joined.dtype == common
    assert_same(joined[...], np.concatenate(values))


@pytest.mark.parametrize(
    ("first", "second"), [("i8", "f4"), ("u8", "i1"), ("S2", "i1"), ("M8[s]", "m8[s]"), ("M8[M]", "M8[D]")]
)
def test_types_with_no_lossless_promotion_are_refused(first, second):
    with pytest.raises(zw.ConcatError, match=r"data type.*part 0 \(.*\.bin\) has .* part 1 \(.*\.bin\) has"):
        zw.concat(
            [stored(noise((2,), first), fill=0 if first == "i8" else None), stored(noise((2,), second))]
        )


def test_other_refusals():
    square = stored(np.zeros((2, 2)), dims=["y", "x"])
    with pytest.raises(zw.ConcatError, match=r"shape.*\[2, 2\].*\[2, 3\]"):
        zw.concat([square, stored(np.zeros((2, 3)))])
    with pytest.raises(zw.ConcatError, match="order of dimensions"):
        zw.concat([square, stored(np.zeros((2, 2)), dims=["x", "y"])])
    with pytest.raises(ValueError, match="nothing"):
        zw.concat([])
    with pytest.raises(IndexError):
        zw.concat([square], axis=2)
    with pytest.raises(TypeError):
        zw.concat([square, np.zeros((2, 2))])


def test_joining_by_name_lines_up_the_dimensions():
    values = noise((2, 3), "i4")
    joined = zw.concat([stored(values, dims=["y", "x"]), stored(values.T, dims=["x", "y"])], dim="x")
    assert_same(joined[...], np.hstack([values, values]))
    assert zw.stack([joined, joined], axis=-1, dim="run").dims == ("y", "x", "run")


def test_a_mosaic_of_unequal_tiles():
    tiles = [[noise((rows, columns), "i2", rows * columns) for columns in (7, 9)] for rows in (6, 10)]
    mosaic = zw.block([[stored(tile, (4, 4)) for tile in row] for row in tiles])
    assert_same(mosaic[...], np.block(tiles))
    assert mosaic.grid.chunks == ((4, 2, 4, 4, 2), (4, 3, 4, 4, 1))


def test_block_adds_leading_axes_as_numpy_does():
    row = np.arange(3)
    assert_same(zw.block([[stored(row)], [stored(row + 1)]])[...], np.block([[row], [row + 1]]))


def test_views_trim_halos():
    values = np.arange(20)
    tiles = [stored(values[:12], (5,)).lazy[:-2], stored(values[8:], (5,)).lazy[2:]]
    assert_same(zw.concat(tiles)[...], values)


def zarr_parts(names, dtypes=("i2", "i4")):
    group = zarr.create_group("all.zarr", attributes={"title": "year"})
    for n, (name, dtype) in enumerate(zip(names, dtypes, strict=True)):
        group.create_array(name, data=np.full((3 + n, 2), n, dtype), chunks=(2, 1 + n))
    return np.concatenate([np.full((3, 2), 0, "i4"), np.full((4, 2), 1, "i4")])


def declare(configuration):
    document = json.loads(Path("all.zarr/zarr.json").read_text())
    document["extensions"] = {"name": "concatenation", "configuration": configuration}
    Path("all.zarr/zarr.json").write_text(json.dumps(document))


def test_a_declared_concatenation_opens_as_one_array_and_stays_a_plain_group():
    values = zarr_parts(["jan", "feb"])
    root = zw.open("all.zarr")
    zw.concat([root["jan"], root["feb"]]).save("all.zarr")
    assert_same(zw.open("all.zarr")[...], values)
    assert zw.open("all.zarr").attrs == {"title": "year"}
    assert_same(np.concatenate([zarr.open_array(f"all.zarr/{name}")[...] for name in ("jan", "feb")]), values)
    if Version(zarr.__version__) >= Version("3.5"):  # zarr 3.1 refuses a group with any extension.
        assert sorted(zarr.open_group("all.zarr", mode="r")) == ["feb", "jan"]
    with pytest.raises(FileExistsError):
        zw.concat([root["feb"], root["jan"]]).save("all.zarr")
    with pytest.raises(zw.FormatError, match=r"\.zw"):
        zw.concat([root["feb"], stored(values)]).save("all.zarr", overwrite=True)


def test_parts_declared_by_a_template():
    values = zarr_parts(["array-0", "array-1"])
    declare({"axis": 0, "array_name_template": "array-{i}"})
    assert_same(zw.open("all.zarr")[...], values)
    Path("all.zarr/array-1").rename("all.zarr/array-2")
    with pytest.raises(zw.FormatError, match="array-1"):
        zw.open("all.zarr")


@pytest.mark.parametrize("name", ["absent", "..", "", "../all.zarr/a", "a", "/a/"])
def test_a_declared_part_must_be_in_the_group_and_listed_once(name):
    zarr_parts(["a", "b"])
    declare({"axis": 0, "arrays": ["a", name]})
    with pytest.raises(zw.FormatError):
        zw.open("all.zarr")


@given(st.data())
def test_writes_go_through_to_the_parts(data):
    shutil.rmtree("all.zarr", ignore_errors=True)
    values = zarr_parts(["a", "b"])
    declare({"axis": 0, "arrays": ["a", "b"]})
    joined = zw.open("all.zarr", mode="r+")
    key, indexing = data.draw(any_selection(values.shape))
    places = pick(np.arange(values.size).reshape(values.shape), key, indexing)
    {"numpy": joined, "outer": joined.oindex, "points": joined.vindex}[indexing][key] = places + 10
    values.flat[places.ravel()] = places.ravel() + 10
    assert_same(np.concatenate([zarr.open_array(f"all.zarr/{name}")[...] for name in "ab"]), values)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("key", [..., np.ones((4, 4), bool), np.nonzero(np.ones((4, 4)))])
def test_an_empty_part_takes_no_share(axis, key):
    for name in "abc":
        zarr.create_array(name, data=np.ones((4, 4), "i4"))
    parts = [
        zw.open(name, mode="r+").lazy[*[np.s_[:]] * axis, :n] for name, n in [("a", 2), ("b", 0), ("c", 2)]
    ]
    joined = zw.concat(parts, axis)
    assert len(joined.plan(key)) == 2
    joined[key] = 0
    assert [zarr.open_array(name)[:].sum() for name in "abc"] == [8, 16, 8]


def test_a_refused_write_changes_nothing():
    values = zarr_parts(["a", "b"])
    root = zw.open("all.zarr", mode="r+")
    virtual = zw.open(references(values), mode="r+")
    joined = zw.concat([root["b"], root["a"], virtual])
    for key, value, reason in [
        (np.s_[:7], 70_000, "int16 cannot hold 70000"),
        (0, 1.5, "1.5"),
        (..., 5, "virtual"),
    ]:
        with pytest.raises(ValueError, match=reason):
            joined[key] = value
    with pytest.raises(ValueError, match="read-only"):
        zw.open("all.zarr")["a"][0] = 1
    assert_same(zw.concat([root["a"], root["b"]])[...], values)
    joined[:4] = 70_000
    assert (root["b"][...] == 70_000).all()


def test_a_write_goes_to_its_own_folder_and_takes_what_numpy_takes():
    for name, dtype in [("q", "f4"), ("q#1", "f4"), ("times", "M8[s]")]:
        zarr.create_array(Path(name), shape=(2,), dtype=dtype)
    floats, times = zw.open("q#1", mode="r+"), zw.open("times", mode="r+")
    floats[...], times[0] = [[0.1, np.inf]], "2000-01-02"
    for value in (1j, 1e300):
        with pytest.raises(ValueError, match="cannot hold"):
            floats[0] = value
    assert (floats[:].tolist(), zw.open("q")[:].tolist()) == ([np.float32(0.1), np.inf], [0, 0])
    assert times[0] == np.datetime64("2000-01-02")
    floats[True, 1] = 7
    assert floats[1] == 7


def test_a_write_obeys_the_access_rule():
    zarr.create_array("mine.zarr", data=np.arange(3))
    Path("theirs").mkdir()
    zw.open("mine.zarr").save("theirs/a.zw")
    with pytest.raises(zw.AccessError):
        zw.open("theirs/a.zw", mode="r+")[:] = 9
    assert zw.open("mine.zarr")[:].tolist() == [0, 1, 2]
    zw.open("theirs/a.zw", mode="r+", allow="mine.zarr")[:] = 9
    assert zw.open("mine.zarr")[:].tolist() == [9, 9, 9]


def test_a_pickle_notices_that_a_declared_concatenation_has_changed():
    parts = zarr.create_group("a.zarr").create_group("joined")
    for start, name in enumerate("ab"):
        parts.create_array(name, data=np.arange(start, start + 3))
    a, b = zw.open("a.zarr/joined").values()
    zw.concat([a, b]).save("a.zarr/joined")
    before = zw.open("a.zarr")["joined"]
    pickled, token = pickle.dumps(before), before.__dask_tokenize__()
    zw.concat([b, a]).save("a.zarr/joined", overwrite=True)
    assert zw.open("a.zarr")["joined"].__dask_tokenize__() != token
    with pytest.raises(zw.StaleSourceError):
        pickle.loads(pickled)
