"""Print the results, and put their summary into the docs."""

import re
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.measure import duration
from benchmarks.sweep.jobs import FAMILIES
from benchmarks.sweep.model import GOAL, results_of
from benchmarks.sweep.shapes import REFERENCES, SHAPES

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
# The summary is whatever stands between these two lines of the page.
BEGIN = "<!-- python -m benchmarks.sweep --publish writes from here -->"
END = "<!-- to here -->"
MOST_PUBLISHED_MISSES = 20


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def grouped(results, key):
    groups = defaultdict(list)
    for result in results:
        groups[key(result.cell)].append(result)
    return groups


def cost(seconds):
    return duration(seconds) if seconds else "-"


def ratio_table(results, kind):
    """A row for each call: its costs, and its ratio on each odd shape of this kind."""
    results = [each for each in results if SHAPES[each.cell.shape].kind == kind]
    shapes = [name for name in SHAPES if any(each.cell.shape == name for each in results)]
    rows = []
    for name, own in grouped(results, lambda cell: cell.call).items():
        costs = own[0].costs
        ratios = {each.cell.shape: f"{each.ratio:.1f}" for each in own}
        fixed = cost(costs.a_call), cost(costs.a_part)
        rates = f"{costs.an_id_byte * 1e9:.2f}", f"{costs.a_column_byte * 1e9:.2f}"
        rows.append([name, *fixed, *rates, *(ratios.get(shape, "-") for shape in shapes)])
    head = ["Call", "A call", "A set or column", "ns an id byte", "ns a column byte", *shapes]
    return table(head, rows) if rows else ""


def shape_table(results):
    groups = grouped(results, lambda cell: cell.shape)
    rows = []
    for shape in filter(groups.__contains__, SHAPES):
        own = groups[shape]
        worst = max(own, key=lambda each: each.ratio)
        middle = median(each.ratio for each in own)
        worst_call = f"{worst.ratio:.1f}: {worst.cell.call}"
        rows.append([f"`{shape}`", str(len(own)), f"{middle:.1f}", worst_call])
    return table(["Shape", "Calls", "Median", "Worst"], rows)


def family_table(results):
    groups = grouped(results, lambda cell: cell.family)
    rows = []
    for family in filter(groups.__contains__, FAMILIES):
        # A call has one set of costs for each kind of input.
        costs = {id(each.costs): each.costs for each in groups[family]}.values()
        dearest = max(costs, key=lambda each: each.a_call)
        parts = [each.a_part for each in costs if each.a_part]
        rows.append(
            [
                family.replace("_", "-"),
                cost(median(each.a_call for each in costs)),
                f"{cost(dearest.a_call)}: {dearest.tiny.call}",
                cost(median(parts or [0])),
            ]
        )
    head = ["Family", "Fixed cost a call, median", "Highest", "A further set or column, median"]
    return table(head, rows)


def misses(results, most=None):
    """The cells over the goal, worst first."""
    over = sorted((each for each in results if each.ratio > GOAL), key=lambda each: -each.ratio)
    count = f"{len(over)} of {len(results):,} cells take over {GOAL} times their predicted time."
    if not over:
        return count
    if most and len(over) > most:
        count += f" These are the worst {most}."
    rows = []
    for each in over[:most]:
        times = duration(each.measured), duration(each.predicted)
        rows.append([each.cell.call, f"`{each.cell.shape}`", *times, f"{each.ratio:.1f}"])
    return f"{count}\n\n{table(['Call', 'Shape', 'Measured', 'Predicted', 'Ratio'], rows)}"


def failures(cells):
    failed = [cell for cell in cells if cell.error]
    return "\n".join(f"FAILED: {cell.call} on {cell.shape}: {cell.error}" for cell in failed)


def print_report(cells):
    results = results_of(cells)
    parts = [ratio_table(results, kind) for kind in REFERENCES]
    parts += [shape_table(results), family_table(results), misses(results), failures(cells)]
    print("\n\n".join(filter(None, parts)))


def publish(cells, page=PAGE):
    if failed := failures(cells):
        raise SystemExit(f"{failed}\nA run with failed cells is not published.")
    results = results_of(cells)
    parts = shape_table(results), family_table(results), misses(results, MOST_PUBLISHED_MISSES)
    text = page.read_text("utf-8")
    old = re.search(f"{re.escape(BEGIN)}.*?{re.escape(END)}", text, re.S)[0]
    page.write_text(text.replace(old, "\n\n".join([BEGIN, *parts, END])), "utf-8")
