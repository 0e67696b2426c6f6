"""Joined values mean what xarray makes of each part alone."""

import numpy as np
import pytest
import xarray as xr
from building import assert_same, described, noise
from hypothesis import given
from hypothesis import strategies as st

import zarrweave as zw

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
CFTIME = {"decode_times": xr.coders.CFDatetimeCoder(use_cftime=True)}


def group(variables, file=None):
    """A group from xarray's form of variables: name to dimensions, values and attributes."""
    dataset = xr.Dataset(variables)
    arrays = {
        name: described(v.values, attrs=v.attrs, dims=v.dims, file=file)
        for name, v in dataset.variables.items()
    }
    return zw.Group(arrays)


def opened(node, **decoding):
    return xr.open_dataset(node, engine="zarrweave", **decoding)


@st.composite
def packed_parts(draw):
    dtype = np.dtype(draw(st.sampled_from(["i1", "u1", "<i2", ">i2", "i4", "f4", "f8"])))
    values, attrs = (
        noise((6,), dtype, draw(st.integers(0, 9)))
        * draw(st.sampled_from([1, -1]) if dtype.kind != "u" else st.just(1)),
        {},
    )
    width = draw(st.sampled_from([np.float32, np.float64]))
    for name, choices in [("scale_factor", [0.1, 2]), ("add_offset", [273.15, -1])]:
        if draw(st.booleans()):
            attrs[name] = width(draw(st.sampled_from(choices)))
    if draw(st.booleans()):
        attrs["_FillValue"] = values[draw(st.integers(0, 1))]
    # xarray rounds large integers to float32 before it masks them; see the test of that below.
    if dtype.kind == "i" and (dtype.itemsize < 4 or width is np.float64) and draw(st.booleans()):
        attrs["_Unsigned"] = "true"
    elif draw(st.booleans()):
        attrs["missing_value"] = values[2:4]
    return {"v": ("t", values.astype(dtype), attrs)}


@given(st.lists(packed_parts(), min_size=1, max_size=4))
def test_packing_and_masks_match_xarray_to_the_bit_however_joins_nest(parts):
    native = [xr.Dataset(part)["v"] for part in parts]
    native = [part.astype(part.dtype.newbyteorder("="), keep_attrs=True).to_dataset() for part in native]
    expected = np.concatenate([xr.decode_cf(part)["v"].values for part in native])
    groups = list(map(group, parts))
    appended = groups[0]
    for part in groups[1:]:
        zw.concat([appended, part], dim="t").save("all.zw", overwrite=True)
        appended = zw.open("all.zw")
    for joined in (zw.concat(groups, dim="t"), appended):
        np.testing.assert_array_equal(opened(joined)["v"].values, expected)
        np.testing.assert_array_equal(joined["v"].unpacked()[...], expected)
    if len(parts) <= 2:
        assert opened(joined)["v"].dtype == expected.dtype


@given(packed_parts())
def test_the_engine_unpacks_exactly_as_xarray_does(part):
    ours, theirs = opened(group(part))["v"], xr.decode_cf(opened(group(part), mask_and_scale=False))["v"]
    xr.testing.assert_identical(ours, theirs)
    assert ours.dtype == theirs.dtype
    np.testing.assert_equal(ours.encoding, theirs.encoding)


def test_each_part_has_its_own_scale():
    first = described(
        np.array([100], "i2"), attrs={"scale_factor": 0.5, "valid_range": [0, 200], "long_name": "t"}
    )
    second = described(
        np.array([100], "i2"), attrs={"scale_factor": 2, "add_offset": 10, "valid_range": [0, 200]}
    )
    joined = zw.concat([first, second])
    assert (joined[...].tolist(), joined.attrs) == ([50, 210], {"long_name": "t"})
    assert zw.concat([first, first])[...].tolist() == [100, 100]
    assert zw.concat([first, first]).attrs == first.attrs


