"""Time calls on graphs of other shapes, beside what their cost on a tuned graph predicts.

The tuned graph is timed with and without features, which gives a cost for a byte of ids and one
for a byte of columns.
"""

import gc
import tempfile
import time
from pathlib import Path

import numpy as np

import graphfeed as gf
from benchmarks import workloads
from benchmarks.measure import forever
from benchmarks.sides.ours import in_memory

SAMPLED = ["small", "small-bare", "road", "hub", "vast", "many-typed", *workloads.COLUMNS]
WHOLE = ["molecules", "graphs-of-3", "graphs-of-5000"]
SECONDS = 0.35


def bytes_of(graph):
    """Those of its ids, and those of its columns."""
    ids = sum(4 * rows.size for rows in (*graph.sets.values(), *graph.edges.values()))
    columns = sum(c.nbytes for rows in graph.sets.values() for c in rows.columns.values())
    return np.array([ids, columns])


def once(work, size):
    """Seconds, and the size. A quick call is repeated, since its first may have compiled."""
    times = []
    while not times or (sum(times) < 1 and len(times) < 3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times), size


def batch_size_of(shape):
    return 32 if shape in WHOLE else 16 if shape == "vast" else 1024


def graph_of(shape):
    return in_memory(shape.removesuffix("-bare"), features=shape in ("small", *workloads.COLUMNS))


def streamed(task, batch_size, transform=None, through=None, **options):
    """Seconds a batch, and its size. `through` makes something else to iterate, from the loader."""
    size = bytes_of(task.take(np.random.default_rng(0).integers(0, len(task), batch_size)))
    loader = gf.Loader(task, batch_size, shuffle=True, transform=transform, **options)
    batches = forever(loader if through is None else through(loader))
    for _ in range(2):
        next(batches)
        began, steps = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS:
            steps += next(batches) is not None
    return (time.perf_counter() - began) / steps, size


def table(shapes, calls):
    """The first shape is the tuned one."""
    costs = {}
    for shape in shapes:
        workloads.prepare(shape.removesuffix("-bare"))
        with tempfile.TemporaryDirectory() as folder:
            costs[shape] = {}
            for call, cost in calls(shape, Path(folder)):
                costs[shape][call] = cost
                gc.collect()  # or the copies of a large graph would add up
    tuned, bare = costs.pop(shapes[0]), costs.pop("small-bare", None)
    print(f"\n| Call | ms, {shapes[0]} | {' | '.join(costs)} |\n|---|--:{'|--:' * len(costs)}|")
    for call, (seconds, size) in tuned.items():
        rates = np.full(2, seconds / size.sum())
        if bare is not None:
            rates[0] = bare[call][0] / bare[call][1][0]
            rates[1] = max(seconds - rates[0] * size[0], 0) / max(size[1], 1)
        ratios = (
            f"{each[call][0] / (rates @ each[call][1]):.1f}" if call in each else "-"
            for each in costs.values()
        )
        print(f"| {call} | {seconds * 1e3:.3g} | {' | '.join(ratios)} |", flush=True)


def sweep(shapes, sampled_calls, whole_calls):
    """Print the tables for these shapes, or for all."""
    for (tuned, *rest), calls in ((SAMPLED, sampled_calls), (WHOLE, whole_calls)):
        if chosen := [shape for shape in rest if shape in ("small-bare", *(shapes or rest))]:
            table([tuned, *chosen], calls)
