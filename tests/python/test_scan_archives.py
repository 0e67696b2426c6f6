"""Lists of files: finding, choosing from, ordering, joining and appending them."""

import datetime
import os
import runpy
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import zarrweave as zw

write_archive = runpy.run_path(str(Path(__file__).parents[2] / "examples/demo.py"))["write_archive"]


def write(name, times, values=None, units="days since 2000-01-01", x=(0.0, 1.0), **settings):
    """Write `v(time, x)`, which by default repeats the times."""
    rows = np.repeat(np.array(times if values is None else values, "f4")[:, None], len(x), axis=1)
    coords = {"time": ("time", np.array(times, "i4"), {"units": units}), "x": list(x)}
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    xr.Dataset({"v": (("time", "x"), rows)}, coords).to_netcdf(name, engine="netcdf4", **settings)
    return name


def write_maps(*names):
    for number, name in enumerate(names):
        xr.Dataset({"v": ("x", [number, number])}, {"x": [0, 1]}).to_netcdf(name, engine="netcdf4")
    return list(names)


def column(root):
    return root["v"][:, 0].tolist()


def dataset(root):
    return xr.load_dataset(root, engine="zarrweave")


def dates(*texts):
    return np.array(texts, "M8[ns]")


def test_files_are_ordered_by_time_whatever_their_names_formats_and_units():
    (
        write("day10.nc", [9]),
        write("day2.nc", [24, 48], [1, 2], "hours since 2000-01-01", format="NETCDF3_64BIT"),
    )
    write("day3.nc", [0], [4], "days since 2000-01-05")
    root = zw.scan(["day10.nc", "day2.nc", Path("day3.nc")], concat="time")
    assert column(root) == [1, 2, 4, 9]
    assert_array_equal(dataset(root)["time"], dates("2000-01-02", "2000-01-03", "2000-01-05", "2000-01-10"))
    assert column(zw.scan(["day10.nc", "day2.nc"], concat="time", order="given")) == [9, 1, 2]


@pytest.mark.parametrize("second", [[0, 2], [2, 3], [1]])
def test_times_that_repeat_or_overlap_are_refused(second):
    files = [write("a.nc", [0, 2]), write("b.nc", second)]
    with pytest.raises(zw.ConcatError, match=r'a\.nc.*b\.nc.*order="given".*coords'):
        zw.scan(files, concat="time")
    assert column(zw.scan(files, concat="time", order="given")) == [0, 2, *second]


def test_other_coordinates_may_differ_within_the_tolerance():
    files = [write("a.nc", [0]), write("b.nc", [1], x=(0, 1.001))]
    with pytest.raises(zw.ConcatError, match="tolerance"):
        zw.scan(files, concat="time")
    assert zw.scan(files, concat="time", tolerance=0.01)["x"][...].tolist() == [0, 1]


def test_a_mosaic_is_placed_by_coordinates():
    whole = xr.Dataset(
        {"v": (("y", "x"), np.arange(256).reshape(16, 16))}, {"y": -np.arange(16), "x": range(16)}
    )
    tiles = [whole.isel(y=y, x=x) for x in np.s_[7:, :7] for y in np.s_[6:, :6]]
    for number, tile in enumerate(tiles):
        tile.to_netcdf(f"{number}.nc", encoding={"v": {"chunksizes": (4, 4)}})
    xr.testing.assert_identical(dataset(zw.scan("*.nc", concat=["y", "x"])), whole)
    with pytest.raises(zw.ConcatError):
        zw.scan("[012].nc", concat=["y", "x"])
    tiles[0].assign_coords(x=tiles[0].x + 1).to_netcdf("0.nc")
    with pytest.raises(zw.ConcatError, match=r'"x" differs.*part 0 \(.*[13]\.nc\).*part 1 \(.*[02]\.nc\)'):
        zw.scan("*.nc", concat=["y", "x"])


def write_times(name, ticks, dtype="i8", marker=None):
    time = ("time", np.array(ticks, dtype), {"units": "nanoseconds since 1970-01-01"})
    xr.Dataset(coords={"time": time}).to_netcdf(name, encoding={"time": {"_FillValue": marker}})


@pytest.mark.parametrize(
    ("missing", "dtype", "markers"),
    [
        (-(2**63), "i8", [None, None]),
        (-(2**63), "i8", [-1, None]),
        (-1, "i4", [-1, -1]),
        (-1, "i4", [-1, -2]),
        (-9.9, "f4", [-9.9, -9.9]),
        (np.nan, "f8", [None, None]),
    ],
)
def test_a_missing_time_gives_no_order(missing, dtype, markers):
    write_times("a.nc", [5, missing], dtype, markers[0]), write_times("b.nc", [9], dtype, markers[1])
    with pytest.raises(zw.ConcatError, match=r"a\.nc\) has missing values"):
        zw.scan("*.nc", concat="time")