def test_each_part_is_masked_by_its_own_marker():
    first = described(np.array([-1, 5], "i2"), attrs={"_FillValue": -1})
    second = described(
        np.array([-1, -9, 0, 0], "i2"), (2,), attrs={"_FillValue": -9}, fill=-9, missing=[(1,)]
    )
    assert_same(zw.concat([first, second])[...], np.array([np.nan, 5, -1, np.nan, np.nan, np.nan], "f4"))


def test_a_shared_marker_survives_promotion():
    parts = [described(np.array([-1, 5], dtype), attrs={"_FillValue": -1}) for dtype in ("i2", "i4")]
    assert (zw.concat(parts).dtype, zw.concat(parts).marker) == ("i4", -1)


def test_a_masked_integer_that_no_float_holds_is_an_error():
    parts = [described(np.array([7, 2**60 + 1]), attrs={"_FillValue": marker}) for marker in (2**60 + 1, -1)]
    joined = zw.concat(parts)
    np.testing.assert_array_equal(joined[:3], [7, np.nan, 7])
    with pytest.raises(zw.ConcatError, match=str(2**60 + 1)):
        joined[3]


def monthly(units, calendar, times, dtype="i4"):
    times = np.array(times, dtype)
    attrs = {"units": units, "bounds": "bounds"} | ({"calendar": calendar} if calendar else {})
    return {
        "time": ("time", times, attrs),
        "bounds": (("time", "side"), np.stack([times, times + 1], axis=1)),
    }


epochs = st.builds(
    "{} since {}-{}-{}{}".format,
    st.sampled_from(["days", "hours", "minutes", "seconds"]),
    st.sampled_from(["0001", "1581", "1583", "1900", "2000", "2001"]),
    st.integers(1, 12),
    st.integers(1, 28),
    st.sampled_from(["", " 00:00:00", "T06:30:00Z", " 12:00:01.5", " 00:00:00 +02:00"]),
)


@given(
    st.sampled_from(CALENDARS),
    st.lists(st.tuples(epochs, st.sampled_from(["i4", "i8", "f4"])), min_size=2, max_size=3),
)
def test_times_and_their_bounds_match_cftime_in_every_calendar(calendar, encodings):
    parts = [monthly(units, calendar, [0, 59], dtype) for units, dtype in encodings]
    expected = [xr.decode_cf(xr.Dataset(part), **CFTIME) for part in parts]
    joined = zw.concat([zw.concat(map(group, parts[:2]), dim="time"), *map(group, parts[2:])], dim="time")
    for name in ("time", "bounds"):
        np.testing.assert_array_equal(
            opened(joined, **CFTIME)[name], np.concatenate([part[name] for part in expected])
        )


def test_hours_then_days_become_one_unit_with_no_rounding():
    parts = [
        monthly("days since 2000-01-01", None, [0]),
        monthly("hours since 2000-02-01", "gregorian", [0, 1]),
    ]
    joined = zw.concat(map(group, parts), dim="time")
    assert joined["time"].attrs["units"] == "hours since 2000-01-01"
    assert (joined["time"][...].tolist(), joined["bounds"][0].tolist()) == ([0, 744, 745], [0, 24])


@pytest.mark.parametrize(
    ("epoch", "minutes"),
    [("2000-01-02 00:00:00 -600", 1800), ("2000-1-2 0:0 +0530", 1110), ("2000-01-02 00:00:00 0:00", 1440),
     ("20000102", 1440), ("2000/01/02 01:00 UTC", 1500)],
)  # fmt: skip
def test_spellings_of_an_epoch(epoch, minutes):
    parts = [described([0], attrs={"units": f"minutes since {since}"}) for since in ("2000-01-01", epoch)]
    assert zw.concat(parts)[1] == minutes


def test_whole_times_are_never_rounded_to_join_floats():
    floats = described([0.5], attrs={"units": "days since 2000-01-01"})
    joined = zw.concat([floats, described([0, 1], attrs={"units": "nanoseconds since 2020-01-01"})])
    assert joined[1] == 7305 * 86400e9
    with pytest.raises(zw.ConcatError, match="exact"):
        joined[2]


