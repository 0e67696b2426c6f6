"""Twelve unlike monthly files become one index and one dataset, which is checked against the files.

Run it with `make demo`. Given a folder, it leaves there the `archive` and `archive.zw` that the docs use.
"""

import calendar
import os
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np

YEAR = 2024
LAT, LON = np.linspace(-85, 85, 18), np.linspace(0, 350, 36)

# Archives drift as their software changes. Each month takes the next of each of these.
CHUNKS = [(1, 18, 36), (8, 9, 12), (5, 10, 10), None, (28, 6, 6)]
COMPRESSION = [{"zlib": True, "shuffle": True}, {"zlib": True, "shuffle": False, "complevel": 9}, {}]
PACKING = [
    ("f4", np.nan, {}),
    ("i2", -32768, {"scale_factor": np.float32(0.01), "add_offset": np.float32(280)}),
    ("f4", -9999.0, {}),
    ("i2", 32767, {"scale_factor": np.float32(0.02), "add_offset": np.float32(273.15)}),
]


def write_month(path: Path, month: int) -> None:
    """Write daily temperatures, a few of them missing, in the way that this month happens to have."""
    days = np.arange(calendar.monthrange(YEAR, month)[1])
    day_of_year = days + sum(calendar.monthrange(YEAR, earlier)[1] for earlier in range(1, month))
    rng = np.random.default_rng(month)
    latitude, season = np.radians(LAT)[:, None], np.cos(2 * np.pi * day_of_year / 366)[:, None, None]
    noise = rng.normal(0, 1.5, (len(days), len(LAT), len(LON)))
    kelvin = 255 + 45 * np.cos(latitude) - 15 * season * np.sin(latitude) + noise

    chunks = CHUNKS[(month - 1) % len(CHUNKS)]
    storage = {"chunksizes": chunks, **COMPRESSION[(month - 1) % len(COMPRESSION)]} if chunks else {}
    dtype, marker, packing = PACKING[(month - 1) % len(PACKING)]
    if month % 2:
        times, units = day_of_year, f"days since {YEAR}-01-01"
    else:
        times, units = 24 * days, f"hours since {YEAR}-{month:02}-01"

    with netCDF4.Dataset(path, "w") as file:
        file.title = "Daily air temperature"
        for name, values, unit in [
            ("time", times.astype("i4"), units),
            ("lat", LAT, "degrees_north"),
            ("lon", LON, "degrees_east"),
        ]:
            file.createDimension(name, len(values))
            coordinate = file.createVariable(name, values.dtype, (name,))
            coordinate.units = unit
            coordinate[:] = values
        temp = file.createVariable("temp", dtype, ("time", "lat", "lon"), fill_value=marker, **storage)
        temp.setncatts({"long_name": "air temperature", "units": "K", **packing})
        temp[:] = np.ma.masked_where(rng.random(kelvin.shape) < 0.01, kelvin)


def write_archive(folder: str | os.PathLike[str]) -> list[Path]:
    """Write month-01.nc to month-12.nc, which hold `temp(time, lat, lon)`, and return their paths."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, f"month-{month:02}.nc") for month in range(1, 13)]
    for month, path in enumerate(paths, 1):
        write_month(path, month)
    return paths


def tell(folder: Path) -> None:
    import xarray as xr
    import zarr

    import zarrweave as zw
    from zarrweave.display import format_bytes, storage

    files = write_archive(folder / "archive")
    archive_bytes = sum(file.stat().st_size for file in files)
    print(f"Twelve NetCDF files, {format_bytes(archive_bytes)}, and no two alike:\n")
    for file in files:
        month = zw.scan(file)
        temp, units = month["temp"], month["time"].attrs["units"]
        print(f"  {file.name}  {len(temp)} days  {temp.dtype!s:7}  {units:22}  {storage(temp)}")

    index = folder / "archive.zw"
    zw.scan(folder / "archive/*.nc", concat="time").save(index, overwrite=True)
    print('\n>>> zw.scan("archive/*.nc", concat="time").save("archive.zw")')
    print(f"One index of {format_bytes(index.stat().st_size)}. The temperatures stay in their files.")

    temp, around_march = zw.open(index)["temp"], np.s_[58:62, 9, 18]
    plan = temp.plan(around_march)
    print('\n>>> zw.open("archive.zw")["temp"][58:62, 9, 18]')
    print(temp[around_march])
    print(f"That took {format_bytes(plan.nbytes)} from", " and ".join(Path(file).name for file in plan.files))

    through_zarr = zarr.open_group(zw.Store(index), mode="r")["temp"]
    print('\n>>> zarr.open_group(zw.Store("archive.zw"), mode="r")["temp"][58:62, 9, 18]')
    print(through_zarr[around_march])

    dataset = xr.open_dataset(index, engine="zarrweave")
    print('\n>>> xr.open_dataset("archive.zw", engine="zarrweave")')
    print(dataset)

    truth = xr.concat([xr.load_dataset(file, engine="netcdf4") for file in files], "time")
    for values in (temp[...], through_zarr[...], dataset["temp"].values):
        np.testing.assert_allclose(values, truth["temp"].values, rtol=1e-6)
    np.testing.assert_array_equal(dataset["time"].values, truth["time"].values)
    missing = int(truth["temp"].isnull().sum())
    print(
        f"\nAll three agree with netCDF4's reading of each file: {temp.size:,} values, {missing:,} missing."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tell(Path(sys.argv[1] if len(sys.argv) > 1 else folder))


if __name__ == "__main__":
    main()
