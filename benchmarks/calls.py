"""Every public call on graphs of other shapes, beside what its cost on a tuned graph predicts.

The tuned graph is timed with and without features, which gives a cost for a byte of ids and one
for a byte of columns.

python -m benchmarks.calls [SHAPE ...]
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import graphfeed as gf
from benchmarks import workloads
from benchmarks.measure import forever
from benchmarks.sides.ours import in_memory, molecule_graph
from graphfeed.cli.main import app

SAMPLED = ["small", "small-bare", "road", "hub", "vast", "many-typed", *workloads.COLUMNS]
WHOLE = ["molecules", "graphs-of-3", "graphs-of-5000"]
SECONDS, RECORDS, BATCH = 0.35, 4096, 1024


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


def streamed(task, batch_size, transform=None, **options):
    size = bytes_of(task.take(np.random.default_rng(0).integers(0, len(task), batch_size)))
    batches = forever(gf.Loader(task, batch_size, shuffle=True, transform=transform, **options))
    for _ in range(2):
        next(batches)
        began, steps = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS:
            steps += next(batches) is not None
    return (time.perf_counter() - began) / steps, size


def command(line):
    with contextlib.redirect_stdout(io.StringIO()):
        app(line.split(), standalone_mode=False)


def shared_calls(graph, task, batch_size, folder):
    size, store, first = bytes_of(graph), folder / "g.gf", next(iter(graph.nodes))
    yield "save", once(lambda: graph.save(store), size)
    yield "graphfeed check", once(lambda: command(f"check {store}"), size)
    yield "graphfeed info", once(lambda: command(f"info {store}"), size)
    yield (
        "graphfeed show",
        once(lambda: command(f"show {store} --set {first} --seed 0 -o {folder}/a.svg"), size),
    )
    yield "Loader", streamed(task, batch_size)
    yield "Loader, padded", streamed(task, batch_size, pad=True)
    yield "Loader, to_dict", streamed(task, batch_size, gf.to_dict)
    yield "Loader, to_pyg", streamed(task, batch_size, gf.to_pyg)
    yield "Loader, device", streamed(task, batch_size, device="cpu")
    batch = task.apart().take(np.arange(min(batch_size, 64)))
    yield "unbatch", once(batch.unbatch, bytes_of(batch))
    parts = batch.unbatch()
    yield "Graph.concat", once(lambda: gf.Graph.concat(parts), bytes_of(batch))


def record_calls(task, folder):
    size = bytes_of(task.apart().take(np.arange(len(task))))
    for name, write, read in (
        ("tfgnn", gf.write_tfgnn, gf.read_tfgnn),
        ("agl", gf.write_agl, gf.read_agl),
    ):
        path = folder / name / "records"
        yield f"write_{name}", once(lambda: write(task, path), size)  # noqa: B023
        yield f"read_{name}", once(lambda: sum(1 for _ in gf.Loader(read(path), 32)), size)  # noqa: B023


def sampled_calls(shape, folder):
    graph = in_memory(shape.removesuffix("-bare"), features=shape in ("small", *workloads.COLUMNS))
    (name, edges), sampler = next(iter(graph.edges.items())), gf.Neighbors([10, 10])
    seeds, structure = {edges.dst_set: None}, bytes_of(graph) * [1, 0]
    batch_size = 16 if shape == "vast" else BATCH

    def indexed():
        sets = {n: gf.EdgeSet(e.src_set, e.src, e.dst_set, e.dst) for n, e in graph.edges.items()}
        return [each.adjacency() for each in gf.Graph(graph.nodes, sets).edges.values()]

    yield "Graph, indexed", once(indexed, structure)
    yield from shared_calls(graph, gf.NodeTask(graph, seeds, sampler), batch_size, folder)
    for title, other in {
        "disjoint": gf.Neighbors([10, 10], disjoint=True),
        "layered": gf.Neighbors([10, 10], layered=True),
        "Labor": gf.Labor([10, 10]),
    }.items():
        yield f"Loader, {title}", streamed(gf.NodeTask(graph, seeds, other), batch_size)
    rows = np.random.default_rng(0).integers(0, edges.size, 100_000)
    links = gf.LinkTask(graph, {name: (edges.src[rows], edges.dst[rows])}, sampler, negatives=1)
    yield "Loader, links", streamed(links, batch_size)
    yield "split_links", once(lambda: gf.split_links(graph, name), np.array([8 * edges.size, 0]))
    layer = {"node_sets": edges.dst_set, "layer": lambda batch: batch.seed["node"], "out": "h"}
    yield (
        "infer_layer",
        once(lambda: gf.infer_layer(graph, columns=[], **layer), structure / len(graph.nodes)),
    )
    count = RECORDS // 8 if shape == "4kB" else RECORDS
    yield from record_calls(gf.NodeTask(graph, {edges.dst_set: range(count)}, sampler), folder)


def whole_calls(shape, folder):
    dicts, graph = workloads.molecule_dicts(shape), molecule_graph(shape)
    roles = {"nodes": ["x"], "edges": ["edge_attr"], "context": ["y"]}
    yield (
        "from_dicts",
        once(
            lambda: gf.from_dicts(dicts, src=("pairs", 0), dst=("pairs", 1), **roles),
            bytes_of(graph),
        ),
    )
    yield from shared_calls(graph, gf.GraphTask(graph, labels="y"), 32, folder)
    yield from record_calls(
        gf.GraphTask(graph, range(min(RECORDS, len(dicts) // 8)), labels="y"), folder
    )


def table(shapes, calls):
    """The first shape is the tuned one."""
    costs = {}
    for shape in shapes:
        workloads.prepare(shape.removesuffix("-bare"))
        with tempfile.TemporaryDirectory() as folder:
            costs[shape] = dict(calls(shape, Path(folder)))
    tuned, bare = costs.pop(shapes[0]), costs.pop("small-bare", None)
    print(f"\n| Call | ms, {shapes[0]} | {' | '.join(costs)} |\n|---|--:{'|--:' * len(costs)}|")
    for call, (seconds, size) in tuned.items():
        rates = np.full(2, seconds / size.sum())
        if bare is not None:
            rates[0] = bare[call][0] / bare[call][1][0]
            rates[1] = max(seconds - rates[0] * size[0], 0) / max(size[1], 1)
        ratios = (f"{each[call][0] / (rates @ each[call][1]):.1f}" for each in costs.values())
        print(f"| {call} | {seconds * 1e3:.3g} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    for (tuned, *rest), calls in ((SAMPLED, sampled_calls), (WHOLE, whole_calls)):
        if chosen := [shape for shape in rest if shape in ("small-bare", *(sys.argv[1:] or rest))]:
            table([tuned, *chosen], calls)
