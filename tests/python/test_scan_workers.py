"""Scanning in several processes, from wherever it is called, and over a network."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal
from object_stores import minio  # noqa: F401
from web_server import Web

import zarrweave as zw
from zarrweave.scanning import workers

COUNT = 12


@pytest.fixture
def files():
    for number in range(COUNT):
        with h5py.File(f"{number}.h5", "w") as file:
            file["v"] = [number]
    return [f"{number}.h5" for number in range(COUNT)]


@pytest.fixture
def started(monkeypatch):
    """The workers. Each is ready before the caller goes on, so that it gets files however few there are."""
    made = []

    class Awaited(workers._Worker):
        def __init__(self, scope):
            super().__init__(scope)
            made.append(self)
            assert self.connection.poll(60)

    monkeypatch.setattr(workers, "_Worker", Awaited)
    return made


def numbers(root):
    return root["v"][:, 0].tolist()


def test_workers_give_the_same_index_and_are_gone_afterwards(files, started):
    seen = []
    root = zw.scan(files, "n", workers=3, progress=lambda *counts: seen.append(counts))
    assert numbers(root) == list(range(COUNT))
    assert seen == [(done + 1, COUNT) for done in range(COUNT)]
    assert [(worker.is_ready, worker.process.returncode is None) for worker in started] == [(True, False)] * 2
    root.save("parallel.zw"), zw.scan(files, "n", workers=1).save("serial.zw")
    assert Path("parallel.zw").read_bytes() == Path("serial.zw").read_bytes()
    os.utime(files[0], (1, 1))
    with pytest.raises(zw.StaleSourceError):
        numbers(root)


def test_workers_start_by_default_only_for_a_long_scan(files, started, monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    for seconds, expected in [(1000, 0), (1e-9, 1)]:
        monkeypatch.setattr(workers, "_SECONDS_PER_WORKER", seconds)
        assert numbers(zw.scan(files, "n")) == list(range(COUNT))
        assert len(started) == expected


def test_a_workers_error_is_raised_as_it_is(files, started):
    Path(files[0]).write_text("no HDF5")
    with pytest.raises(zw.FormatError, match=r"0\.h5 is not NetCDF"):
        zw.scan(files, "n", workers=2)
    assert started[0].process.returncode is not None


def test_a_worker_that_dies_is_an_error(files, started):
    def kill(done, total):
        started[0].process.send_signal(signal.SIGKILL)
        started[0].process.wait()

    with pytest.raises(zw.Error, match=r"scanning process ended .* status -9"):
        zw.scan(files, "n", workers=2, progress=kill)


def test_an_interruption_ends_the_workers(files, started):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        zw.scan(files, "n", workers=2, progress=interrupt)
    assert started[0].process.returncode is not None


def test_threads_may_scan_at_once(files, started):
    with ThreadPoolExecutor(3) as pool:
        roots = list(pool.map(lambda count: zw.scan(files, "n", workers=count), [1, 1, 2]))
    assert list(map(numbers, roots)) == [list(range(COUNT))] * 3


UNGUARDED = """
import multiprocessing, time
import zarrweave as zw

def scan(_=None):
    # Dawdle, so that the worker is up in time to take part.
    root = zw.scan("*.h5", "n", workers=2, progress=lambda done, total: time.sleep(0.1))
    return int(root["v"][...].sum())

with multiprocessing.get_context("fork").Pool(1) as daemons:
    inside = daemons.apply_async(scan)
    print(scan(), inside.get())
"""


def test_a_script_needs_no_main_guard_and_a_daemon_may_scan(files):
    Path("script.py").write_text(UNGUARDED)
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "script.py"], capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("66 66\n", "")


@pytest.mark.parametrize(
    ("is_terminal", "progress", "is_shown"),
    [(False, None, False), (True, None, True), (True, False, False), (False, True, True)],
)
def test_the_bar_is_for_terminals(files, capsys, monkeypatch, is_terminal, progress, is_shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    zw.scan(files, "n", progress=progress)
    assert (f"{COUNT}/{COUNT}" in capsys.readouterr().err) == is_shown


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_64BIT", "TIFF"])
def test_a_remote_file_is_scanned_without_downloading_it(form, tmp_path):
    values = np.random.default_rng(0).normal(size=(800, 800))
    if form == "TIFF":
        tifffile.imwrite("file", values, tile=(256, 256))
    else:
        xr.Dataset({"data": (("y", "x"), values)}).to_netcdf("file", format=form, engine="netcdf4")
    with Web(tmp_path) as web:
        root = zw.scan(f"{web.url}/file?signature=a*b")
        assert sum(len(exchange.body) for exchange in web.log) < values.nbytes / 5
        assert_array_equal(root["data"][::99], values[::99])
        with open("file", "r+b") as file:
            file.write(b"changed")
        with pytest.raises(zw.StaleSourceError):
            root["data"][0]


@pytest.mark.parametrize("form", ["HDF5", "TIFF"])
def test_a_server_that_fails_during_a_scan(form, tmp_path):
    if form == "TIFF":
        tifffile.imwrite("file", np.zeros((3, 600, 600), "u1"), photometric="minisblack", metadata=None)
    else:
        with h5py.File("file", "w") as file:
            file.create_dataset("v", data=np.zeros(10**5), chunks=(100,))
    with Web(tmp_path) as web:
        web.script = lambda exchange: exchange.range and exchange.range.start > 10**5 and exchange.answer(403)
        with pytest.raises(zw.SourceError, match="403"):
            zw.scan(f"{web.url}/file")


def test_a_pattern_in_an_object_store(files, started, minio):  # noqa: F811
    for number, file in enumerate(files):
        os.renames(file, f"up/{number % 2}/{file}")
    prefix = minio.upload("up")
    allow = {prefix: minio.address | minio.credentials}
    assert numbers(zw.scan(f"{prefix}/*/[0-3].h5", "n", allow=allow, workers=2)) == [0, 2, 1, 3]
    assert numbers(zw.scan(f"{prefix}/**/1?.h5", "n", allow=allow, workers=1)) == [10, 11]
    with pytest.raises(FileNotFoundError):
        zw.scan(f"{prefix}/absent/*.h5", allow=allow)
