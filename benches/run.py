"""Time zarrweave beside its peers, and print a Markdown table. All data is made in a temporary folder."""

import argparse
import tempfile
import warnings
from pathlib import Path

import cases_reading  # noqa: F401
import cases_references  # noqa: F401
import numpy as np
from harness import CASES, Setting, best_peer, race

INTERFACES = ("zarr", "xarray")


def measure(name: str, seed: int, scale: int, with_peers: bool, seconds: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        calls = CASES[name](Setting(Path(folder), np.random.default_rng(seed), scale, with_peers))
        return race(calls if with_peers else {"zarrweave": calls["zarrweave"]}, seconds)


def ratio(times: dict[str, float], interface: str = "") -> float | None:
    peer, own = best_peer(times, interface), times.get(f"zarrweave {interface}".strip())
    return times[peer] / own if peer and own else None


def row(name: str, times: dict[str, float]) -> list[str]:
    own, peer = times["zarrweave"], best_peer(times) or "zarrweave"
    ratios = [ratio(times, interface) for interface in ("", *INTERFACES)]
    floor = f"{own / times['floor']:.2f}" if "floor" in times else ""
    return [
        name,
        f"{own * 1e3:,.1f}",
        peer,
        f"{times[peer] * 1e3:,.1f}",
        *(f"{r:.1f}" if r else "" for r in ratios),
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
    axes.bar_label(bars, [f"{value:.1f}" for value in ratios.values()], padding=3, fontsize=8)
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
    parser.add_argument("--growth", action="store_true", help="also time zarrweave on ten times the work")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    heads = [
        "Case",
        "ms",
        "Best peer",
        "ms",
        "Native",
        "zarr",
        "xarray",
        "Over floor",
        *["At 10x"] * arguments.growth,
    ]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    results = {}
    for name in arguments.cases or CASES:
        results[name] = times = measure(name, arguments.seed, 1, True, arguments.seconds)
        cells = row(name, times)
        if arguments.growth:
            larger = measure(name, arguments.seed, 10, False, arguments.seconds)
            cells.append(f"{larger['zarrweave'] / times['zarrweave']:.1f}")
        print("|", " | ".join(cells), "|", flush=True)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
