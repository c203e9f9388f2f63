"""Draw the peers' times and errors from the file that ``benchmarks.forest --json`` wrote."""

import argparse
import json
import math
import statistics
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.forest import STEPS, speed_ups
from benchmarks.libraries import DENDRUM, FASTFOREST, FASTFOREST_FULL, INTELEX, PYFRU, SKLEARN, YDF
from benchmarks.measure import geometric_mean, times

STYLES = {
    SKLEARN: {"color": "#0072B2", "marker": "o"},
    INTELEX: {"color": "#D55E00", "marker": "s"},
    YDF: {"color": "#009E73", "marker": "^"},
    PYFRU: {"color": "#B4568C", "marker": "v"},
    FASTFOREST_FULL: {"color": "0.25", "marker": "D"},
    FASTFOREST: {"color": "0.25", "marker": "D", "facecolor": "none"},
}
LABELS = {FASTFOREST: "fastforest (fewer, smaller trees)"}


def draw_column(tables, means, names: list[str], figures: dict, average, describe) -> None:
    """Each peer's figure on each table, and below them its average."""
    for place, (peer, each) in enumerate(figures.items()):
        if each:
            mean, style = average(each.values()), {"s": 24, "zorder": 3, **STYLES[peer]}
            tables.scatter(list(each.values()), list(map(names.index, each)), **style)
            means.scatter(mean, place, **style)
            text = {"textcoords": "offset points", "va": "center", "weight": "bold"}
            means.annotate(describe(mean), (mean, place), (7, 0), color=style["color"], **text)
    for axes, labels in ((tables, names), (means, [LABELS.get(peer, peer) for peer in figures])):
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.grid(color="0.92")
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(axis="y", length=0)


def draw_times(tables, means, results: dict, peers: list[str], step: str) -> None:
    ratios = {peer: speed_ups(results, step, peer) for peer in peers}
    draw_column(tables, means, list(results), ratios, geometric_mean, times)
    tables.set_title(STEPS[step].capitalize())
    means.set_title("Geometric mean", size="medium")
    means.set(xscale="log", xlabel="the peer's time over Dendrum's")
    means.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    means.xaxis.set_major_formatter("{x:g}x")
    means.xaxis.set_minor_formatter(NullFormatter())
    for axes in (tables, means):
        axes.axvline(1, color="0.3", linewidth=1)
        axes.margins(x=0.12)


def draw_errors(tables, means, results: dict, peers: list[str]) -> None:
    gaps = {
        peer: {
            name: 100 * (row[peer]["error"] - row[DENDRUM]["error"])
            for name, row in results.items()
            # A peer that predicts NaN for a table has no error there.
            if math.isfinite(row[peer]["error"])
        }
        for peer in peers
    }
    draw_column(tables, means, list(results), gaps, statistics.mean, "{:+.2f}".format)
    tables.set_title("Test error")
    means.set_title("Mean", size="medium")
    means.set_xlabel("the peer's less Dendrum's, in points")
    for axes in (tables, means):
        axes.axvline(0, color="0.3", linewidth=1)
        axes.margins(x=0.12)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("picture", type=Path, help="a .png or .svg file to write")
    options = parser.parse_args()

    record = json.loads(options.json.read_text())
    results = record["results"]
    peers = [peer for peer in STYLES if peer in next(iter(results.values()))]
    heights = [len(results), len(peers)]
    figure = Figure(figsize=(11, 1.8 + 0.25 * sum(heights)), layout="constrained")
    *steps, errors = figure.subplots(2, 3, sharex="col", sharey="row", height_ratios=heights).T
    for column, step in zip(steps, STEPS, strict=True):
        draw_times(*column, results, peers, step)
    draw_errors(*errors, results, peers)
    figure.suptitle(f"Right of the line, Dendrum is ahead ({record['settings']})")
    figure.savefig(options.picture, dpi=150)


if __name__ == "__main__":
    main()