def test_real_parts_join_complex_ones_unless_they_are_masked():
    tail = described(np.array([1j], "c8"))
    assert zw.concat([described(np.ones(1, "f4"), attrs={"_FillValue": np.nan}), tail])[...].tolist() == [
        1,
        1j,
    ]
    with pytest.raises(zw.ConcatError, match=r"masked.*part 0.*part 1"):
        zw.concat([described(np.ones(1, "f4"), attrs={"_FillValue": -9}), tail])


def test_missing_times_stay_missing():
    first = described(
        np.array([1, -1], "i4"), attrs={"units": "days since 2000-01-01", "_FillValue": -1}, dims=["n"]
    )
    second = described(np.array([-1, -(2**63)]), attrs={"units": "days since 2000-01-11"}, dims=["n"])
    times = opened(zw.concat([first, second]))["data"].values
    np.testing.assert_array_equal(times, np.array(["2000-01-02", "NaT", "2000-01-10", "NaT"], "M8[D]"))


@pytest.mark.parametrize(
    ("first", "second"), [("standard", "gregorian"), ("noleap", "365_day"), ("366_day", "ALL_LEAP")]
)
def test_calendars_with_two_names(first, second):
    parts = [
        group(monthly("days since 2000-01-01", calendar, [n])) for n, calendar in enumerate([first, second])
    ]
    assert zw.concat(parts, dim="time")["time"][...].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({"units": "K"}, {"units": "degC"}, "units"),
        ({"units": "days since 2000-01-01"}, {}, "units"),
        ({"units": "months since 2000-01-01"}, {"units": "months since 2001-01-01"}, "units"),
        (
            {"units": "days since 2000-01-01"},
            {"units": "days since 2000-01-01", "calendar": "noleap"},
            "calendar",
        ),
        ({"scale_factor": "2"}, {}, "scale_factor"),
    ],
)
def test_refusals_name_the_attribute_and_both_files(first, second, named):
    parts = [group({"v": ("t", [1], attrs)}, file) for attrs, file in [(first, "a.nc"), (second, "b.nc")]]
    with pytest.raises(zw.ConcatError, match=rf'"{named}".*a\.nc.*b\.nc'):
        zw.concat(parts, dim="t")


def test_coordinates_off_the_joined_axis_must_agree():
    def part(lat, file):
        return group({"v": (("t", "lat"), [[1, 2]]), "lat": ("lat", lat)}, file)

    with pytest.raises(zw.ConcatError, match=r'"lat".*a\.nc\) has 10.0 at position 0.*b\.nc\) has 20.0'):
        zw.concat([part([10.0, 20], "a.nc"), part([20.0, 10], "b.nc")], dim="t")
    close = [part(np.array([0.1, 0.2], dtype), "a.nc") for dtype in ("f8", "f4")]
    with pytest.raises(zw.ConcatError, match="tolerance"):
        zw.concat(close, dim="t")
    assert zw.concat(close, dim="t", tolerance=1e-6)["lat"][...].tolist() == [0.1, 0.2]


def test_coordinates_of_unlike_types_are_compared_by_value():
    parts = [
        group({"v": (("t", "x"), [[1, 2]]), "x": ("x", np.array([0, 1], dtype))}) for dtype in ("i8", "f8")
    ]
    assert zw.concat(parts, dim="t")["x"][...].tolist() == [0, 1]


def test_a_variable_without_the_dimension_gains_it_only_if_it_differs():
    def part(n):
        return group(
            {"v": ("t", [0] * n), "same": ("x", [1.0, np.nan]), "field": ("x", [n, 0]), "scalar": ((), n)}
        )

    joined = zw.concat([zw.concat([part(1), part(1)], dim="t"), part(2)], dim="t")
    assert joined["same"].dims == ("x",)
    assert (joined["field"].dims, joined["field"][:, 0].tolist()) == (("t", "x"), [1, 1, 2, 2])
    assert zw.concat([joined, part(1)], dim="t")["scalar"][...].tolist() == [1, 1, 2, 2, 1]


