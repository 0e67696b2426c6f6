"""Time the scanning and joining of a folder of NetCDF4 files, beside VirtualiZarr and kerchunk.

    python benches/scan.py 1000
    python benches/scan.py 10000 --only zarrweave

The files are alike, since the others need that. Every tool runs in a fresh process, on one core and then
on all. Its libraries are imported before the clock starts; its worker processes start after.
"""

import argparse
import gc
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

STEPS, LAT, LON = 4, 18, 36
VARIABLES = ("temp", "wind")

Scan = Callable[[list[str], bool], int]


def write_files(folder: Path, count: int) -> None:
    import h5py
    import netCDF4
    import numpy as np

    template, rng = folder / "template", np.random.default_rng(0)
    with netCDF4.Dataset(template, "w") as file:
        file.setncatts({"title": "Six-hourly fields", "Conventions": "CF-1.8", "source": "benchmark"})
        for name, length, units in [
            ("time", STEPS, "hours since 2000-01-01"),
            ("lat", LAT, "degrees_north"),
            ("lon", LON, "degrees_east"),
        ]:
            file.createDimension(name, length)
            coordinate = file.createVariable(name, "f8", (name,))
            coordinate.setncatts({"units": units, "long_name": name})
            coordinate[:] = np.arange(length)
        for name in VARIABLES:
            field = file.createVariable(
                name, "f4", ("time", "lat", "lon"), zlib=True, chunksizes=(1, 9, 18), fill_value=-9999
            )
            field.setncatts({"units": "1", "long_name": name, "cell_methods": "time: mean"})
            field[:] = rng.normal(size=field.shape)
    for day in range(count):
        with h5py.File(shutil.copy(template, folder / f"day-{day:06}.nc"), "r+") as file:
            file["time"][:] = 24 * day + 6 * np.arange(STEPS)


def zarrweave() -> Scan:
    import h5py  # noqa: F401

    from zarrweave import scan

    return lambda files, parallel: scan(files, "time", workers=None if parallel else 1)["temp"].shape[0]


def virtualizarr() -> Scan:
    import h5py  # noqa: F401
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore
    from virtualizarr import open_virtual_mfdataset
    from virtualizarr.parsers import HDFParser

    def scan(files: list[str], parallel: bool) -> int:
        dataset = open_virtual_mfdataset(
            [f"file://{file}" for file in files],
            registry=ObjectStoreRegistry({"file://": LocalStore()}),
            parser=HDFParser(),
            combine="nested",
            concat_dim="time",
            coords="minimal",
            compat="override",
            parallel=ProcessPoolExecutor if parallel else False,
        )
        return dataset["temp"].shape[0]

    return scan


def kerchunk_references(file: str) -> Any:
    from kerchunk.hdf import SingleHdf5ToZarr

    return SingleHdf5ToZarr(file).translate()


def kerchunk() -> Scan:
    import multiprocessing

    import kerchunk.hdf  # noqa: F401
    from kerchunk.combine import MultiZarrToZarr

    # Collecting garbage while it scans can make it hang.
    gc.disable()

    def scan(files: list[str], parallel: bool) -> int:
        if parallel:
            with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
                singles = list(pool.map(kerchunk_references, files, chunksize=8))
        else:
            singles = list(map(kerchunk_references, files))
        joined = MultiZarrToZarr(singles, concat_dims=["time"], identical_dims=["lat", "lon"]).translate()
        return json.loads(joined["refs"]["temp/.zarray"])["shape"][0]

    return scan


TOOLS = {"zarrweave": zarrweave, "virtualizarr": virtualizarr, "kerchunk": kerchunk}


def measure(tool: str, folder: str, mode: str) -> None:
    files, scan = sorted(map(str, Path(folder).glob("*.nc"))), TOOLS[tool]()
    started = time.perf_counter()
    steps = scan(files, mode == "parallel")
    seconds = time.perf_counter() - started
    assert steps == STEPS * len(files), f"{tool} joined {steps} steps"
    own, worker = (
        resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps([seconds, own * unit / 1e6, worker * unit / 1e6]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=int, nargs="?", default=1000, help="the number of files")
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=list(TOOLS), help="the tools to run")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(*arguments.measure)

    best = {}
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), arguments.files)
        print(f"{arguments.files:,} files, {os.cpu_count()} cores")
        print(f"{'':24}{'seconds':>9}{'ms/file':>9}{'peak MB':>9}{'worker MB':>11}")
        for tool in arguments.only:
            for mode in ("serial", "parallel"):
                command = [sys.executable, __file__, "--measure", tool, folder, mode]
                seconds, own, worker = json.loads(subprocess.check_output(command))
                best[tool] = min(seconds, best.get(tool, seconds))
                each = 1000 * seconds / arguments.files
                print(f"{tool:14}{mode:10}{seconds:9.2f}{each:9.2f}{own:9.0f}{worker:11.0f}", flush=True)
    ours = best.pop("zarrweave", None)
    for tool, seconds in best.items() if ours else ():
        print(f"At their best, zarrweave is {seconds / ours:.1f} times as fast as {tool}.")


if __name__ == "__main__":
    main()
