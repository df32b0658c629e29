"""Google's Graph Flow. Its samples are left as a list, which saves it the merging."""

import numpy as np
from dgf.src.data import in_memory_graph as memory
from dgf.src.data import schema as schemas
from dgf.src.sampling import config, in_memory_sampler

from benchmarks.measure import BATCH_SIZE, forever
from benchmarks.workloads import edge_index, load


def sampler_of(workload, fanouts):
    nodes, timed = len(load(workload, "indptr")) - 1, workload.endswith("timed")
    outward = np.ascontiguousarray(edge_index(workload, dtype="int64")[::-1])
    stamp = schemas.FeatureSchema(
        schemas.FeatureFormat.INTEGER_64, schemas.FeatureSemantic.TIMESTAMP, is_creation_time=True
    )
    edges = memory.InMemoryEdgeSet(outward, {"time": load(workload, "time")} if timed else {})
    graph = memory.InMemoryGraph({"node": memory.InMemoryNodeSet(nodes)}, {"edge": edges})
    about = schemas.EdgeSchema("node", "node", {"time": stamp} if timed else {})
    schema = schemas.GraphSchema({"node": schemas.NodeSchema()}, {"edge": about})
    plan = config.SimpleSamplingConfig(
        "node", len(fanouts), fanouts[0], reverse=False, multi_visit=False, temporal_sampling=timed
    )
    options = {"return_features": False, "return_node_idxs": True, "num_threads": 2}
    sampler = in_memory_sampler.create_sampler(
        graph, plan, schema, batch_size=BATCH_SIZE, **options
    )
    return sampler, nodes


def sample(workload, fanouts, disjoint):
    sampler, nodes = sampler_of(workload, fanouts)
    order = np.random.default_rng(0).permutation(nodes)
    times = load(workload, "seed_time") if workload.endswith("timed") else None
    for start in forever(range(0, nodes - BATCH_SIZE, BATCH_SIZE)):
        seeds = order[start : start + BATCH_SIZE]
        graphs = sampler.sample(seeds, None if times is None else times[seeds])
        yield {
            "nodes": sum(graph.node_sets["node"].num_nodes for graph in graphs),
            "edges": sum(graph.edge_sets["edge"].adjacency.shape[1] for graph in graphs),
        }
