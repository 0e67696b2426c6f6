"""Compares a large read from each language with the same read from Rust, and with GDAL's from C.

    python benches/languages/run.py [--gdal PREFIX]

It needs cargo, a C and a C++ compiler, pkg-config, julia and R. GDAL comes from conda-forge's libgdal-core.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MEBIBYTES = 256
CASES = {"float32_raw": ("<f4", False), "float32_zlib": ("<f4", True), "float64_raw": ("<f8", False)}

Command = list[str | Path]


def run(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_references(folder: Path) -> Path:
    """Write each case as one file of 1 MiB chunks, with Kerchunk references to them."""
    rng, refs = np.random.default_rng(0), {".zgroup": json.dumps({"zarr_format": 2})}
    for name, (dtype, compressed) in CASES.items():
        chunks = [1, 512, 2048 // np.dtype(dtype).itemsize]
        refs[f"{name}/.zarray"] = json.dumps(
            {
                "zarr_format": 2,
                "shape": [MEBIBYTES, *chunks[1:]],
                "chunks": chunks,
                "dtype": dtype,
                "order": "C",
                "fill_value": None,
                "filters": None,
                "compressor": {"id": "zlib", "level": 1} if compressed else None,
            }
        )
        with (folder / f"{name}.bin").open("wb") as file:
            for step in range(MEBIBYTES):
                data = rng.normal(280, 5, chunks).round(1).astype(dtype).tobytes()
                data = zlib.compress(data, 1) if compressed else data
                refs[f"{name}/{step}.0.0"] = [file.name, file.tell(), file.write(data)]
    path = folder / "references.json"
    path.write_text(json.dumps({"version": 1, "refs": refs}))
    return path


def build(folder: Path, gdal: Path | None) -> dict[str, Command]:
    """Install the library and its bindings in `folder`, and return each program's command."""
    run("make", "install", f"PREFIX={folder}")
    run("cargo", "build", "--release", "--example", "read_whole")
    os.environ["PKG_CONFIG_PATH"] = str(folder / "lib/pkgconfig")
    os.environ["ZARRWEAVE_LIBRARY"] = str(folder / "lib/libzarrweave.so")
    os.environ["R_LIBS"] = str(folder)
    flags = [*shlex.split(run("pkg-config", "--cflags", "--libs", "zarrweave")), f"-Wl,-rpath,{folder}/lib"]
    run("cc", "-O2", HERE / "read.c", "-o", folder / "c", *flags)
    run("c++", "-O2", "-std=c++17", HERE / "read.cpp", "-o", folder / "cpp", *flags)
    run("R", "CMD", "INSTALL", shutil.copytree(ROOT / "bindings/r", folder / "r"))
    programs: dict[str, Command] = {
        "Rust": [ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/examples/read_whole"],
        "C": [folder / "c"],
        "C++": [folder / "cpp"],
        "Julia": ["julia", f"--project={ROOT}/bindings/julia", HERE / "read.jl"],
        "R": ["Rscript", HERE / "read.R"],
    }
    if gdal:
        flags = [f"-I{gdal}/include", f"-L{gdal}/lib", "-lgdal", f"-Wl,-rpath,{gdal}/lib"]
        run("cc", "-O2", HERE / "gdal.c", "-o", folder / "gdal", *flags)
        programs["GDAL"] = [folder / "gdal"]
        programs["GDAL, threads"] = [folder / "gdal", "--advise"]
    return programs


def compare(programs: dict[str, Command], references: Path, rounds: int) -> None:
    """Print a Markdown table. The programs take turns, three times, so that drift touches all alike."""
    print(f"| {MEBIBYTES} MiB | " + " | ".join(programs) + " |\n" + "|---" * (len(programs) + 1) + "|")
    for case in CASES:
        turns = [
            [float(run(*command, references, case, str(rounds))) for command in programs.values()]
            for _ in range(3)
        ]
        seconds = [statistics.median(column) for column in zip(*turns, strict=True)]
        cells = [f"{1000 * own:.0f} ms ({own / seconds[0]:.2f}x)" for own in seconds]
        print(f"| {case} | " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gdal", type=lambda path: Path(path).resolve(), metavar="PREFIX")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(build(Path(folder), arguments.gdal), write_references(Path(folder)), arguments.rounds)


if __name__ == "__main__":
    main()