def test_a_coordinate_may_start_at_the_default_fill_of_zarr():
    for name, start in [("a", 2), ("b", 0)]:
        group, names = zarr.create_group(name, zarr_format=2), {"_ARRAY_DIMENSIONS": ["t"]}
        group.create_array("t", data=start + np.arange(2), fill_value=0, attributes=names)
    assert zw.scan([zw.open("a"), zw.open("b")], concat="t")["t"][:].tolist() == [0, 1, 2, 3]


def test_large_times_are_ordered_exactly_whatever_their_markers():
    ticks = 17 * 10**17 + np.arange(4)
    write_times("a.nc", ticks[2:], marker=-1), write_times("b.nc", ticks[:2])
    assert zw.scan("*.nc", concat="time")["time"][:].tolist() == ticks.tolist()


def test_patterns_match_in_natural_order():
    write_maps("m2.nc", "m10.nc", "m[1].nc")
    assert column(zw.scan("m[0-9]*.nc", concat="member")) == [0, 1]
    assert column(zw.scan(["m[1].nc", Path("m1*")], concat="member")) == [2, 1]
    write("deep/er/a.nc", [1]), write("deep/b.nc", [0]), write("deep/.hidden.nc", [0])
    assert column(zw.scan("deep/**", concat="time")) == [0, 1]
    assert column(zw.scan(f"file://{Path.cwd()}/deep/**/*.nc", concat="time")) == [0, 1]


def test_named_files_are_allowed_wherever_they_are(monkeypatch):
    root = zw.scan(write(".hidden/100% é.nc", [5]))
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    assert column(root) == [5]


@pytest.mark.parametrize(
    ("files", "arguments", "error", "message"),
    [
        ("absent.nc", {}, FileNotFoundError, "absent.nc does not exist"),
        ("absent*.nc", {}, FileNotFoundError, "no file matches"),
        (".", {}, IsADirectoryError, "name its files"),
        ([], {}, ValueError, "no files"),
        ([3], {}, TypeError, "not int"),
        (__file__, {}, zw.FormatError, "not NetCDF, HDF5 or TIFF"),
        ("*.nc", {}, ValueError, "name the dimension"),
        ("*.nc", {"concat": ["time", "time"]}, ValueError, "distinct"),
        ("a.nc", {"order": "name"}, ValueError, "order must be"),
        ("a.nc", {"workers": 0}, ValueError, "workers must be"),
        ("a.nc", {"variables": ["v", "w"]}, KeyError, "no file has the variable 'w'"),
        ("a.nc", {"group": "g"}, zw.FormatError, "a.nc has no group 'g'"),
        ("a.nc", {"concat_dim": "time"}, TypeError, "concat_dim"),
        ("a.nc", {"coords": {"time": [1, 2]}}, ValueError, "concat does not name"),
        ("*.nc", {"concat": "time", "coords": {"time": [1, 2]}}, ValueError, "a.nc, which has 2 steps"),
        ("*.nc", {"concat": "time", "coords": {"time": [1]}}, ValueError, "2 files with 3 steps"),
        ("*.nc", {"concat": "run", "coords": {"run": "ab"}}, TypeError, "a list of values"),
        ("*.nc", {"concat": "time", "coords": {"time": [1, 2, "c"]}}, ValueError, "all numbers"),
        ("*.nc", {"concat": "time", "coords": {"time": dates("2000", "2001", "NaT")}}, ValueError, "missing"),
        ("*.nc", {"concat": "time", "coords": {"time": [1, 2, 2]}}, zw.ConcatError, "repeat"),
    ],
)
def test_bad_arguments(files, arguments, error, message):
    write("a.nc", [0, 1]), write("b.nc", [2])
    with pytest.raises(error, match=message):
        zw.scan(files, **arguments)


