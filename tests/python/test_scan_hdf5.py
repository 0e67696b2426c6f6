"""Plain HDF5, against h5py's reading of the same files."""

import ctypes
import itertools
import tempfile
import zlib
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import zarrweave as zw

# Once netCDF4 is imported, h5py would find its plug-ins, which are built for another HDF5.
hdf5plugin.register(force=True)

FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "shuffled gzip": {"compression": "gzip", "shuffle": True},
    "shuffle": {"shuffle": True},
    "checksum": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf"},
    "zstd": hdf5plugin.Zstd(),
    "bzip2": hdf5plugin.BZip2(),
    "lz4": hdf5plugin.LZ4(),
    "lz4 in small blocks": hdf5plugin.LZ4(nbytes=100),
    **{
        f"blosc {name}": hdf5plugin.Blosc(name, shuffle=shuffle)
        for name, shuffle in [("lz4", 1), ("zstd", 2), ("blosclz", 0), ("zlib", 1), ("lz4hc", 2)]
    },
}
PADDED = np.dtype(
    {"names": ["b", "a", "c"], "formats": [">f8", "<i2", "(2,)u1"], "offsets": [8, 0, 3], "itemsize": 24}
)
TYPES = [
    *map(
        np.dtype,
        [
            "?",
            "i1",
            "u1",
            "<i2",
            ">u2",
            ">i4",
            "<u4",
            "<i8",
            ">u8",
            "<f2",
            "<f4",
            ">f4",
            ">f8",
            "<c8",
            ">c16",
            "S5",
        ],
    ),
    PADDED,
]


def random_values(rng, shape, dtype, most=100):
    values = np.zeros(shape, dtype)
    for field in [values[name] for name in dtype.names] if dtype.names else [values]:
        field[...] = rng.integers(0, most, field.shape).astype(field.dtype)
    return values


def assert_same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    for name in expected.dtype.names or ():
        assert_same(found[name], expected[name])
    if not expected.dtype.names:
        assert_array_equal(found, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


def scanned(**settings):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("v", **settings)
    return zw.scan("a.h5")["v"]


@st.composite
def datasets(draw):
    shape = tuple(draw(st.lists(st.integers(0, 9), max_size=3)))
    settings = {"shape": shape, "dtype": draw(st.sampled_from(TYPES))}
    if shape and draw(st.integers(0, 3)):
        # Which axes are unlimited decides the kind of chunk index.
        most = tuple(draw(st.sampled_from([None, max(length, 1), length + 5])) for length in shape)
        settings |= {"chunks": tuple(draw(st.integers(1, limit or 10)) for limit in most), "maxshape": most}
        settings |= FILTERS[draw(st.sampled_from(list(FILTERS)))]
    if draw(st.booleans()):
        settings["fillvalue"] = random_values(np.random.default_rng(1), (), settings["dtype"])[()]
    return settings, draw(st.none() | st.tuples(*map(st.slices, shape)).map(forwards) | st.just(()))


def forwards(slices):
    return tuple(slice(part.start, part.stop, abs(part.step or 1)) for part in slices)


@given(
    st.lists(datasets(), min_size=1, max_size=3),
    st.sampled_from(["earliest", "latest"]),
    st.sampled_from([0, 1024]),
)
def test_random_files(described, version, user_block):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "any name")
        with h5py.File(path, "w", libver=version, userblock_size=user_block) as file:
            for number, (settings, written) in enumerate(described):
                dataset = file.create_dataset("in/" * number + "v", **settings)
                if written is not None and dataset.size:
                    dataset[written] = random_values(rng, dataset[written].shape, dataset.dtype)
        zw.scan(path).save(Path(folder, "index.zw"))
        root = zw.open(Path(folder, "index.zw"))
        with h5py.File(path) as file:
            for name in ("in/" * number + "v" for number in range(len(described))):
                assert_same(root[name][...], file[name][...])


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("most", list(itertools.product([4, 9, None], [6, None], [5, 8, None])))
def test_every_kind_of_chunk_index(most, at_once):
    values = np.arange(120).reshape(4, 6, 5)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY if at_once else h5py.h5d.ALLOC_TIME_INCR)
    with h5py.File("a.h5", "w", libver="latest", userblock_size=512) as file:
        file.create_dataset("v", data=values, chunks=(2, 2, 3), maxshape=most, dcpl=creation)
    assert_same(zw.scan("a.h5")["v"][...], values)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("dtype", ["u1", ">i2", "<f8"])
