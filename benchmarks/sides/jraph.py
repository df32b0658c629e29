"""jraph's NumPy batching."""

import jraph
import numpy as np

from benchmarks.measure import read
from benchmarks.workloads import molecule_budget, molecule_dicts


def molecules(workload, batch_size, pad=None, adapter=None):
    graphs = [
        jraph.GraphsTuple(
            m["x"],
            m["edge_attr"],
            *m["pairs"].T.copy(),
            m["y"],
            np.array([len(m["x"])]),
            np.array([len(m["pairs"])]),
        )
        for m in molecule_dicts(workload)
    ]
    rng = np.random.default_rng(0)
    # One shape for all: four standard deviations of room, and the rare larger batch goes unpadded.
    nodes, edges = molecule_budget(workload, batch_size + (pad == "found") * 1.8 * batch_size**0.5)
    while True:
        shuffled = [graphs[at] for at in rng.permutation(len(graphs))]
        if pad == "packed":
            batches = jraph.dynamically_batch(iter(shuffled), nodes, edges, 2 * batch_size + 1)
        else:
            batches = (
                jraph.batch_np(shuffled[at : at + batch_size])
                for at in range(0, len(graphs), batch_size)
            )
        for batch in batches:
            count = np.count_nonzero(batch.n_node) - 1 if pad == "packed" else len(batch.n_node)
            real = {
                "graphs": int(count),
                "nodes": int(batch.n_node[:count].sum()),
                "edges": int(batch.n_edge[:count].sum()),
            }
            if pad == "found" and real["nodes"] < nodes and real["edges"] <= edges:
                batch = jraph.pad_with_graphs(batch, nodes, edges, batch_size + 1)
            read(batch.nodes, batch.edges, batch.senders, batch.receivers, batch.globals)
            yield {**real, "node_slots": nodes, "edge_slots": edges} if pad else real
