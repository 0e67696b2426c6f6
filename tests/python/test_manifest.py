"""Manifest operations, against NumPy arrays of references."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import selections
from building import assert_same, stored
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import zarrweave as zw
from zarrweave import Manifest, Reference

SHAPES = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
CHUNKS = st.one_of(
    st.none(),
    st.binary(max_size=3),
    st.builds(
        Reference,
        st.sampled_from(["/data/a.nc", "/data/b é.nc", "s3://bucket/c.nc"]),
        st.sampled_from([0, 7, 2**40]),
        st.sampled_from([0, 5, 2**32 - 4, 2**32 - 1, 2**33]),
    ),
)


@st.composite
def models(draw, shape=None):
    """An object array with one chunk per cell, often a sparse one."""
    model = np.full(draw(SHAPES) if shape is None else shape, None, object)
    cells = list(np.ndindex(model.shape))
    for coords in draw(st.permutations(cells))[: draw(st.integers(0, len(cells)))]:
        model[coords] = draw(CHUNKS)
    return model


def entries(model):
    return {coords: model[coords] for coords in np.ndindex(model.shape) if model[coords] is not None}


def build(model):
    return Manifest(entries(model), model.shape)


def assert_matches(manifest, model):
    assert manifest.shape == model.shape
    assert list(manifest.items()) == list(entries(model).items())
    assert manifest.lookup(list(np.ndindex(model.shape))) == model.ravel().tolist()


@given(models())
def test_arrays_and_pickles_keep_every_reference(model):
    manifest = build(model)
    assert_matches(manifest, model)
    assert_matches(Manifest.from_arrays(*manifest.to_arrays()), model)
    assert_matches(pickle.loads(pickle.dumps(manifest)), model)


@given(models())
def test_counts_and_sources(model):
    manifest, chunks = build(model), entries(model).values()
    virtual = [chunk for chunk in chunks if isinstance(chunk, Reference)]
    inline = [chunk for chunk in chunks if isinstance(chunk, bytes)]
    assert manifest.counts == {
        "virtual_chunks": len(virtual),
        "inline_chunks": len(inline),
        "missing_chunks": model.size - len(chunks),
        "virtual_bytes": sum(chunk.length for chunk in virtual),
        "inline_bytes": sum(map(len, inline)),
    }
    assert sorted(manifest.sources) == sorted({chunk.location for chunk in virtual})
    assert list(manifest) == list(entries(model))
    assert [coords for coords in np.ndindex(model.shape) if coords in manifest] == list(manifest)


@given(st.data(), SHAPES.filter(len))
def test_concat(data, shape):
    axis = data.draw(st.integers(0, len(shape) - 1))
    lengths = data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=4))
    parts = [data.draw(models((*shape[:axis], length, *shape[axis + 1 :]))) for length in lengths]
    joined = zw.concat(map(build, parts), axis - len(shape))
    assert_matches(joined, np.concatenate(parts, axis))
    assert_matches(
        pickle.loads(pickle.dumps(zw.concat([joined, joined], axis))), np.concatenate(parts * 2, axis)
    )


@given(st.data(), SHAPES)
def test_stack(data, shape):
    axis = data.draw(st.integers(-len(shape) - 1, len(shape)))
    parts = data.draw(st.lists(models(shape), min_size=1, max_size=3))
    assert_matches(zw.stack(map(build, parts), axis), np.stack(parts, axis))


@given(st.data(), SHAPES)
def test_broadcast(data, shape):
    own = [
        data.draw(st.sampled_from([1, length])) for length in shape[data.draw(st.integers(0, len(shape))) :]
    ]
    model = data.draw(models(own))
    assert_matches(build(model).broadcast_to(shape), np.broadcast_to(model, shape))


@given(st.data(), models(), st.booleans())
def test_selection(data, model, is_stored):
    key = data.draw(selections.basic(model.shape) | selections.advanced(model.shape))
    manifest = pickle.loads(pickle.dumps(build(model))) if is_stored else build(model)
    if isinstance(picked := manifest[key], Manifest):
        cells = np.asarray(np.arange(model.size).reshape(model.shape)[key])
        assert_matches(picked, model.ravel()[cells.ravel()].reshape(cells.shape))
    else:
        assert picked == model[key]


@given(st.data(), SHAPES)
def test_equality(data, shape):
    ours, theirs = data.draw(models(shape)), data.draw(models(shape))
    expected = [a == b for a, b in zip(ours.flat, theirs.flat, strict=True)]
    assert build(ours).equal_chunks(build(theirs)).ravel().tolist() == expected
    assert (build(ours) == build(theirs)) == all(expected)


def test_inline_bytes_and_shape_decide_equality():
    ours, theirs = Manifest({"0": b"ab", "1": b"cd"}), Manifest({"0": b"ab", "1": b"ce"})
    assert ours != theirs
    assert ours.equal_chunks(theirs).tolist() == [True, False]
    assert ours != ours[None]


@pytest.mark.parametrize("name", ["a.zw", "a.json", "a.parq"])
def test_broadcast_inline_chunks_are_saved_at_every_position(name):
    manifest = Manifest({"0.0": b"\1", "0.1": b"\2"}).broadcast_to((3, 2))
    array = zw.Array.from_manifest(manifest, {"shape": [3, 2], "chunks": [1, 1], "dtype": "|u1"})
    zw.Group({"a": array}).save(name)
    assert zw.open(name)["a"][...].tolist() == [[1, 2]] * 3


@pytest.mark.parametrize("cells", [[], [0], [999], [0, 1, 2, 500, 998, 999], [7, 8, 9, 10, 11, 12, 640]])
def test_every_cell_of_a_sparse_grid_is_found(cells):
    expected = np.zeros(1000, "i2")
    expected[cells] = np.add(cells, 1)
    array = stored(expected, (1,), fill=0, missing={(n,) for n in range(1000) if n not in cells})
    assert_same(array[...], expected)
    assert array.existing_chunks().ravel().tolist() == cells


def test_a_huge_sparse_grid_costs_only_its_references():
    manifest = Manifest({(5, 10**8): b"x"}, (10**9, 10**9))
    assert list(zw.concat([manifest, manifest], 1)) == [(5, 10**8), (5, 11 * 10**8)]
    assert list(manifest[1::2, ::-1]) == [(2, 9 * 10**8 - 1)]
    assert pickle.loads(pickle.dumps(manifest)) == manifest


def test_rename_replaces_whole_segments_and_leaves_inline_chunks():
    manifest = Manifest({0: ("/old/a", 1, 2), 1: ("/older/b", 3, 4), 2: ("/old/deep/c", 5, 6), 3: b"x"})
    renamed = manifest.rename({Path("/old"): "s3://new/", "/old/deep": Path("/deep")})
    assert renamed.lookup([[0], [1], [2], [3]]) == [
        ("s3://new/a", 1, 2),
        ("/older/b", 3, 4),
        ("/deep/c", 5, 6),
        b"x",
    ]
    assert manifest.rename(str.upper).sources == ["/OLD/A", "/OLDER/B", "/OLD/DEEP/C"]


def test_a_whole_file_is_exported_with_its_size():
    Path("a.bin").write_bytes(b"12345")
    manifest = Manifest({0: ["a.bin"]})
    assert manifest[0] == (str(Path("a.bin").absolute()), 0, None)
    assert manifest.to_arrays()[2].tolist() == [5]


def test_the_numbers_of_missing_chunks_are_ignored():
    junk = np.array([2**64 - 1, 3], np.uint64)
    assert list(Manifest.from_arrays(["", "/a"], junk, junk).items()) == [((1,), ("/a", 3, 3))]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"path": "a", "offset": 0, "length": 1, "size": 1}, "unknown field 'size'"),
        ({"path": "a", "offset": 0}, "offset and length"),
        (("a", -1, 1), "offset and length"),
        (("a", 0, -1), "offset and length"),
        (("a", 0.5, 1), "offset and length"),
        (("a", 2**64, 1), "offset and length"),
        (("a", 2**62, 2**62), "overflows"),
        ({"data": b"abc", "length": 2}, "3 inline bytes, but its length is 2"),
        ({"data": "abc"}, "must be bytes"),
        ({"data": b"abc", "path": "a"}, "both a path and inline bytes"),
        (("__inlined__", 0, 3), "has no bytes"),
    ],
)
def test_a_bad_entry_is_named(entry, reason):
    with pytest.raises(zw.FormatError, match=rf"entry .1, 2.*{reason}"):
        Manifest({"1.2": entry})


@pytest.mark.parametrize("key", ["2.0", "0", "0.0.0", "-1.0", "a.b", (0.5, 0)])
def test_a_key_must_fit_the_grid(key):
    with pytest.raises(zw.FormatError, match=r"entry .*its key"):
        Manifest({key: b"x"}, (2, 2))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((["a", "a"], [0, -1], 1), r"entry .1\b.*offset -1"),
        ((["a", "a"], 0, [1, -1]), r"entry .1\b.*length -1"),
        ((["a", "a"], 0, np.array([1, 2**64 - 1], np.uint64)), r"entry .1\b.*length 18446744073709551615"),
        ((["a", "__inlined__"], 0, 1), r"entry .1\b.*no bytes"),
        ((["a", "__inlined__"], 0, 1, {(1,): b"xy"}), r"entry .1\b.*2 inline bytes"),
        ((["a", "a"], 0, 1, {(1,): b"x"}), r"entry .1\b.*both"),
        ((["a", "a"], 0, 1, {(2,): b"x"}), r"entry .2\b.*outside"),
        ((["a", "a"], [0.0, 1.5], 1), "integers"),
        ((["a", "a"], [0, 1, 2], 1), "differ in shape"),
        (([b"a"], 0, 1), "must be text"),
        ((["a", None], 0, 1), "must be text"),
    ],
)
def test_bad_arrays_are_refused(arguments, reason):
    with pytest.raises(zw.FormatError, match=reason):
        Manifest.from_arrays(*arguments)


def test_operations_that_do_not_fit_are_errors():
    manifest = Manifest({}, (2, 3))
    for key in [(2, 0), (0, -4), (0, 0, 0)]:
        with pytest.raises(IndexError):
            manifest[key]
    for coords in [[[0.5, 1]], [[0]], [[0, 3]], [[-1, 0]]]:
        with pytest.raises(IndexError):
            manifest.lookup(coords)
    with pytest.raises(zw.ConcatError, match="part 1"):
        zw.concat([manifest, manifest[:, :2]])
    with pytest.raises(ValueError, match="cannot broadcast"):
        manifest.broadcast_to((4, 3))
    with pytest.raises(zw.LimitError):
        Manifest({}, (2**40, 2**40))
    with pytest.raises(zw.FormatError, match="grid"):
        zw.Array.from_manifest(manifest, {"shape": [2, 4], "chunks": [1, 1], "dtype": "|u1"})


@pytest.mark.parametrize("prefix", ["archive", "archive/", "{cwd}/archive", "file://{cwd}/archive"])
def test_a_prefix_to_rename_may_be_spelled_as_any_location(prefix):
    manifest = zw.Manifest({(0,): ("archive/a.nc", 0, 1), (1,): ("archive2/a.nc", 0, 1)})
    renamed = manifest.rename({prefix.format(cwd=Path.cwd()): "s3://bucket/run"})
    assert renamed.to_arrays()[0].tolist() == ["s3://bucket/run/a.nc", f"{Path.cwd()}/archive2/a.nc"]
