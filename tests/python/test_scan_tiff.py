"""TIFF and GeoTIFF, against the values that were written."""

import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import zarrweave as zw

COMPRESSIONS = [None, "zlib", "deflate", "lzw", "packbits", "zstd", "lzma"]


def check(values, path="a.tif", **settings):
    tifffile.imwrite(path, values, **settings)
    array = zw.scan(path)["data"]
    assert_array_equal(array[...], values, strict=True)
    return array


@given(st.data())
def test_random_files(data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    dtype, compression = (
        np.dtype(one_of(*["u1", "i1", "u2", "i2", "i4", "u8", "f2", "f4", "f8", "c8"])),
        one_of(*COMPRESSIONS),
    )
    settings = {"compression": compression, "byteorder": one_of("<", ">"), "bigtiff": one_of(False, True)}
    settings |= one_of({"tile": (16, 32)}, {"rowsperstrip": data.draw(st.integers(1, 50))})
    if compression not in (None, "packbits") and dtype.kind != "c" and dtype != "u8":
        settings["predictor"] = one_of(True, False)
    shape = [data.draw(st.integers(2, 40)), data.draw(st.integers(2, 40))]
    if planes := one_of(None, "contig", "separate"):
        shape.insert(0 if planes == "separate" else 2, one_of(2, 3))
    shape = one_of([], [1], [5], [2, 3]) + shape
    values = np.random.default_rng(0).integers(0, 30000, shape).astype(dtype)
    with tempfile.TemporaryDirectory() as folder:
        check(values, Path(folder, "a.tif"), photometric="minisblack", planarconfig=planes, **settings)


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("most", [2, 256])
def test_large_strips(compression, most):
    values = np.random.default_rng(0).integers(0, most, (500, 700), "u1")
    check(values, compression=compression, rowsperstrip=300)


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits", "tiff_adobe_deflate"])
def test_files_from_libtiff(compression):
    image = pytest.importorskip("PIL.Image")
    values = np.random.default_rng(0).normal(size=(300, 200)).round(1).astype("f4")
    for predictor in [1] if compression == "packbits" else [1, 2, 3]:
        image.fromarray(values).save("a.tif", compression=compression, tiffinfo={317: predictor})
        assert_array_equal(zw.scan("a.tif")["data"][...], values)


def test_the_grid_declares_a_short_last_strip():
    array = check(np.arange(30, dtype="u2").reshape(10, 3), rowsperstrip=4, compression="zlib")
    assert [chunk.stored_shape for chunk in array.plan()] == [(4, 3), (4, 3), (2, 3)]


def test_any_other_short_strip_is_an_error():
    strips = (zlib.compress(bytes(3 * rows)) for rows in (4, 2, 2))
    tifffile.imwrite("a.tif", strips, shape=(10, 3), dtype="u1", rowsperstrip=4, compression="zlib")
    with pytest.raises(zw.ChunkError):
        zw.scan("a.tif")["data"][5]


@pytest.mark.parametrize(("dtype", "predictor"), [("u1", 2), ("i4", 2), ("f4", 3), ("f8", 3)])
@pytest.mark.parametrize("byteorder", "<>")
def test_interleaved_colours_with_a_predictor(dtype, predictor, byteorder):
    values = np.random.default_rng(0).uniform(0, 255, (20, 35, 3)).astype(dtype)
    array = check(
        values, photometric="rgb", compression="lzw", predictor=predictor, tile=(16, 16), byteorder=byteorder
    )
    assert array.dims == ("y", "x", "band")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_unwritten_tiles_are_missing(compression):
    tiles = iter([np.ones((16, 16), "i2"), None, None, np.full((16, 16), 2, "i2")])
    nodata = [(42113, "s", 0, "-9")]
    tifffile.imwrite(
        "a.tif", tiles, shape=(32, 32), dtype="i2", tile=(16, 16), extratags=nodata, compression=compression
    )
    array = zw.scan("a.tif")["data"]
    assert array[::16, ::16].tolist() == [[1, -9], [-9, 2]]
    assert (array.manifest.counts["missing_chunks"], array.marker) == (2, -9)


def geotags(left=100, top=50, epsg=32633, raster=1, metadata=None):
    keys = [1, 1, 0, 2, 1025, 0, 1, raster, 3072, 0, 1, epsg]
    tags = [(33550, "d", 3, (10, 5, 0)), (33922, "d", 6, (0, 0, 0, left, top, 0)), (34735, "H", 12, keys)]
    items = "".join(
        f'<Item name="X" sample="{band}" role="{role}">{x}</Item>' for band, role, x in metadata or ()
    )
    return tags + [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")] * bool(items)


def test_overviews_and_further_images_are_groups():
    values = np.arange(64 * 32, dtype="u2").reshape(64, 32)
    with tifffile.TiffWriter("a.tif") as file:
        file.write(values, tile=(16, 16), extratags=geotags(), metadata=None)
        file.write(values[::2, ::2], tile=(16, 16), subfiletype=1, metadata=None)
        file.write(np.ones((5, 7), "f4"), metadata=None)
    root = zw.scan("a.tif")
    assert_array_equal(root["overview_1/data"][...], values[::2, ::2])
    assert root["image_1/data"].shape == (5, 7)
    assert (root["x"][:2].tolist(), root["y"][:2].tolist()) == ([105, 115], [47.5, 42.5])
    assert (root["overview_1/x"][:2].tolist(), root["epsg"][()]) == ([110, 130], 32633)


def write_pages(*pages):
    """Each is a shape, its tags, and whether it is an overview."""
    with tifffile.TiffWriter("a.tif") as file:
        for shape, tags, is_reduced in pages:
            file.write(np.full(shape, 8, "u2"), metadata=None, extratags=tags, subfiletype=int(is_reduced))
    return xr.open_groups(zw.scan("a.tif"), engine="zarrweave")


@pytest.mark.parametrize("is_placed", [True, False])
@pytest.mark.parametrize("shapes", [[(13, 5)], [(51, 19), (7, 3), (1, 1)], [(13, 5), (7, 3)]], ids=str)
def test_overviews_by_any_factor_mean_what_their_image_does(shapes, is_placed):
    tags = geotags(metadata=[(0, "scale", 0.5)])[0 if is_placed else -1 :]
    groups = write_pages(((101, 37), tags, False), *((shape, [], True) for shape in shapes))
    overviews = [groups[f"/overview_{n + 1}"]["data"] for n in range(len(groups) - 1)]
    assert [(data.shape, data.values[0, 0]) for data in overviews] == [(shape, 4) for shape in shapes]


def test_an_overview_belongs_to_the_image_before_it_and_keeps_what_it_states():
    first, second, own = (geotags(metadata=[(0, "scale", scale)]) for scale in (2, 3, 4))
    groups = write_pages(
        ((64, 64), first, False), ((96, 96), second, False), ((32, 32), [], True), ((8, 8), own[-1:], True)
    )
    found = {path: group["data"].values[0, 0] for path, group in groups.items()}
    assert found == {"/": 16, "/image_1": 24, "/image_1/overview_1": 24, "/image_1/overview_2": 32}


def test_a_mask_is_no_page_of_a_stack():
    write_pages(((4, 4), [], False), ((4, 4), [], True))
    with tifffile.TiffFile("a.tif", mode="r+b") as file:
        file.pages[1].tags["NewSubfileType"].overwrite(4)
    with pytest.raises(zw.FormatError, match="page 1 differs"):
        zw.scan("a.tif")


def test_images_in_other_units_are_not_joined():
    for units in ("K", "degC"):
        check(np.ones((2, 2), "f4"), f"{units}.tif", extratags=geotags(metadata=[(0, "unittype", units)]))
    with pytest.raises(zw.ConcatError, match="units"):
        zw.scan("*.tif", concat="time")


def test_a_pixel_scale_of_zero_places_nothing():
    check(np.ones((2, 2), "u1"), extratags=[(33550, "d", 3, (0, 0, 0)), geotags()[1]])
    assert zw.scan("a.tif").keys() == ["data"]


def test_a_mosaic_joins_the_overviews_too():
    for column in (1, 0):
        with tifffile.TiffWriter(f"{column}.tif") as file:
            file.write(np.full((32, 32), column, "u1"), extratags=geotags(left=320 * column), metadata=None)
            file.write(np.full((16, 16), column + 5, "u1"), subfiletype=1, metadata=None)
    overview = zw.scan(["1.tif", "0.tif"], concat=["y", "x"])["overview_1"]
    assert overview["data"][0].tolist() == [5] * 16 + [6] * 16
    assert overview["x"][...].tolist() == list(range(10, 640, 20))


def test_a_last_strip_with_padding_is_an_error():
    strips = (zlib.compress(bytes(3 * 4)) for _ in range(3))
    tifffile.imwrite("a.tif", strips, shape=(10, 3), dtype="u1", rowsperstrip=4, compression="zlib")
    with pytest.raises(zw.ChunkError):
        zw.scan("a.tif")["data"][9]


def test_a_tie_point_may_be_a_pixels_centre():
    check(np.zeros((2, 2), "u1"), extratags=geotags(raster=2))
    assert zw.scan("a.tif")["x"][...].tolist() == [100, 110]


def test_a_rotated_image_has_a_transform_and_no_coordinates():
    matrix = [3, 4, 0, 100, 4, -3, 0, 50, 0, 0, 0, 0, 0, 0, 0, 1]
    check(np.zeros((2, 2), "u1"), extratags=[(34264, "d", 16, matrix)])
    root = zw.scan("a.tif")
    assert (root.keys(), root["transform"][...].tolist()) == (
        ["data", "transform"],
        [[3, 4, 100], [4, -3, 50]],
    )


def test_a_mosaic_is_placed_by_its_georeferencing():
    whole = np.random.default_rng(0).integers(0, 999, (30, 50), "u2")
    for number, (rows, columns) in enumerate(
        [(np.s_[9:], np.s_[20:]), np.s_[:9, :20], np.s_[9:, :20], np.s_[:9, 20:]]
    ):
        tags = geotags(10 * (columns.start or 0), -5 * (rows.start or 0))
        check(whole[rows, columns], f"{number}.tif", extratags=tags, tile=(16, 16), compression="zlib")
    assert_array_equal(zw.scan("*.tif", concat=["y", "x"])["data"][...], whole)


def test_stacked_images_keep_their_own_packing_and_reference_system():
    check(np.full((2, 2), 100, "i2"), "0.tif", extratags=geotags(metadata=[(0, "scale", 0.5)]))
    check(np.full((2, 2), 100, "i2"), "1.tif", extratags=geotags(epsg=32634, metadata=[(0, "offset", 10)]))
    dataset = xr.open_dataset(zw.scan("*.tif", concat="time"), engine="zarrweave")
    assert dataset["data"].values[:, 0, 0].tolist() == [50, 110]
    assert dataset["epsg"].values.tolist() == [32633, 32634]
    check(np.zeros((2, 2), "i2"), "2.tif", extratags=geotags(left=0))
    with pytest.raises(zw.ConcatError, match=r'"x".*0\.tif.*2\.tif'):
        zw.scan("*.tif", concat="time")


def test_bands_that_are_packed_differently():
    array = check(np.ones((2, 2, 3), "u1"), photometric="rgb", extratags=geotags(metadata=[(1, "scale", 2)]))
    assert "scale_factor" not in array.attrs
    assert zw.scan("a.tif")["scale_factor"][...].tolist() == [1, 2, 1]


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_stacks_from_microscopes(flavour):
    values = np.arange(2 * 3 * 5 * 6, dtype="u2").reshape(2, 3, 5, 6)
    array = check(values, metadata={"axes": "TZYX"}, photometric="minisblack", **{flavour: True})
    assert array.dims == ("time", "z", "y", "x")


@pytest.mark.parametrize(
    ("values", "settings", "reason"),
    [
        (np.zeros((16, 16), "u1"), {"compression": "jpeg"}, "JPEG"),
        (np.zeros((16, 16), bool), {}, "1 bits"),
        (np.zeros((16, 16), "u2"), {"bitspersample": 12}, "12 bits"),
        (np.zeros((16, 16), "u1"), {"compression": "packbits", "predictor": 2}, "predictor 2"),
    ],
)
def test_what_cannot_be_decoded_is_refused(values, settings, reason):
    tifffile.imwrite("a.tif", values, **settings)
    with pytest.raises(zw.FormatError, match=rf"a\.tif.*'data'.*{reason}"):
        zw.scan("a.tif")


@pytest.mark.parametrize("text", ["-9", "-1.#INF", "1.#QNAN", "-nan(ind)"])
def test_an_image_of_one_unwritten_tile_is_its_no_data_value(text):
    tifffile.imwrite("a.tif", np.ones((16, 16), "f4"), tile=(16, 16), extratags=[(42113, "s", 0, text)])
    with tifffile.TiffFile("a.tif", mode="r+b") as file:
        for tag in ("TileOffsets", "TileByteCounts"):
            file.pages[0].tags[tag].overwrite(0)
    expected = {"-9": -9, "-1.#INF": -np.inf}.get(text, np.nan)
    assert_array_equal(zw.scan("a.tif")["data"][...], np.full((16, 16), expected))


def test_one_odd_page_in_a_long_stack_keeps_its_own_type():
    pages = [np.float32([[1.5, 2]]) if n == 3 else np.int32([[n, 2]]) for n in range(10)]
    with tifffile.TiffWriter("a.tif") as file:
        for page in pages:
            file.write(page, metadata=None, contiguous=False)
    root = zw.scan("a.tif")
    assert_array_equal(root["image_1/data"][...], pages.pop(3), strict=True)
    assert_array_equal(root["data"][...], np.stack(pages), strict=True)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        (geotags(left=900), "georeferencing"),
        (geotags(metadata=[(0, "scale", 10)]), "scale"),
        ([(42113, "s", 0, "2")], "no-data"),
        (geotags(metadata=[(0, "unittype", "K")]), "units"),
    ],
)
def test_a_page_is_never_read_with_the_meaning_of_another(tags, reason):
    def write(name, second):
        with tifffile.TiffWriter(name) as file:
            file.write(np.ones((64, 64), "u2"), metadata=None, extratags=geotags())
            file.write(second, metadata=None, extratags=tags, contiguous=False)
        return zw.scan(name)

    with pytest.raises(zw.FormatError, match=f"page 1 differs.*{reason}"):
        write("stack.tif", np.ones((64, 64), "u2"))
    assert write("smaller.tif", np.ones((32, 32), "u2"))["image_1/data"].shape == (32, 32)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_last_axis_of_one_stays(compression):
    values = np.arange(180, dtype="u2").reshape(2, 3, 5, 6, 1)
    array = check(values, photometric="minisblack", metadata={"axes": "TZYXC"}, compression=compression)
    assert array.dims == ("time", "z", "y", "x", "channel")