def write_tree(name, time):
    with netCDF4.Dataset(name, "w") as file:
        file.createDimension("time", 1)
        for path in ("time", "time_bounds", "height", "v", "other", "g/v", "g/h/w", "gg/u"):
            file.createVariable(path, "i4", ["time"])[:] = time
        file["time"].setncatts({"bounds": "time_bounds", "units": f"days since 200{time}-01-01"})
        file["v"].coordinates, file["g"].title = "height", "inner"
    return name


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"variables": "v"}, "time time_bounds height v"),
        ({"variables": ["v"], "drop": ["height", "absent"]}, "time time_bounds v"),
        ({"variables": "/g/h"}, "time time_bounds g g/h g/h/w"),
        ({"drop": ["g", "other"]}, "time time_bounds height v gg gg/u"),
        ({"group": "/g"}, "v time h h/w"),
        ({"group": "g", "variables": "h/w"}, "time h h/w"),
    ],
)
def test_choosing_variables(arguments, expected):
    root = zw.scan([write_tree("a.nc", 2), write_tree("b.nc", 1)], concat="time", **arguments)
    assert [path for path, _ in root.walk()] == expected.split()
    assert root[expected.split()[-1]][...].tolist() == [1, 2]
    assert root.attrs == ({"title": "inner"} if "group" in arguments else {})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([20, 10], [10, 20]),
        (np.array([0.5, -1], "f4"), [-1, 0.5]),
        (np.array(["2001-02", "2001-01"], "M8[M]"), dates("2001-01-01", "2001-02-01")),
        ([datetime.date(2001, 1, 2), datetime.datetime(1960, 1, 1, 6)], dates("1960-01-01T06", "2001-01-02")),
        (pd.to_datetime([10**18 + 1, 10**18]), np.array([10**18, 10**18 + 1], "M8[ns]")),
        (
            [datetime.datetime.fromisoformat(f"2001-01-01T12:00{zone}") for zone in ("+00:00", "+02:00")],
            dates("2001-01-01T10", "2001-01-01T12"),
        ),
        (lambda path: np.datetime64(f"200{'ba'.index(path[0])}"), dates("2000", "2001")),
        ([datetime.timedelta(days=1), np.timedelta64(6, "h")], np.array([6, 24], "m8[h]").astype("m8[s]")),
    ],
)
def test_coords_label_and_order_a_new_dimension(given, expected):
    found = dataset(zw.scan(write_maps("a.nc", "b.nc"), concat="run", coords={"run": given}))
    assert_array_equal(found["run"], expected)
    assert found["run"].dtype.kind == np.asarray(expected).dtype.kind
    assert (found["v"].dims, found["v"].values[:, 0].tolist()) == (("run", "x"), [1, 0])


@pytest.mark.parametrize(
    "given",
    [
        {10, 3},
        {"a.nc": 1, "b.nc": 2},
        [2**63 + 1, 1],
        [2**53 + 1, 0.5],
        [np.timedelta64(1, "h"), 5],
        [np.datetime64("2000-01-01T00:00:00.000000001"), np.datetime64("3000-01-01")],
        np.ma.array([1, 2], mask=[False, True]),
    ],
    ids=str,
)
def test_coords_that_would_change_or_lose_their_order_are_refused(given):
    with pytest.raises((TypeError, ValueError), match=r"coords\['run'\] must be"):
        zw.scan(write_maps("a.nc", "b.nc"), concat="run", coords={"run": given}, order="given")


def test_strings_keep_the_order_given_and_a_function_gets_paths_as_they_were_given():
    files = map(Path, write_maps("z.nc", "a.nc"))
    root = zw.scan(files, concat="run", coords={"run": lambda path: path.stem})
    assert (root["run"][...].tolist(), column(root)) == (["z", "a"], [0, 1])


@pytest.mark.parametrize("given", [[7, 8, 5], [[7, 8], 5], {"a.nc": np.array([7, 8]), "b.nc": [5]}.get])
def test_coords_replace_the_files_own(given):
    root = zw.scan([write("a.nc", [0, 1]), write("b.nc", [0], [9])], concat="time", coords={"time": given})
    assert (root["time"][...].tolist(), root["time"].attrs, column(root)) == ([5, 7, 8], {}, [9, 0, 1])


@pytest.mark.parametrize("arguments", [{"coords": {"time": [0, 1]}}, {"drop": "time"}], ids=str)
def test_bounds_keep_their_meaning_when_their_coordinate_is_replaced_or_dropped(arguments):
    root = zw.scan([write_tree("a.nc", 1), write_tree("b.nc", 2)], concat="time", **arguments)
    assert_array_equal(dataset(root)["time_bounds"], dates("2001-01-02", "2002-01-03"))


def test_appending_month_by_month_equals_scanning_all():
    files = write_archive("archive")
    zw.scan(files[1], concat="time").save("all.zw")
    for file in [*files[2:], files[0]]:
        zw.scan([zw.open("all.zw"), file], concat="time").save("all.zw", overwrite=True)
    xr.testing.assert_identical(dataset("all.zw"), dataset(zw.scan(files, concat="time")))
    xr.testing.assert_allclose(
        dataset("all.zw"), xr.concat([xr.load_dataset(file) for file in files], "time")
    )


