"""Samplers and tasks. Each builds a batch in the caller's thread."""

from functools import partial

import numpy as np

import graphfeed as gf
from benchmarks.sweep.jobs import Job, bytes_of, call, ids, ids_of, scanned, searched, touch
from benchmarks.sweep.shapes import (
    FANOUTS,
    GRAPHS,
    PLAIN,
    STRUCTURES,
    TIMED,
    TYPED,
    WHOLE,
    random,
)

NEIGHBORS = gf.Neighbors(FANOUTS)
GROUP_SIZE = 4
NODES_A_PART = 100


def taking(inputs, task, also_read=None):
    """`also_read(graph, batch)` is what the sampler must read beyond what the batch holds."""
    batch = inputs.batch(task)
    size = bytes_of(batch) + ids(sum(seeds.size for seeds in batch.seeds.values()))
    if also_read:
        size += also_read(inputs.graph, batch)
    return Job(lambda: touch(inputs.batch(task)), size)


def every_layer(graph, batch):
    return scanned(graph, batch, batch.blocks)


def every_node_once(graph, batch):
    return scanned(graph, batch, batch.blocks[:1])


def sample(sampler, also_read, inputs):
    return taking(inputs, inputs.node_task(sampler), also_read)


class OwnSampler(gf.Sampler):
    """The seeds' neighbors, and the edges that lead to them."""

    def sample(self, graph, seeds, rng):
        edges = graph.neighbors(seeds["node"], FANOUTS[0], rng=rng)
        return gf.Sample({"node": edges.src}, {"edge": edges.ids})


def add_sampler(name, sampler, shapes=STRUCTURES, also_read=None, also=""):
    call(name, shapes, also)(partial(sample, sampler, also_read))


add_sampler("Neighbors", NEIGHBORS, GRAPHS, also="NodeTask Task Batch")
add_sampler("Neighbors, disjoint", gf.Neighbors(FANOUTS, disjoint=True))
add_sampler("Neighbors, layered", gf.Neighbors(FANOUTS, layered=True))
add_sampler("Neighbors, replace", gf.Neighbors(FANOUTS, replace=True))
add_sampler("Neighbors, out", gf.Neighbors(FANOUTS, direction="out"))
add_sampler("Neighbors, all", gf.Neighbors([-1]))
add_sampler("Neighbors, induced", gf.Neighbors([5, 5], edges="induced"), also_read=searched)
add_sampler("Labor", gf.Labor(FANOUTS), also_read=every_layer)
add_sampler("Walks", gf.Walks(4, 2), also_read=searched)
add_sampler("PageRank", gf.PageRank(16, eps=1e-3), also_read=searched)
add_sampler("Sampler, your own", OwnSampler(), PLAIN, also="Sample VisibleGraph")


def with_edge_column(inputs, name, dtype):
    sets = inputs.graph.edges.items()
    values = {key: {name: random().integers(1, 100, e.size).astype(dtype)} for key, e in sets}
    return inputs.graph.with_columns(values)


@call("Neighbors, weighted", STRUCTURES)
def weighted(inputs):
    graph = with_edge_column(inputs, "w", np.float32)
    task = inputs.node_task(gf.Neighbors(FANOUTS, weight="w"), graph)
    return taking(inputs, task, every_node_once)


def timed_task(inputs, sampler):
    """A task on the same edges, with a time for each."""
    edges = {}
    for name, rows in inputs.graph.edges.items():
        ends = rows.src_set, rows.src, rows.dst_set, rows.dst
        edges[name] = gf.EdgeSet(*ends, {"t": random().integers(0, 1000, rows.size)}, time="t")
    graph = gf.Graph(inputs.graph.nodes, edges)
    return gf.NodeTask(graph, {inputs.node_set: inputs.seeds}, sampler, time=900)


@call("Neighbors, latest", PLAIN + TYPED)
def latest(inputs):
    return taking(inputs, timed_task(inputs, gf.Neighbors(FANOUTS, strategy="latest", window=800)))


