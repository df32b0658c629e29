"""Put one run's table and chart into the docs.

python -m benchmarks --save run.json && python -m benchmarks.publish run.json
"""

import json
import re
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.cases import CASES
from benchmarks.measure import duration

DOCS = Path(__file__).parent.parent / "docs"
MET, MISSED = "#0072b2", "#d55e00"


def ratios(result):
    return [result["peer"]["seconds"] / own["seconds"] for own in result["ours"]]


def line(name, result):
    goal, peer = CASES[name].target, result["peer"]
    gains = (f"{gain:.1f}" if gain >= goal else f"**{gain:.2f}**" for gain in ratios(result))
    sides = result["ours"][0], peer
    work = next(
        (key for key in ("edges", "nodes", "distinct", "records") if all(key in s for s in sides)),
        None,
    )
    cells = (
        f"`{name}`",
        f"{peer['label'].split(' (')[0]}, {duration(peer['seconds'])}",
        " / ".join(duration(own["seconds"]) for own in result["ours"]),
        " / ".join(gains),
        f"{goal:g}",
        "{:,.0f} / {:,.0f} {}".format(*(side[work] for side in sides), work) if work else "",
    )
    return f"| {' | '.join(cells)} |"


def chart(results, path):
    names = [name for name in results if CASES[name].target > 1]
    gains, goals = [min(ratios(results[n])) for n in names], [CASES[n].target for n in names]
    figure = Figure(figsize=(7.5, 0.2 * len(names) + 0.9), layout="constrained")
    axes = figure.subplots()
    colors = [MET if gain >= goal else MISSED for gain, goal in zip(gains, goals, strict=True)]
    axes.barh(names, gains, color=colors)
    axes.scatter(goals, names, marker="|", color="black", s=110, label="goal", zorder=3)
    for name, gain, goal in zip(names, gains, goals, strict=True):
        axes.text(max(gain, goal) + 0.2, name, f"{gain:.1f}", va="center", size=8)
    axes.set(
        xlabel="times as fast as the fastest peer; of two figures, the lower", ylim=(len(names), -1)
    )
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "graphfeed"}):
        figure.savefig(path, metadata={"Date": None})


def main(saved):
    results = {
        n: each for n, each in json.loads(Path(saved).read_text()).items() if CASES[n].target
    }
    head = (
        "| Case | Fastest peer | graphfeed | Ratio | Goal | Work, ours / theirs "
        "|\n|---|--:|--:|--:|--:|--:|\n"
    )
    table = head + "".join(f"{line(*item)}\n" for item in results.items())
    page = DOCS / "benchmarks.md"
    page.write_text(
        re.sub(r"\| Case \| Fastest peer .*\n(\|.*\n)+", table, page.read_text("utf-8")), "utf-8"
    )
    chart(results, DOCS / "benchmarks.svg")


if __name__ == "__main__":
    main(sys.argv[1])
