"""Time zarrweave beside its peers, and print a Markdown table. All data is made in a temporary folder."""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cases_archives  # noqa: F401
import cases_reading  # noqa: F401
import cases_references  # noqa: F401
import numpy as np
from harness import CASES, Calls, Setting, best_peer, extra_memory, race

INTERFACES = ("zarr", "xarray")


@contextmanager
def prepared(name: str, seed: int, scale: int = 1, with_peers: bool = True) -> Iterator[Calls]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as scope:
        yield CASES[name](Setting(Path(folder), np.random.default_rng(seed), scale, with_peers, scope))


def print_growth(names: list[str], seed: int, seconds: float) -> None:
    print_head("Case", "ms", "ms at 10x", "Ratio", "Extra MB", "Extra MB at 10x")
    for name in names:
        times, megabytes = [], []
        for scale in (1, 10):
            with prepared(name, seed, scale, with_peers=False) as calls:
                calls["zarrweave"]()  # A virtual machine is slow to back memory that it has not used yet.
                times += race({"own": calls["zarrweave"]}, seconds).values()
                megabytes.append(f"{extra_memory(calls['zarrweave']) / 1e6:.0f}")
        print_row(name, *map(milliseconds, times), f"{times[1] / times[0]:.1f}", *megabytes)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f}"


def ratio(times: dict[str, float], interface: str = "") -> float | None:
    peer, own = best_peer(times, interface), times.get(f"zarrweave {interface}".strip())
    return times[peer] / own if peer and own else None


def times_as_fast(ratio: float) -> str:
    return f"{ratio:,.{int(ratio < 10)}f}"


def row(name: str, times: dict[str, float]) -> list[str]:
    own, peer = times["zarrweave"], best_peer(times) or "zarrweave"
    ratios = [ratio(times, interface) for interface in ("", *INTERFACES)]
    floor = f"{own / times['floor']:.2f}" if "floor" in times else ""
    return [
        name,
        milliseconds(own),
        peer,
        milliseconds(times[peer]),
        *(times_as_fast(r) if r else "" for r in ratios),
        floor,
    ]


def draw(results: dict[str, dict[str, float]], path: Path) -> None:
    import matplotlib.pyplot as plt

    ratios = dict(
        sorted(((name, ratio(times) or 1) for name, times in results.items()), key=lambda item: item[1])
    )
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 0.22 * len(ratios) + 0.8), layout="constrained")
    bars = axes.barh(list(ratios), [value - 1 for value in ratios.values()], left=1, color="#3b6ea5")
    axes.bar_label(bars, list(map(times_as_fast, ratios.values())), padding=3, fontsize=8)
    axes.set(xscale="log", xlabel="Times as fast as the best peer", ymargin=0.01, xmargin=0.08)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {list(CASES)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.4, help="how long to time each contestant")
    parser.add_argument(
        "--growth", action="store_true", help="time zarrweave alone, also on ten times the work"
    )
    parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    names = arguments.cases or list(CASES)
    if arguments.growth:
        return print_growth(names, arguments.seed, arguments.seconds)
    print_head("Case", "ms", "Best peer", "ms", "Native", "zarr", "xarray", "Over floor")
    results = {}
    for name in names:
        with prepared(name, arguments.seed) as calls:
            results[name] = race(calls, arguments.seconds)
        print_row(*row(name, results[name]))
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
