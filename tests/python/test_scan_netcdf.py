"""NetCDF3 and NetCDF4, against netCDF4's and xarray's reading of the same files."""

import tempfile
from pathlib import Path

import h5netcdf
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import zarrweave as zw

CLASSIC = ["i1", "i2", "i4", "f4", "f8", "S1"]
ALL = [*CLASSIC, "u1", "u2", "u4", "i8", "u8"]
FORMATS = {
    "NETCDF4": ALL,
    "NETCDF4_CLASSIC": CLASSIC,
    "NETCDF3_CLASSIC": CLASSIC,
    "NETCDF3_64BIT_OFFSET": CLASSIC,
    "NETCDF3_64BIT_DATA": ALL,
}
NETCDF3 = [name for name in FORMATS if name.startswith("NETCDF3")]


def assert_as_netcdf4_reads(group, truth):
    truth.set_auto_maskandscale(False)
    assert group.keys() == [*truth.variables, *truth.groups]
    for node, expected in [(group, truth), *((group[name], item) for name, item in truth.variables.items())]:
        assert list(node.attrs) == expected.ncattrs()
        for name, value in node.attrs.items():
            assert_array_equal(value, expected.getncattr(name), strict=True)
    for name, variable in truth.variables.items():
        values = variable[...]
        assert group[name].dims == variable.dimensions
        assert_array_equal(
            group[name][...], np.asarray(values, variable.dtype.newbyteorder("=")), strict=True
        )
    for name, below in truth.groups.items():
        assert_as_netcdf4_reads(group[name], below)


def check(path):
    with netCDF4.Dataset(path) as truth:
        assert_as_netcdf4_reads(zw.scan(path), truth)


def add_variable(draw, rng, group, name, lengths):
    dims = draw(st.lists(st.sampled_from(list(lengths)), unique=True, max_size=3).map(sorted))
    dtype, settings = np.dtype(draw(st.sampled_from(FORMATS[group.data_model]))), {}
    is_number = dtype.kind != "S"
    if dims and group.data_model not in NETCDF3 and draw(st.booleans()):
        settings["chunksizes"] = [draw(st.integers(1, max(1, lengths[dim]))) for dim in dims]
        settings |= {option: draw(st.booleans()) for option in ("zlib", "shuffle", "fletcher32")}
    if is_number and draw(st.booleans()):
        settings["fill_value"] = 7
    variable = group.createVariable(name, dtype, dims, **settings)
    variable.set_auto_maskandscale(False)
    variable.note, variable.levels = draw(st.text("aé \n", max_size=5)), np.array([1, 2], "i2")
    if is_number and draw(st.booleans()):
        variable.scale_factor = draw(st.sampled_from([np.float32(0.1), np.float64(2)]))
    shape = [draw(st.integers(0, lengths[dim])) if dim == "a" else lengths[dim] for dim in dims]
    if all(shape) and draw(st.integers(0, 4)):
        variable[tuple(map(slice, shape)) or ...] = rng.integers(0, 10, shape).astype(dtype)


@given(st.sampled_from(list(FORMATS)), st.data())
def test_random_files(form, data):
    draw, rng = data.draw, np.random.default_rng(0)
    lengths = {"a": draw(st.integers(0, 5)), "b": draw(st.integers(1, 5)), "c": draw(st.integers(1, 5))}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file.nc")
        with netCDF4.Dataset(path, "w", format=form) as file:
            file.title, file.version = "random", np.float32(1.5)
            for dim, length in lengths.items():
                file.createDimension(dim, None if dim == "a" else length)
            if draw(st.booleans()):
                file.createVariable("b", "f4", ["b"])[:] = np.arange(lengths["b"])
            for number in range(draw(st.integers(1, 4))):
                is_below = form == "NETCDF4" and draw(st.booleans())
                add_variable(draw, rng, file.createGroup("g/h") if is_below else file, f"v{number}", lengths)
        check(path)
        ours = xr.open_dataset(zw.scan(path), engine="zarrweave")
        xr.testing.assert_identical(ours.load(), xr.load_dataset(path, engine="netcdf4"))


@pytest.mark.parametrize("fill", [None, -1, False])
@pytest.mark.parametrize("chunk", [1, 2, 3, 100])
def test_a_variable_shorter_than_its_unlimited_dimension(fill, chunk):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("time", None)
        file.createVariable("short", "i4", ["time"], fill_value=fill, chunksizes=[chunk])[:3] = [1, 2, 3]
        file.createGroup("g").createVariable("long", "i4", ["time"])[:5] = 9
    filler = fill or netCDF4.default_fillvals["i4"]
    assert zw.scan("a.nc", drop="g")["short"][...].tolist() == [1, 2, 3, filler, filler]


def test_two_unlimited_dimensions_and_strings():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("y", None)
        file.createDimension("x", None)
        file.createVariable("large", "i2", ["y", "x"])[:3, :3] = 1
        file.createVariable("small", "i2", ["y", "x"], fill_value=0)[:2, :1] = 2
        file.createVariable("names", str, ["x"])[0] = "é"
    root = zw.scan("a.nc")
    assert root["small"][...].tolist() == [[2, 0, 0], [2, 0, 0], [0, 0, 0]]
    assert root["names"][...].tolist() == ["é", "", ""]


