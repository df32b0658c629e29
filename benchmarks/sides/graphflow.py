"""Google's Graph Flow. Its samples are left as a list, which saves it the merging."""

import numpy as np
from dgf.src.data import in_memory_graph as memory
from dgf.src.data import schema as schemas
from dgf.src.sampling import config, in_memory_sampler

from benchmarks.measure import BATCH_SIZE, forever
from benchmarks.workloads import load


def sampler_of(workload, fanouts):
    indptr = load(workload, "indptr")
    nodes = len(indptr) - 1
    outward = np.stack([np.repeat(np.arange(nodes), np.diff(indptr)), load(workload, "indices")])
    graph = memory.InMemoryGraph(
        {"node": memory.InMemoryNodeSet(nodes)}, {"edge": memory.InMemoryEdgeSet(outward)}
    )
    schema = schemas.GraphSchema(
        {"node": schemas.NodeSchema()}, {"edge": schemas.EdgeSchema("node", "node")}
    )
    plan = config.SimpleSamplingConfig(
        "node", num_hops=len(fanouts), hop_width=fanouts[0], reverse=False, multi_visit=False
    )
    options = {"return_features": False, "return_node_idxs": True, "num_threads": 2}
    sampler = in_memory_sampler.create_sampler(
        graph, plan, schema, batch_size=BATCH_SIZE, **options
    )
    return sampler, nodes


def sample(workload, fanouts, disjoint):
    sampler, nodes = sampler_of(workload, fanouts)
    order = np.random.default_rng(0).permutation(nodes)
    for start in forever(range(0, nodes - BATCH_SIZE, BATCH_SIZE)):
        graphs = sampler.sample(order[start : start + BATCH_SIZE])
        yield {
            "nodes": sum(graph.node_sets["node"].num_nodes for graph in graphs),
            "edges": sum(graph.edge_sets["edge"].adjacency.shape[1] for graph in graphs),
        }