@call("Plan", STRUCTURES, also="Step")
def plan(inputs):
    edges = inputs.graph.edges
    onward = next(name for name in edges if edges[name].dst_set == inputs.edges.src_set)
    first = gf.Step(inputs.edge_set, FANOUTS[0], name="first")
    second = gf.Step(onward, FANOUTS[1], name="second", inputs=["first"])
    return taking(inputs, inputs.node_task(gf.Plan([first, second])))


@call("NodeTask, to the first batch", STRUCTURES)
def new_node_task(inputs):
    """Making a task must not cost a pass over a graph that has its index."""
    return Job(lambda: inputs.batch(inputs.node_task(NEIGHBORS)), bytes_of(inputs.batch()))


@call("LinkTask", STRUCTURES)
def links(inputs):
    return taking(inputs, inputs.link_task(NEIGHBORS))


@call("LinkTask, to the first batch", STRUCTURES)
def new_link_task(inputs):
    def run():
        return inputs.batch(inputs.link_task(NEIGHBORS))

    return Job(run, bytes_of(run()))


@call("Negatives, by degree", STRUCTURES)
def negatives(inputs):
    drawn = gf.Negatives(8, corrupt="both", by="degree")
    return taking(inputs, inputs.link_task(gf.Neighbors([2]), drawn))


@call("split_links", PLAIN + TYPED + TIMED)
def split_links(inputs):
    return Job(lambda: gf.split_links(inputs.graph, inputs.edge_set), ids(2 * inputs.edges.size))


@call("GraphTask", WHOLE)
def graphs(inputs):
    return taking(inputs, inputs.task)


@call("GroupTask", STRUCTURES)
def groups(inputs):
    members = {inputs.node_set: inputs.seeds.reshape(-1, GROUP_SIZE).tolist()}
    task = gf.GroupTask(inputs.graph, members, gf.Neighbors([5, 5]), **inputs.at_a_time)
    return taking(inputs, task)


@call("WalkTask", PLAIN + TIMED)
def walk_pairs(inputs):
    walks = gf.Walks(10, 2, p=0.5, q=2)
    return taking(inputs, gf.WalkTask(inputs.graph, inputs.seeds, walks, **inputs.at_a_time))


@call("ClusterTask", STRUCTURES)
def clusters(inputs):
    """The parts are given, and are runs of rows."""
    parts = {name: np.arange(n.size) // NODES_A_PART for name, n in inputs.graph.nodes.items()}
    task = gf.ClusterTask(inputs.graph, parts, **inputs.at_a_time)
    return taking(inputs, task[: max(inputs.batch_size // 16, 1)], searched)


@call("Task.concat", STRUCTURES + WHOLE)
def joined(inputs):
    half = inputs.batch_size // 2
    return taking(inputs, gf.Task.concat([inputs.task[:half], inputs.task[half:]]))


@call("Task.map", STRUCTURES + WHOLE)
def mapped(inputs):
    return taking(inputs, inputs.task.map(lambda batch: batch))


@call("random_walks", PLAIN + TIMED)
def random_walks(inputs):
    def run():
        return gf.random_walks(inputs.graph, inputs.seeds, 20, **inputs.at_a_time)

    return Job(run, ids(run().size))


@call("random_walks, node2vec", PLAIN)
def node2vec(inputs):
    def run():
        return gf.random_walks(inputs.graph, inputs.seeds, 20, p=0.5, q=2)

    return Job(run, ids(run().size))


@call("visit_weights", PLAIN)
def visit_weights(inputs):
    """It reads one pass of batches or a few, and writes a weight for each node and edge."""
    task = inputs.node_task(gf.Walks(2))
    batch = inputs.batch(task)
    a_pass = (ids_of(batch) + searched(inputs.graph, batch)) * (len(task) / inputs.batch_size)
    size = a_pass + ids_of(inputs.graph)
    return Job(lambda: gf.visit_weights(task, inputs.batch_size, coverage=1), size)