def test_dimensions_of_parents_namesakes_and_coordinates_of_two_dimensions():
    with netCDF4.Dataset("a.nc", "w") as file:
        for dim, length in {"x": 2, "station": 3, "letter": 4, "y": 5}.items():
            file.createDimension(dim, length)
        file.createVariable("station", "S1", ["station", "letter"])[:] = b"s"
        file.createVariable("y", "i4", ["x"])[:] = [5, 6]
        inner = file.createGroup("inner")
        inner.createDimension("x", 7)
        inner.createVariable("v", ">f4", ["y", "x"], endian="big")[:] = np.arange(35).reshape(5, 7)
    check("a.nc")


def test_user_defined_types():
    record = np.dtype([("a", "i1"), ("b", "f8")], align=True)
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 2)
        kind = file.createEnumType("u1", "sky_t", {"clear": 0, "cloud": 3})
        file.createVariable("sky", kind, ["x"], fill_value=0)[:] = [3, 0]
        pairs = file.createVariable("pairs", file.createCompoundType(record, "pair_t"), ["x"])
        pairs[:] = np.array([(1, 1.5), (2, 2.5)], record)
    assert {name: array[...].tolist() for name, array in zw.scan("a.nc").items()} == {
        "sky": [3, 0],
        "pairs": [(1, 1.5), (2, 2.5)],
    }


@pytest.mark.parametrize("compression", ["zstd", "bzip2", "blosc_lz4"])
def test_netcdfs_own_plugin_filters(compression):
    values = np.arange(4000, dtype="f4") // 50
    with netCDF4.Dataset("a.nc", "w") as file:
        if not getattr(file, f"has_{compression.partition('_')[0]}_filter")():
            pytest.skip(f"this netCDF4 cannot write {compression}")
        file.createDimension("x", len(values))
        file.createVariable("v", "f4", ["x"], compression=compression, chunksizes=[1500])[:] = values
    assert_array_equal(zw.scan("a.nc")["v"][...], values)


def test_a_file_from_h5netcdf():
    with h5netcdf.File("a.nc", "w") as file:
        file.dimensions = {"time": None, "x": 2}
        file.create_variable("v", ("time", "x"), "f4", fillvalue=np.float32(-1)).attrs["names"] = ["a", "b"]
        file.resize_dimension("time", 3)
        file["v"][:2] = 4
    xr.testing.assert_identical(xr.load_dataset(zw.scan("a.nc"), engine="zarrweave"), xr.load_dataset("a.nc"))


def write_records(form, variables):
    with netCDF4.Dataset("a.nc", "w", format=form) as file:
        file.createDimension("time", None)
        file.createDimension("x", 3)
        for number in range(variables):
            file.createVariable(f"v{number}", "i1", ["time", "x"])[:] = number + np.arange(12).reshape(4, 3)
    return bytearray(Path("a.nc").read_bytes())


@pytest.mark.parametrize("form", NETCDF3)
@pytest.mark.parametrize("variables", [1, 2])
def test_records_are_padded_unless_one_variable_has_them(form, variables):
    data = write_records(form, variables)
    check("a.nc")
    width = 8 if form == "NETCDF3_64BIT_DATA" else 4
    data[4 : 4 + width] = b"\xff" * width
    Path("streamed.nc").write_bytes(data)
    assert_array_equal(zw.scan("streamed.nc")["v0"][...], np.arange(12).reshape(4, 3))


@pytest.mark.parametrize("form", ["NETCDF4", *NETCDF3])
def test_a_file_cut_short_is_refused(form):
    data = write_records(form, 2)
    for length in (0, 3, 9, 60, len(data) - 5):
        Path("short.nc").write_bytes(data[:length])
        with pytest.raises(zw.FormatError, match=r"short\.nc"):
            zw.scan("short.nc")


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
def test_a_damaged_header_gives_an_error_that_names_the_file(form):
    data, refusals = write_records(form, 2), 0
    for position in range(len(data) - 32):
        Path("damaged.nc").write_bytes(data[:position] + b"\x7f" + data[position + 1 :])
        try:
            zw.scan("damaged.nc")
        except zw.Error as error:
            assert "damaged.nc" in str(error)
            refusals += 1
    assert refusals > 50


@pytest.mark.parametrize("fill", [None, "none"])
def test_strings_with_unwritten_chunks(fill):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("t", None)
        file.createVariable("s", str, ("t",), chunksizes=(4,), fill_value=fill)[9] = "q"
    assert zw.scan("a.nc")["s"][...].tolist() == [fill or ""] * 9 + ["q"]


def test_a_short_variable_is_filled_out_with_its_stored_fill_whatever_its_marker_spells():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("t", None)
        file.createVariable("t", "i4", "t")[:] = [0, 1]
        file.createVariable("letter", "S1", "t", fill_value=b"\xff")[0] = b"a"
    assert zw.scan("a.nc")["letter"][...].tolist() == [b"a", b"\xff"]