def test_appending_opens_no_earlier_file_and_is_checked():
    zw.scan([write("a.nc", [0]), write("b.nc", [1])], concat="time").save("all.zw")
    os.rename("a.nc", "away")
    root = zw.scan(["all.zw", write("c.nc", [2])], concat="time")
    os.rename("away", "a.nc")
    assert column(root) == [0, 1, 2]
    for bad in (write("d.nc", [1]), write("e.nc", [3], x=(5.0, 6.0))):
        with pytest.raises(zw.ConcatError, match=rf"all\.zw.*{bad}"):
            zw.scan(["all.zw", bad], concat="time")


def test_appending_to_a_stack():
    files, by_name = (
        write_maps("2001.nc", "2002.nc", "2003.nc"),
        {"year": lambda path: np.datetime64(path[:4])},
    )
    root = zw.scan(files[0], concat="year", coords=by_name)
    for file in files[1:]:
        root = zw.scan([root, file], concat="year", coords=by_name)
    assert_array_equal(dataset(root)["year"], dates("2001", "2002", "2003"))
    assert column(root) == [0, 1, 2]


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("replace", [os.replace, shutil.copyfile])
def test_a_source_replaced_by_one_of_the_same_size_is_stale(form, replace):
    write("b.nc", [0], [2], format=form)
    root = zw.scan(write("a.nc", [0], [1], format=form))
    root.save("a.zw")
    assert (column(root), os.path.getsize("a.nc")) == ([1], os.path.getsize("b.nc"))
    replace("b.nc", "a.nc")
    for stale in (root, zw.open("a.zw")):
        with pytest.raises(zw.StaleSourceError, match=r"a\.nc"):
            column(stale)
    assert column(zw.open("a.zw", verify=False)) == [2]


def test_a_source_that_changes_while_it_is_scanned_is_stale(monkeypatch):
    from zarrweave.scanning import single

    build = single._build
    monkeypatch.setattr(single, "_build", lambda *given: (build(*given), os.utime("a.nc", (1, 1)))[0])
    with pytest.raises(zw.StaleSourceError):
        zw.scan(write("a.nc", [0]))


def test_small_coordinates_are_inlined_and_large_ones_are_not():
    root = zw.scan(write("a.nc", [0], x=np.arange(5000.0)))
    assert [len(root[name].sources) for name in ("time", "x", "v")] == [0, 1, 1]


def series(time, values, **encoding):
    return xr.Dataset({"v": xr.Variable("time", values, encoding=encoding)}, {"time": [time]})


def moment(value, units="days since 2000-01-01", **bounds):
    attrs = {"units": units} | ({"bounds": min(bounds)} if bounds else {})
    variables = {name: (("time", "nv"), [pair]) for name, pair in bounds.items()}
    return xr.Dataset(variables, {"time": ("time", [value], attrs)})


AWKWARD = {
    "a boolean that one lacks": [series(0, [False], _FillValue=-1), xr.Dataset(coords={"time": [1]})],
    "durations in two resolutions": [
        series(0, np.array([86400], "m8[s]")),
        series(1, np.array([864 * 10**11], "m8[ns]")),
    ],
    "and in two units": [series(0, np.array([86400], "m8[s]")), series(1, np.array([36 * 10**11], "m8[ns]"))],
    "bounds that the first lacks": [moment(0), moment(2, tb=[2.0, 3.0])],
    "bounds of two names": [moment(0, a=[0.0, 1.0]), moment(2, "days since 2001-01-01", b=[2.0, 3.0])],
    "exact times after floats": [
        moment(0.0, "days since 1900-01-01"),
        moment(20, "milliseconds since 2020-01-01"),
    ],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_files_join_as_in_xarray(name):
    for number, part in enumerate(AWKWARD[name]):
        part.to_netcdf(f"{number}.nc", engine="netcdf4")
    expected = xr.concat([xr.load_dataset(f"{n}.nc") for n in range(2)], "time", data_vars="all")
    xr.testing.assert_equal(dataset(zw.scan("*.nc", concat="time")), expected)


def test_characters_in_two_encodings_are_refused():
    for time, encoding in enumerate(["utf-8", "latin-1"]):
        series(time, ["ab"], dtype="S1", _Encoding=encoding).to_netcdf(f"{time}.nc", engine="netcdf4")
    with pytest.raises(zw.ConcatError, match="_Encoding"):
        zw.scan("*.nc", concat="time")
