"""Computing edges, labels and encodings."""

import numpy as np

import graphfeed as gf
from benchmarks.sweep.jobs import Job, call, columns_of, ids, ids_of, touch
from benchmarks.sweep.shapes import DENSE, PLAIN, STRUCTURES, TYPED, WHOLE

CUTOFF = 1.2  # about seven neighbors an atom
ENCODED = ("10x", *TYPED, *DENSE, "text")  # an encoder skips ragged and sparse columns


def radius_job(graph, cutoff, **options):
    def run():
        return gf.radius_edges(graph, "pos", cutoff, name="near", **options)

    return Job(run, ids(3 * graph.node.size + 2 * run().edges["near"].size))


@call("radius_edges", WHOLE)
def radius(inputs):
    return radius_job(inputs.graph, CUTOFF)


@call("radius_edges, nearest", WHOLE)
def nearest(inputs):
    return radius_job(inputs.graph, None, max_neighbors=6)


@call("radius_edges, periodic", WHOLE)
def periodic(inputs):
    cells = np.cbrt(inputs.nodes.sizes)[:, None, None] * np.eye(3)
    return radius_job(inputs.graph.with_columns({"context": {"cell": cells}}), CUTOFF, cell="cell")


@call("triplets", WHOLE)
def triplets(inputs):
    count = gf.triplets(inputs.graph).nodes["triplet"].size
    return Job(lambda: gf.triplets(inputs.graph), ids_of(inputs.graph) + ids(2 * count))


@call("distance_labels", STRUCTURES)
def distance_labels(inputs):
    task = inputs.link_task(gf.Neighbors([5], edges="induced", disjoint=True))
    size = ids_of(inputs.batch(task))
    return Job(gf.distance_labels, size, fresh=lambda: touch(inputs.batch(task)))


@call("unique_and_compact", PLAIN)
def unique(inputs):
    return Job(lambda: gf.unique_and_compact(inputs.edges.src), ids(2 * inputs.edges.size))


@call("unique_and_compact_node_pairs", PLAIN + TYPED)
def unique_pairs(inputs):
    sets = inputs.graph.edges.items()
    pairs = {(e.src_set, name, e.dst_set): (e.src, e.dst) for name, e in sets}
    count = sum(rows.size for _, rows in sets)
    return Job(lambda: gf.unique_and_compact_node_pairs(pairs), ids(4 * count))


def encoder_bytes(graph):
    """An encoder reads each node's columns, and no edge."""
    return columns_of(graph) + ids(sum(rows.size for rows in graph.nodes.values()))


@call("Encoder, fit", ENCODED)
def fit(inputs):
    return Job(lambda: gf.Encoder.fit(inputs.graph), encoder_bytes(inputs.graph))


@call("Encoder, apply", ENCODED)
def apply(inputs):
    encoder = gf.Encoder.fit(inputs.graph)
    return Job(lambda: touch(encoder.apply(inputs.graph)), encoder_bytes(inputs.graph))
