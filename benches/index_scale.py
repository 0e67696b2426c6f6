"""Measures the .zw index at scale: its size, the memory to write it, and the cost of a first read.

    python benches/index_scale.py [--references 100000000] [--folder DIR]

The references are to consecutive chunks of 50 to 100 KB, 100,000 to a file. Only the chunk that is read
exists, in a sparse file. Each step runs in a new process, on Linux, and the index is in the page cache.
"""

import argparse
import statistics
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import zarrweave as zw

PER_FILE = 100_000
BASELINE = 1_000_000
RUNS = 9
# zlib stores this at a length that is within the range of the others.
VALUES = np.random.default_rng(0).integers(0, 256, 75_000, np.uint8)
CHUNK = zlib.compress(VALUES.tobytes())


def memory(field):
    """`VmRSS` is what this process holds now, and `VmHWM` the most that it has held."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def wanted_chunk(count):
    return count * 2 // 3


def write(index, count):
    """Builds the manifest file by file, as a scan does. Gives the seconds to save, and the peak memory."""
    rng, parts = np.random.default_rng(count), []
    wanted_file, wanted_row = divmod(wanted_chunk(count), PER_FILE)
    for number, first in enumerate(range(0, count, PER_FILE)):
        path = index.with_name(f"{index.stem}-{number:05}.bin")
        lengths = rng.integers(50_000, 100_000, min(PER_FILE, count - first))
        if number == wanted_file:
            lengths[wanted_row] = len(CHUNK)
            with path.open("wb") as file:
                file.seek(lengths[:wanted_row].sum())
                file.write(CHUNK)
        offsets = np.cumsum(lengths) - lengths
        parts.append(
            zw.Manifest.from_arrays(str(path), offsets[:, None], lengths[:, None], allow=index.parent)
        )
    layout = {"shape": [count, len(VALUES)], "chunks": [1, len(VALUES)]}
    array = zw.Array.from_manifest(zw.concat(parts), layout | {"dtype": "|u1", "compressor": {"id": "zlib"}})
    start = time.perf_counter()
    zw.Group({"a": array}).save(index)
    return time.perf_counter() - start, memory("VmHWM")


def read(index, count):
    """Gives the seconds to open the index and read one chunk, and the memory that this adds at its peak."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = memory("VmRSS"), time.perf_counter()
    values = zw.open(index)["a"][wanted_chunk(count)]
    seconds, added = time.perf_counter() - start, memory("VmHWM") - before
    np.testing.assert_array_equal(values, VALUES)
    return seconds, added


def in_new_process(step, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(step, *arguments).result()


def measure(folder, count):
    index = Path(folder, f"{count}.zw").absolute()
    save_seconds, peak = in_new_process(write, index, count)
    times, added = zip(*(in_new_process(read, index, count) for _ in range(RUNS)), strict=True)
    print(
        f"{count:>12,} references: {index.stat().st_size / count:.2f} bytes each; "
        f"saved in {save_seconds:.2f} s with a peak of {peak / 1e6:,.0f} MB; "
        f"one chunk read in {statistics.median(times) * 1e3:.2f} ms, adding {max(added) / 1e6:.1f} MB"
    )
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--references", type=int, default=100_000_000)
    parser.add_argument("--folder", help="where to put the temporary files")
    options = parser.parse_args()
    times = []
    for count in (BASELINE, options.references):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            times.append(measure(folder, count))
    print(f"Opening and reading takes {times[1] / times[0]:.2f} times as long as with {BASELINE:,}.")


if __name__ == "__main__":
    main()