def test_filters_decode_natively(name, dtype):
    rng = np.random.default_rng(0)
    values = random_values(rng, (150, 130), np.dtype(dtype), most=4)
    # Some filters give up on noise, and store such a chunk as it is.
    values[40:80, :70] = np.frombuffer(rng.bytes(2800 * values.itemsize), dtype).reshape(40, 70)
    array = scanned(data=values, chunks=(40, 70), **FILTERS[name])
    assert array[...].astype(dtype).tobytes() == values.tobytes()
    assert array.plan().files == [str(Path("a.h5").absolute())]


@pytest.mark.parametrize("seed", range(5))
def test_chunks_that_skipped_a_filter(seed):
    rng = np.random.default_rng(seed)
    padded = rng.integers(1, 1000, (12, 12, 4), "i4")
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset(
            "v", (11, 10, 4), "i4", chunks=(2, 4, 2), shuffle=True, compression="gzip"
        )
        for corner in np.ndindex(6, 3, 2):
            start, mask = np.multiply(corner, dataset.chunks), int(rng.choice(5, p=[0.6, 0.1, 0.1, 0.1, 0.1]))
            chunk = padded[tuple(map(slice, start, start + dataset.chunks))].copy()
            data = chunk.tobytes() if mask & 1 else chunk.view("u1").reshape(-1, 4).T.tobytes()
            if mask < 4:
                dataset.id.write_direct_chunk(tuple(start), data if mask & 2 else zlib.compress(data), mask)
    zw.scan("a.h5").save("a.zw")
    with h5py.File("a.h5") as file:
        assert_same(zw.open("a.zw")["v"][...], file["v"][...])


def create(file, name, stored_type, shape, creation=None):
    space = h5py.h5s.create_simple(shape)
    return h5py.Dataset(h5py.h5d.create(file.id, name.encode(), stored_type, space, creation))


def test_edge_chunks_that_skip_all_filters():
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk((4, 4))
    creation.set_shuffle()
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2) == 0
    values = np.arange(90, dtype="i4").reshape(9, 10)
    with h5py.File("a.h5", "w", libver="latest") as file:
        create(file, "v", h5py.h5t.STD_I32LE, values.shape, creation)[...] = values
    assert_same(zw.scan("a.h5")["v"][...], values)


def test_a_compact_data_set_is_inlined():
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_layout(h5py.h5d.COMPACT)
    array = scanned(data=np.arange(1, 7, dtype=">i2").reshape(2, 3), dcpl=creation)
    assert array[...].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert array.sources == []


def twelve_bits():
    stored = h5py.h5t.STD_I16LE.copy()
    stored.set_precision(12)
    stored.set_offset(2)
    return stored


def test_types_that_only_hdf5_can_convert():
    spaced = h5py.h5t.FORTRAN_S1.copy()
    spaced.set_size(4)
    with h5py.File("a.h5", "w") as file:
        create(file, "narrow", twelve_bits(), (3,))[...] = [-5, 0, 1000]
        create(file, "spaced", spaced, (2,))[...] = [b"a", b"bcd"]
        h5py.h5a.create(file.id, b"narrow", twelve_bits(), h5py.h5s.create_simple((1,))).write(np.array([-5]))
    root = zw.scan("a.h5")
    assert root["narrow"][...].tolist() == [-5, 0, 1000]
    assert root["spaced"][...].tolist() == [b"a", b"bcd"]
    assert root.attrs == {"narrow": -5}


def test_rubbish_after_the_end_of_a_string_does_not_show():
    text, record = h5py.h5t.C_S1.copy(), h5py.h5t.create(h5py.h5t.COMPOUND, 4)
    text.set_size(4)
    record.insert(b"name", 0, text)
    with h5py.File("a.h5", "w") as file:
        create(file, "v", record, (1,)).id.write(h5py.h5s.ALL, h5py.h5s.ALL, np.array([b"a\0xy"]), record)
    assert b"a\0xy" in Path("a.h5").read_bytes()
    assert zw.scan("a.h5")["v"][...].tolist() == [(b"a",)]


