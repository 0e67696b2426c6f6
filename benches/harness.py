"""Registers cases, and times their contestants in turns."""

import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import zarrweave as zw

Calls = dict[str, Callable[[], Any]]


@dataclass
class Setting:
    """What a case builds its data from. `scale` multiplies the amount of work."""

    folder: Path
    rng: np.random.Generator
    scale: int
    with_peers: bool
    scope: ExitStack


# Our call in a case is one of these three where it can be, so that languages/run.py can repeat it.

pool = cache(ThreadPoolExecutor)


@dataclass
class Read:
    """Indexes `array` with each key, through its attribute `via` if it has that."""

    array: Any
    keys: Sequence[Any]
    via: str = ""
    threads: int = 1
    cold: Sequence[Path] = ()

    def evict(self) -> None:
        for path in self.cold:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def __call__(self) -> Any:
        self.evict()
        array = getattr(self.array, self.via, self.array)
        if self.threads > 1:
            return list(pool(self.threads).map(array.__getitem__, self.keys))
        return [array[key] for key in self.keys] if len(self.keys) > 1 else array[self.keys[0]]


@dataclass
class Open:
    """Opens references, and reads a little of one array."""

    path: Path
    name: str
    key: Any

    def __call__(self) -> Any:
        return zw.open(self.path)[self.name][self.key]


@dataclass
class Save:
    root: Any
    path: Path

    def __call__(self) -> None:
        self.root.save(self.path, overwrite=True)


CASES: dict[str, Callable[[Setting], Calls]] = {}


def case(name: str) -> Callable[[Callable[[Setting], Calls]], Callable[[Setting], Calls]]:
    """Register a function that gives each contestant's call. All must return equal values, or None.

    Ours are named `zarrweave`, `zarrweave zarr` and `zarrweave xarray`. A peer behind one of those two
    interfaces starts with its name, and `floor` is a bare loop that does only the unavoidable work.
    """
    return lambda make: CASES.setdefault(name, make)


def race(calls: Calls, seconds: float) -> dict[str, float]:
    """The median time of each call, after a first run whose values are compared.

    That run counts if it is slow.
    """
    samples: dict[str, list[float]] = {}
    expected = None
    for name, call in calls.items():
        start = time.perf_counter()
        values = call()
        elapsed = time.perf_counter() - start
        samples[name] = [elapsed] if elapsed > seconds else []
        expected = values if expected is None else expected
        if values is not None:
            np.testing.assert_array_equal(values, expected, err_msg=name)
    del values, expected
    for turn in range(25):
        for name, call in calls.items():
            # One stall of the machine must not decide a median of few samples.
            if sum(samples[name]) < seconds * (3 if turn < 7 else 1):
                start = time.perf_counter()
                call()
                samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in samples.items()}


def extra_memory(call: Callable[[], Any]) -> int:
    """The bytes that a call needs at its peak, beyond those of its result. Linux only."""

    def status(field: str) -> int:
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = status("VmRSS"), call()
    results = result if isinstance(result, list) else [result]
    return max(0, status("VmHWM") - before - sum(getattr(values, "nbytes", 0) for values in results))


def best_peer(times: dict[str, float], interface: str = "") -> str | None:
    """The fastest peer of any kind, or behind one interface."""
    peers = (
        name for name in times if not name.startswith(("zarrweave", "floor")) and name.startswith(interface)
    )
    return min(peers, key=times.__getitem__, default=None)