def test_a_variable_that_a_part_lacks():
    extras = {"float": ("t", [1.5]), "marked": ("t", [3], {"_FillValue": -1}), "static": ((), 2.0)}
    parts = [group({"v": ("t", [0, 0])}, "a.nc"), group({"v": ("t", [0])} | extras, "b.nc")]
    joined = zw.concat(parts, dim="t")
    np.testing.assert_array_equal(joined["float"][...], [np.nan, np.nan, 1.5])
    np.testing.assert_array_equal(joined["static"][...], [np.nan, np.nan, 2])
    assert joined["marked"][...].tolist() == [-1, -1, 3]
    with pytest.raises(zw.ConcatError, match=r'"count": part 1.*part 0'):
        zw.concat([parts[0], group({"v": ("t", [0]), "count": ("t", [3])})], dim="t")


def test_subgroups_are_joined_too():
    parts = [zw.Group({"t": group({"t": ("t", [n])})["t"], "sub": group({"s": ((), n)})}) for n in range(2)]
    assert zw.concat(parts, dim="t")["sub/s"][...].tolist() == [0, 1]


def test_stacking_groups_keeps_the_new_dimension_even_for_identical_parts():
    part = group({"v": ("x", [1, 2]), "x": ("x", [10, 20])})
    stacked = zw.stack([part, part, part], dim="member")
    assert (stacked["v"].dims, stacked["v"].shape, stacked["x"].shape) == (("member", "x"), (3, 2), (2,))


def test_a_mosaic_of_groups():
    whole = xr.Dataset({"v": (("y", "x"), noise((5, 7), "f4"))}, {"y": np.arange(5), "x": np.arange(7)})
    tiles = [[group(whole.isel(y=y, x=x).variables) for x in np.s_[:3, 3:]] for y in np.s_[:2, 2:]]
    xr.testing.assert_identical(opened(zw.block(tiles)), whole)


def test_a_scalar_that_differs_in_one_row_of_a_mosaic_gains_both_dimensions():
    tiles = [[group({"v": (("y", "x"), [[0, 0]]), "s": ((), s)}) for s in row] for row in [[1, 1], [1, 2]]]
    scalar = zw.block(tiles, dims=["y", "x"])["s"]
    assert (scalar.dims, scalar[...].tolist()) == (("y", "x"), [[1, 1, 1, 1], [1, 1, 2, 2]])


@pytest.mark.parametrize(
    ("values", "attrs"),
    [(np.array([-2], "i1"), {"_Unsigned": "true", "missing_value": 255}), ([1j], {}),
     (np.array([0], "M8[s]"), {}), (np.array(["a"]), {"_FillValue": "?"})],
)  # fmt: skip
def test_a_gap_is_missing_whatever_the_type(values, attrs):
    parts = [group({"t": ("t", [0]), "v": ("t", values, attrs)}), group({"t": ("t", [1])})]
    assert opened(zw.concat(parts, dim="t"))["v"].isnull().values.tolist() == [False, True]


def test_xarrays_own_type_attribute_holds_only_for_its_part():
    flags = [
        group({"v": ("t", np.array([n], "i1"), attrs)}) for n, attrs in [(1, {"dtype": "bool"}), (7, {})]
    ]
    assert opened(zw.concat(flags, dim="t"))["v"].values.tolist() == [1, 7]
    leads = [
        group({"v": ("t", [2], {"units": unit, "dtype": "timedelta64[s]"})}) for unit in ("days", "hours")
    ]
    np.testing.assert_array_equal(opened(zw.concat(leads, dim="t"))["v"], np.array([48, 2], "m8[h]"))