def test_strings_of_varying_length():
    words = np.array([["", "é"], ["long " * 5000, "x"]], object)
    assert scanned(data=words, dtype=h5py.string_dtype(), compression="gzip")[...].tolist() == words.tolist()
    assert scanned(data="one", dtype=h5py.string_dtype())[()] == "one"
    assert scanned(shape=(0,), dtype=h5py.string_dtype()).shape == (0,)
    assert scanned(data=[b"\xff", b"a"], dtype=h5py.string_dtype("ascii"))[...].tolist() == [b"\xff", b"a"]


def add_virtual(file):
    layout = h5py.VirtualLayout((3,), "i8")
    layout[:] = h5py.VirtualSource(file["good"])
    file.create_virtual_dataset("bad", layout)


def add_lost_dimension(file):
    file["bad"], file["x"] = [1], [2]
    file["bad"].dims[0].attach_scale(file["x"])
    del file["x"]


def add_odd_attribute(file):
    file["bad"] = [1]
    h5py.h5a.create(file["bad"].id, b"when", h5py.h5t.UNIX_D32LE, h5py.h5s.create_simple((1,)))


def linking(target):
    return lambda file: file.__setitem__("bad", target or file["/"])


def creating(*shape, **settings):
    return lambda file: file.create_dataset("bad", *shape, **settings)


@pytest.mark.parametrize(
    ("add", "reason"),
    [
        (add_virtual, "virtual layout"),
        (add_lost_dimension, "dimensions is damaged"),
        (add_odd_attribute, "attribute 'when'"),
        (creating((3,), "i4", external=[("raw.bin", 0, 12)]), "external layout"),
        (creating((64,), "i4", **hdf5plugin.Bitshuffle()), "filter 32008"),
        (creating((64,), "i4", scaleoffset=0), r"filter 6 \(scaleoffset"),
        (creating((3,), h5py.vlen_dtype("i4")), "varying length"),
        (creating((3,), [("name", h5py.string_dtype())]), "varying length"),
        (creating((3,), h5py.ref_dtype), "references"),
        (creating((3,), "(2,)i4"), "is an array"),
        (creating(data=h5py.Empty("f4")), "null data space"),
        (lambda file: create(file, "bad", twelve_bits(), (10**6,)), "too large to copy"),
        (linking(h5py.ExternalLink("other.h5", "/v")), "link to another file"),
        (linking(h5py.SoftLink("/absent")), "or to nothing"),
        (linking(None), "group that holds it"),
    ],
)
def test_what_cannot_be_referenced_is_refused_by_name(add, reason):
    with h5py.File("a.h5", "w") as file:
        file["good"] = [1, 2, 3]
        add(file)
    with pytest.raises(zw.FormatError, match=rf"a\.h5.*'bad'.*{reason}.*drop=\['bad'\]"):
        zw.scan("a.h5")
    for root in (zw.scan("a.h5", drop="bad"), zw.scan("a.h5", variables="good")):
        assert {name: array[...].tolist() for name, array in root.items()} == {"good": [1, 2, 3]}


def test_links_within_the_file_are_followed():
    with h5py.File("a.h5", "w") as file:
        file["g/v"] = [1, 2]
        file["soft"], file["hard"] = h5py.SoftLink("/g/v"), file["g"]
    root = zw.scan("a.h5")
    assert [root[name][...].tolist() for name in ("soft", "hard/v", "g/v")] == [[1, 2]] * 3


def test_attributes_keep_their_types_and_order():
    with h5py.File("a.h5", "w", track_order=True) as file:
        file["v"] = [1]
        file.attrs.update(
            single=np.array([0.1], ">f4"),
            largest=np.uint64(2**64 - 1),
            matrix=np.eye(2, dtype="i2"),
            nan=np.nan,
            text="é",
            fixed=np.bytes_(b"caf\xe9"),
            words=["a", "b"],
            truth=True,
            nothing=h5py.Empty("S1"),
            wave=1 + 2j,
            record=np.array((1, b"x"), [("n", "i2"), ("s", "S1")]),
            reference=file["v"].ref,
            CLASS="IMAGE",
        )
        names = list(file.attrs)
    attrs = dict(zw.scan("a.h5").attrs)
    assert list(attrs) == names
    assert_same(attrs.pop("single"), np.float32(0.1))
    assert_same(attrs.pop("largest"), np.uint64(2**64 - 1))
    assert_same(attrs.pop("matrix"), np.eye(2, dtype="i2"))
    assert np.isnan(attrs.pop("nan"))
    expected = ["é", "caf\\xe9", ["a", "b"], True, "", [1, 2], {"n": 1, "s": "x"}, "/v", "IMAGE"]
    assert list(attrs.values()) == expected


