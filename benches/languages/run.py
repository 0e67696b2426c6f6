"""Time the cases of benches/run.py from Rust, C, C++, Julia, R and the command line; print a Markdown table.

It needs cargo, a C and a C++ compiler, pkg-config, julia and R. The peers are optional: GDAL for C, from
conda-forge's libgdal-core, and ncdf4 for R.

Each language has a driver, which takes OPERATION LOCATION ARRAY ARGUMENT THREADS. ARGUMENT is a file of
int64 numbers in C's order that count from 0, or where to save.

    slices   One read for each key, which is a start, a count and a step for each axis
    open     The same, after opening LOCATION again
    rows     Positions along the first axis
    points   The coordinates on each axis, one axis after another
    mask     The flat positions of the elements that are true
    save     Saves the references of LOCATION

For each line of its input, a driver does that once, into new buffers, and prints the seconds. Freeing the
values is not timed. If the line names a file, they go there, with a zero byte after each string. With no
arguments, a driver only loads its library. The first round's values are compared with those of a peer in
Python or, with --growth, with ours there. Only loading and the command line are timed as whole processes.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import zarrweave as zw

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(HERE.parent))

from harness import CASES, Open, Read, Save, Setting  # noqa: E402
from run import milliseconds, print_head, print_row  # noqa: E402

PEERS = ("GDAL", "GDAL, threads", "ncdf4")
# These time what only Python has, or an option that the drivers do not take.
PYTHON_ONLY = (
    "NetCDF3, mmap=True",
    "join manifests",
    "plan a box",
    "iterate over a plan",
    "import",
    "command line",
)
STARTUP = "load the library"
# Whether glibc gives freed pages back between rounds would otherwise turn on each driver's last allocation.
STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}

Command = list[str | Path]
# Does the work once, writes the values to a file if one is named, and gives the seconds.
Round = Callable[[str], float]
# For each contestant, its seconds or what went wrong.
Cells = dict[str, float | str]


def run(*command: str | Path, cwd: Path = HERE) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(folder: Path, prefix: Path | None, rust: Path | None, gdal: Path | None) -> dict[str, Command]:
    """Build in `folder` what is not given, and return each contestant's command."""
    if not prefix:
        run("make", "install", f"PREFIX={(prefix := folder)}", cwd=ROOT)
    if not rust:
        run("cargo", "build", "--release", "--example", "driver", cwd=ROOT)
        rust = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/examples/driver"
    os.environ["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
    os.environ["ZARRWEAVE_LIBRARY"] = str(prefix / "lib/libzarrweave.so")
    os.environ["R_LIBS"] = str(folder)
    flags = [*shlex.split(run("pkg-config", "--cflags", "--libs", "zarrweave")), f"-Wl,-rpath,{prefix}/lib"]
    run("cc", "-O2", "-pthread", "read.c", "-o", folder / "c", *flags)
    run("c++", "-O2", "-pthread", "-std=c++17", "read.cpp", "-o", folder / "cpp", *flags)
    run("R", "CMD", "INSTALL", shutil.copytree(ROOT / "bindings/r", folder / "r"))
    programs: dict[str, Command] = {
        "Rust": [rust],
        "C": [folder / "c"],
        "C++": [folder / "cpp"],
        "Julia": ["julia", "--startup-file=no", f"--project={ROOT}/bindings/julia", "read.jl"],
        "R": ["Rscript", "read.R"],
        "Command": [sys.executable, "-m", "zarrweave"],
    }
    if gdal:
        flags = [f"-I{gdal}/include", f"-L{gdal}/lib", "-lgdal", f"-Wl,-rpath,{gdal}/lib"]
        run("cc", "-O2", "-pthread", "gdal.c", "-o", folder / "gdal", *flags)
        programs["GDAL"] = [folder / "gdal"]
        programs["GDAL, threads"] = ["env", "GDAL_NUM_THREADS=ALL_CPUS", folder / "gdal"]
    if run("Rscript", "-e", 'cat(system.file(package = "ncdf4"))'):
        programs["ncdf4"] = ["Rscript", "ncdf4.R"]
    return programs


@dataclass
class Job:
    """A driver's arguments."""

    operation: str
    location: Path
    name: str
    argument: Path
    threads: int = 1


def spelled(keys: Any, shape: tuple[int, ...]) -> tuple[str, Any]:
    """The operation and the numbers that stand for NumPy's `keys`."""
    keys = [() if key is ... else np.index_exp[key] for key in keys]
    match keys[0]:
        case (np.ndarray() as mask,) if mask.dtype == bool:
            return "mask", np.flatnonzero(mask)
        case (np.ndarray() as rows, slice()):
            return "rows", rows
        case (np.ndarray(), *_):
            return "points", keys[0]

    def triple(item: int | slice, length: int) -> tuple[int, int, int]:
        picked = range(length)[item] if isinstance(item, slice) else range(item, item + 1)
        return picked.start, len(picked), picked.step

    return "slices", [list(map(triple, key + np.index_exp[:] * len(shape), shape)) for key in keys]


def describe(call: Read | Open | Save, folder: Path) -> Job:
    """Put on disk what a driver needs to repeat `call`."""
    numbers, location = folder / "numbers", folder / "data.zarr"
    if isinstance(call, Save):
        call.root.save(location := folder / "index.zw")
        return Job("save", location, "a", call.path)
    if isinstance(call, Open):
        np.array(spelled([call.key], zw.open(call.path)[call.name].shape)[1], "i8").tofile(numbers)
        return Job("open", call.path, call.name, numbers)
    name = call.array.name.strip("/")
    if not location.exists():
        zw.Group({name: call.array}).save(location := folder / "index.zw")
        os.environ["ZARRWEAVE_ALLOW"] = os.path.dirname(call.array.sources[0])
    operation, values = spelled(call.keys, call.array.shape)
    np.array(values, "i8").tofile(numbers)
    return Job(operation, location, name, numbers, call.threads)


def peer_location(peer: str, job: Job) -> Path | None:
    """Where a peer finds the same array, if it can do the job."""
    folder, is_index = job.location.parent, job.location.suffix == ".zw"
    if job.operation != "slices":
        return job.location if job.operation == "open" and peer == "GDAL" and not is_index else None
    if not is_index:
        return None if peer == "ncdf4" else job.location
    root = zw.open(job.location)
    if "://" in (source := root.sources[0].removeprefix("file://")):
        return None
    if peer == "ncdf4":
        # HDF5 needs gigabytes to read a million chunks in one call.
        is_readable = source.endswith((".nc", ".h5")) and len(root[job.name].plan()) < 500_000
        return folder / f"*{Path(source).suffix}" if is_readable else None
    if source.endswith(".tif"):
        return Path(source)
    with suppress(zw.FormatError):  # Kerchunk cannot hold unlike parts.
        root.save(folder / "peer.json", overwrite=True)
        return folder / "peer.json"
    return None


def start_driver(command: Command, job: Job, location: Path, scope: ExitStack) -> Round:
    arguments = [job.operation, location, job.name, job.argument, str(job.threads)]
    environment = os.environ | STEADY_HEAP | {"JULIA_NUM_THREADS": str(min(job.threads, os.cpu_count() or 1))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    driver = scope.enter_context(subprocess.Popen(command + arguments, cwd=HERE, env=environment, **pipes))

    def one_round(dump: str) -> float:
        with suppress(BrokenPipeError):
            driver.stdin.write(f"{dump}\n".encode())
        if not (answer := driver.stdout.readline()):
            raise subprocess.CalledProcessError(driver.wait(), command)
        return float(answer)

    return one_round


def whole_process(command: Command, dump: str = "") -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def command_line(command: Command, job: Job, call: Read | Open | Save) -> Round | None:
    """One process makes one read, of a selection that fits in an argument."""
    if isinstance(call, Save):
        return partial(whole_process, [*command, "convert", job.location, job.argument, "--overwrite"])
    key, *others = call.keys if isinstance(call, Read) else [call.key]
    if others or job.operation in ("mask", "points"):
        return None

    def text(item: Any) -> str:
        if isinstance(item, slice):
            return f"{item.start}:{item.stop}:{item.step}".replace("None", "")
        return "..." if item is ... else str(np.asarray(item).tolist()).replace(" ", "")

    output, selection = job.location.with_name("values.npy"), ",".join(map(text, np.index_exp[key]))

    def one_round(dump: str) -> float:
        output.unlink(missing_ok=True)
        seconds = whole_process([*command, "read", job.location, job.name, selection, "-o", output])
        if dump:
            Path(dump).write_bytes(as_bytes(np.load(output)))
        return seconds

    return one_round if len(selection) < 2**17 else None


def contestants(programs: dict[str, Command], job: Job, call: Any, scope: ExitStack) -> dict[str, Round]:
    rounds = {}
    for name, command in programs.items():
        if name == "Command":
            rounds[name] = command_line(command, job, call)
        elif name != "R" or job.threads == 1:
            location = peer_location(name, job) if name in PEERS else job.location
            rounds[name] = location and start_driver(command, job, location, scope)
    return {name: one_round for name, one_round in rounds.items() if one_round}


def as_bytes(values: Any) -> bytes:
    if values.dtype.kind in "TU":
        return "".join(f"{text}\0" for text in values.ravel().tolist()).encode()
    return values.astype(values.dtype.newbyteorder("=")).tobytes()


def was_saved(call: Save) -> bool:
    """Removes the file, so that the next contestant has to make its own."""
    is_same = zw.open(call.path)["a"].manifest == call.root["a"].manifest
    shutil.rmtree(call.path) if call.path.is_dir() else call.path.unlink()
    return is_same


def gives(dump: Path, expected: Any, name: str) -> bool:
    """R has only doubles, and ncdf4 also unpacks in them."""
    if name not in ("R", "ncdf4") or expected.dtype.kind not in "if":
        return dump.read_bytes() == as_bytes(expected)
    found = np.fromfile(dump)
    return found.shape == (expected.size,) and np.allclose(
        found, expected.ravel(), 0, 1e-4 * (name in PEERS), equal_nan=True
    )


def race(rounds: dict[str, Round], seconds: float, before: Callable[[], None] | None = None) -> Cells:
    """Each contestant's median, of three rounds or more unless they are slow. They take turns."""
    samples: dict[str, list[float]] = {name: [] for name in rounds}
    spent = dict.fromkeys(rounds, 0.0)
    for turn in range(25):
        for name, one_round in rounds.items():
            if spent[name] < seconds * (5 if turn < 3 else 1):
                if before:
                    before()
                start = time.perf_counter()
                samples[name].append(one_round(""))
                spent[name] += time.perf_counter() - start
    return {name: statistics.median(times) for name, times in samples.items()}


def first_rounds(rounds: dict[str, Round], dump: Path, is_right: Callable[[str], bool]) -> Cells:
    """Check everyone's values. Gives the cells that this settles: of peers that fail, or that are slow."""
    settled: Cells = {}
    for name, one_round in rounds.items():
        if name == "GDAL, threads" and settled.get("GDAL") == "fails":
            settled[name] = "fails"  # It would spin for ever on a chunk that it cannot decode.
            continue
        try:
            seconds = one_round(str(dump))
            outcome = seconds if is_right(name) else "wrong"
        except subprocess.CalledProcessError:
            outcome = "fails"
        if name in PEERS and (isinstance(outcome, str) or outcome > 1):
            settled[name] = outcome
        elif isinstance(outcome, str):
            sys.exit(f"{name}: {outcome}")
    return settled


def measure(case: str, programs: dict[str, Command], options: argparse.Namespace, scale: int = 1) -> Cells:
    if case == STARTUP:
        commands = programs | {"Command": [*programs["Command"], "--help"]}
        rounds = {name: partial(whole_process, commands[name]) for name in programs}
        rounds["Julia"]("")  # Its first start compiles the package.
        return race(rounds, options.seconds)
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as scope:
        folder, rng = Path(temporary), np.random.default_rng(options.seed)
        calls = CASES[case](Setting(folder, rng, scale, not options.growth, scope))
        call, dump = calls["zarrweave"], folder / "dump"
        rounds = contestants(programs, describe(call, folder), call, scope)
        if isinstance(call, Save):
            settled = first_rounds(rounds, dump, lambda name: was_saved(call))
        else:
            peers = (name for name in calls if not name.startswith("zarrweave"))
            expected = call() if options.growth else calls[next(peers)]()
            settled = first_rounds(rounds, dump, partial(gives, dump, np.asarray(expected)))
        rounds = {name: one_round for name, one_round in rounds.items() if name not in settled}
        return race(rounds, options.seconds, call.evict if isinstance(call, Read) else None) | settled


def print_growth(programs: dict[str, Command], options: argparse.Namespace) -> None:
    print_head("Times as long", *programs)
    for case in filter(STARTUP.__ne__, options.cases):
        small, large = (measure(case, programs, options, scale) for scale in (1, 10))
        print_row(case, *(f"{large[name] / small[name]:.1f}" if name in large else "" for name in programs))


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    cases = [STARTUP, *(case for case in CASES if case not in PYTHON_ONLY)]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=cases, help=f"default: all of {cases}")
    parser.add_argument(
        "--growth", action="store_true", help="give how many times as long ten times the work takes us"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.15, help="how long to time each contestant")
    parser.add_argument("--prefix", type=path, help="of an installed zarrweave; by default one is built")
    parser.add_argument("--rust", type=path, metavar="PROGRAM", help="read.rs, already built")
    parser.add_argument("--gdal", type=path, metavar="PREFIX")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    with tempfile.TemporaryDirectory() as folder:
        programs = build(Path(folder), options.prefix, options.rust, options.gdal)
        if options.growth:
            return print_growth({name: programs[name] for name in programs if name not in PEERS}, options)
        print_head("Milliseconds", *programs)
        for case in options.cases:
            found = measure(case, programs, options)
            cells = (found.get(name, "") for name in programs)
            print_row(case, *(cell if isinstance(cell, str) else milliseconds(cell) for cell in cells))


if __name__ == "__main__":
    main()