def test_a_value_that_only_rounds_to_the_marker_is_not_masked():
    attrs = {"scale_factor": np.float32(1), "_FillValue": np.int32(-2), "_Unsigned": "true"}
    values = group({"v": ("t", np.int32([-2, -3]), attrs)})["v"].unpacked()[...]
    np.testing.assert_array_equal(values, np.float32([np.nan, 2**32 - 3]))


def test_an_unsigned_mark_that_meant_nothing_is_not_applied_to_a_wider_type():
    byte = described(np.array([200], "u1"), attrs={"_Unsigned": "true"}, dims=["x"])
    joined = zw.concat([byte, described(np.array([-5], "i2"), dims=["x"])])
    assert opened(zw.Group({"v": joined})).v.values.tolist() == joined.unpacked()[:].tolist() == [200, -5]


@pytest.mark.parametrize("dtype", ["i2", "i4"])
def test_a_part_that_is_unpacked_stays_so(dtype):
    first, second = (described(np.array([1, -9], kind), attrs={"_FillValue": -9}) for kind in ("i2", dtype))
    for other in second, second.unpacked():
        np.testing.assert_array_equal(zw.concat([first.unpacked(), other])[:], [1, np.nan, 1, np.nan])


def test_true_is_one_whatever_byte_spells_it():
    flags = described(np.array([0, 255, 2], "u1").view(bool))
    assert zw.concat([flags, described(np.array([7], "i2"))])[:].tolist() == [0, 1, 1, 7]


def test_a_numeric_marker_of_datetimes_is_not_rescaled():
    parts = [described(np.array([-1, 5], f"M8[{unit}]"), attrs={"_FillValue": -1}) for unit in ("s", "ms")]
    with pytest.raises(zw.ConcatError, match="_FillValue"):
        zw.concat(parts)


def test_an_integer_differs_from_the_float_that_it_rounds_to():
    parts = [group({"t": ("t", [n]), "id": ("k", [id])}) for n, id in enumerate([2.0**53, 2**53 + 1])]
    with pytest.raises(zw.ConcatError, match="no data type holds"):
        zw.concat(parts, dim="t")


def test_a_dimension_that_an_array_has_twice_is_not_joined():
    square = described(np.eye(2), dims=["t", "t"])
    with pytest.raises(zw.ConcatError, match="twice"):
        zw.concat([square, square], dim="t")


def test_a_made_up_dimension_name_is_not_trusted_across_files():
    first = group({"a": (("phony_dim_0", "phony_dim_1"), np.ones((2, 3))), "b": ("phony_dim_1", np.ones(3))})
    second = group({"a": (("phony_dim_0", "phony_dim_1"), np.ones((3, 3))), "b": ("phony_dim_0", np.ones(3))})
    with pytest.raises(zw.ConcatError, match="each file's lengths"):
        zw.concat([first, second], dim="phony_dim_0")


@pytest.mark.parametrize("tolerance", [-1, np.nan])
def test_a_tolerance_is_a_distance(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        zw.concat([group({"t": ("t", [n])}) for n in range(2)], dim="t", tolerance=tolerance)


@pytest.mark.parametrize(
    ("dtype", "ours", "theirs"),
    [
        ("c16", {"_FillValue": [1e20, 0]}, {"_FillValue": [1e20, 0]}),
        ("c8", {}, {"missing_value": [np.nan, 1e20]}),
    ],
)
def test_complex_parts_whose_markers_would_change_meaning_are_refused(dtype, ours, theirs):
    parts = described(np.array([1e20], "c8"), attrs=ours), described(np.array([1e20], dtype), attrs=theirs)
    with pytest.raises(zw.ConcatError, match="not a real number"):
        zw.concat(parts)


def test_complex_parts_keep_a_marker_that_both_types_hold():
    parts = [described(np.array([-9, 1j], dtype), attrs={"_FillValue": [-9, 0]}) for dtype in ("c8", "c16")]
    np.testing.assert_array_equal(opened(zw.Group({"v": zw.concat(parts)})).v, [np.nan, 1j, np.nan, 1j])
