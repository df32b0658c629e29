"""Costs that must grow no faster than their work, each beside the case that bounds it.

python -m benchmarks.growth_of_costs

Times are the processor's, on one thread, and the least of several runs.
"""

import time

import numpy as np

import graphfeed as gf
from benchmarks.measure import duration

RUNS = 5
BATCH_SIZE = 1000
NO_HOPS = gf.Neighbors([])  # so that a batch is little but its negatives


def least_seconds(work):
    work()  # compiles, and prepares what tasks share
    seconds = []
    for _ in range(RUNS):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return min(seconds)


def dense_stream(skew, num_nodes=2000, num_edges=3_000_000):
    """Node `i` is a destination in proportion to `(i + 1) ** -skew`."""
    rng = np.random.default_rng(0)
    shares = np.arange(1, num_nodes + 1.0) ** -skew
    src = rng.integers(0, num_nodes, num_edges)
    dst = rng.choice(num_nodes, num_edges, p=shares / shares.sum())
    times = {"time": np.arange(num_edges)}
    return gf.Graph.from_edges(src, dst, num_nodes, edge_data=times, edge_time="time")


def seconds_of_negatives(graph, by, k):
    pairs = graph.edge.src, graph.edge.dst
    task = gf.LinkTask(graph, pairs, NO_HOPS, time="time", negatives=gf.Negatives(k, by=by))
    rng = np.random.default_rng(0)
    # Other examples each time, since a task keeps the free nodes that it had to list.
    return least_seconds(lambda: task.take(rng.integers(0, len(task), BATCH_SIZE)))


def seconds_of_making_a_task(num_relations, num_nodes=2000, edges_each=1000):
    ends = np.random.default_rng(0).integers(0, num_nodes, (num_relations, 2, edges_each))
    pairs = {f"r{number}": (src, dst) for number, (src, dst) in enumerate(ends)}

    def make():  # a new graph each time, since tasks on one graph share its indexes
        edges = {name: gf.EdgeSet("node", src, "node", dst) for name, (src, dst) in pairs.items()}
        graph = gf.Graph({"node": gf.NodeSet(num_nodes)}, edges)
        gf.LinkTask(graph, pairs, gf.Neighbors([5, 5]), negatives=1)

    return least_seconds(make)


def seconds_of_links(num_each, num_edges=500_000):
    """Between so many users and as many items. A pair repeats only if there are too few pairs."""
    rng = np.random.default_rng(0)
    pairs = rng.choice(num_each**2, num_edges, replace=num_each**2 < num_edges)
    users, items = np.divmod(pairs, num_each)
    times = {"time": np.arange(num_edges)}
    edges = gf.EdgeSet("user", users, "item", items, times, time="time", reverse="bought_by")
    graph = gf.Graph({"user": gf.NodeSet(num_each), "item": gf.NodeSet(num_each)}, {"buys": edges})
    task = gf.LinkTask(graph, {"buys": (users, items)}, gf.Neighbors([10, 10]), time="time")
    return least_seconds(lambda: task.take(rng.integers(0, len(task), BATCH_SIZE)))


def report(case, seconds, bound, bound_seconds, goal):
    ratio = seconds / bound_seconds
    print(
        f"| {case} | {duration(seconds)} | {bound} | {duration(bound_seconds)} "
        f"| {ratio:.1f} | {goal} |",
        flush=True,
    )


def main():
    print("| Case | Time | Beside | Time | Ratio | Goal, at most |\n|---|---|---|---|---|---|")
    for shape, skew in (("even", 0), ("skewed", 1)):
        graph = dense_stream(skew)
        for k in (1, 20):
            case = f"timed negatives by degree, {k} a link; 3M edges among 2,000 nodes, {shape}"
            by_degree, uniform = (
                seconds_of_negatives(graph, by, k) for by in ("degree", "uniform")
            )
            report(case, by_degree, "uniform ones", uniform, 3)
    many, few = seconds_of_making_a_task(300), seconds_of_making_a_task(30)
    report("making a `LinkTask` of 300 relations", many, "30 relations", few, 10)
    case = "links at 10,10; 500,000 timed edges between 10 users and 10 items"
    report(case, seconds_of_links(10), "1,000 of each, and no repeats", seconds_of_links(1000), 3)


if __name__ == "__main__":
    main()