def test_unnamed_dimensions_are_those_of_h5netcdf():
    with h5py.File("a.h5", "w") as file:
        file["a"], file["b"], file["c"] = np.zeros((2, 3)), np.zeros((3, 3)), np.zeros(2)
    with xr.open_dataset("a.h5", engine="h5netcdf", phony_dims="access") as expected:
        xr.testing.assert_identical(xr.open_dataset(zw.scan("a.h5"), engine="zarrweave"), expected)


def test_a_scale_names_only_axes_of_its_length():
    with h5py.File("a.h5", "w") as file:
        file["x"], file["v"], file["w"] = [1.0, 2.0], np.zeros((2, 5)), np.ones(3)
        file["x"].make_scale("easting")
        file["v"].dims[0].attach_scale(file["x"])
        file["w"].dims[0].attach_scale(file["x"])
    root = zw.scan("a.h5")
    assert (root["x"].dims, root["x"].attrs, root["v"].dims) == (("x",), {}, ("x", "phony_dim_0"))
    assert (root["w"].dims, root["w"].shape) == (("phony_dim_1",), (3,))


@pytest.mark.parametrize("ending", ["zw", "json", "parq"])
def test_zero_is_no_marker(ending):
    scanned(data=[0.0, 1.0], chunks=(1,))
    zw.scan("a.h5").save(f"a.{ending}")
    assert xr.open_dataset(f"a.{ending}", engine="zarrweave")["v"].values.tolist() == [0.0, 1.0]


def test_a_vast_sparse_data_set_costs_only_its_chunks():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("v", (10**6, 10**6), "i1", chunks=(10, 10), fillvalue=-1)[999_999, 5] = 7
    array = zw.scan("a.h5")["v"]
    assert len(array.manifest) == 1
    assert array[999_999, [5, 500]].tolist() == [7, -1]


def test_the_file_is_closed_afterwards_but_the_callers_handle_is_not():
    with h5py.File("a.h5", "w") as file:
        file["v"], file["bad"] = [1], h5py.SoftLink("/absent")
    with h5py.File("a.h5") as file:
        dataset = file["v"]
        zw.scan("a.h5", drop="bad")
        assert dataset[0] == 1
    with pytest.raises(zw.FormatError) as held:
        zw.scan("a.h5")
    with h5py.File("a.h5", "w"):
        assert held.traceback


def test_a_dimension_is_named_by_the_scale_that_is_attached():
    with h5py.File("a.h5", "w") as file:
        for name in ("time", "g/x", "h/x"):
            file.create_dataset(name, data=[1.0, 2.0], maxshape=(None,)).make_scale()
        file["aux/t"] = h5py.SoftLink("/time")
        for name, scale, length in [("z", "time", 2), ("g/a", "h/x", 2), ("short", "time", 1)]:
            file.create_dataset(name, data=np.arange(length)).dims[0].attach_scale(file[scale])
    root = zw.scan("a.h5")
    assert root["z"].dims == ("time",)
    assert root["g/a"].dims[0].startswith("phony")
    assert root["short"][...].tolist() == [0]


def test_a_complex_number_whose_imaginary_part_comes_first():
    pair = h5py.h5t.create(h5py.h5t.COMPOUND, 8)
    pair.insert(b"r", 4, h5py.h5t.IEEE_F32LE)
    pair.insert(b"i", 0, h5py.h5t.IEEE_F32LE)
    with h5py.File("a.h5", "w") as file:
        swapped = h5py.h5d.create(file.id, b"swapped", pair, h5py.h5s.create_simple((1,)))
        swapped.write(h5py.h5s.ALL, h5py.h5s.ALL, np.float32([1, 2]), pair)
        file["usual"] = np.array([2 + 1j], ">c16")
    root = zw.scan("a.h5")
    assert (root["swapped"][0], root["usual"][0], len(root["usual"].sources)) == (2 + 1j, 2 + 1j, 1)
