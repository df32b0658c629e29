"""Google's Graph Flow. Its samples are left as a list, which saves it the merging."""

import tempfile
from pathlib import Path

import numpy as np
from dgf.src.data import in_memory_graph as memory
from dgf.src.data import schema as schemas
from dgf.src.sampling import config, in_memory_sampler

from benchmarks.measure import BATCH_SIZE, forever, median_run
from benchmarks.records import RECORDS
from benchmarks.workloads import edge_index, load


def sampler_of(workload, fanouts, features=False):
    nodes, timed = len(load(workload, "indptr")) - 1, workload.endswith("timed")
    outward = np.ascontiguousarray(edge_index(workload, dtype="int64")[::-1])
    stamp = schemas.FeatureSchema(
        schemas.FeatureFormat.INTEGER_64, schemas.FeatureSemantic.TIMESTAMP, is_creation_time=True
    )
    edges = memory.InMemoryEdgeSet(outward, {"time": load(workload, "time")} if timed else {})
    columns = {"x": load(workload, "x")} if features else {}
    described = {
        name: schemas.FeatureSchema(schemas.FeatureFormat.FLOAT_32, shape=values.shape[1:])
        for name, values in columns.items()
    }
    graph = memory.InMemoryGraph({"node": memory.InMemoryNodeSet(nodes, columns)}, {"edge": edges})
    about = schemas.EdgeSchema("node", "node", {"time": stamp} if timed else {})
    schema = schemas.GraphSchema({"node": schemas.NodeSchema(described)}, {"edge": about})
    plan = config.SimpleSamplingConfig(
        "node", len(fanouts), fanouts[0], reverse=False, multi_visit=False, temporal_sampling=timed
    )
    options = {"return_features": features, "return_node_idxs": not features, "num_threads": 2}
    sampler = in_memory_sampler.create_sampler(
        graph, plan, schema, batch_size=BATCH_SIZE, **options
    )
    return sampler, schema, nodes


def sample(workload, fanouts, disjoint):
    sampler, _, nodes = sampler_of(workload, fanouts)
    order = np.random.default_rng(0).permutation(nodes)
    times = load(workload, "seed_time") if workload.endswith("timed") else None
    for start in forever(range(0, nodes - BATCH_SIZE, BATCH_SIZE)):
        seeds = order[start : start + BATCH_SIZE]
        graphs = sampler.sample(seeds, None if times is None else times[seeds])
        yield {
            "nodes": sum(graph.node_sets["node"].num_nodes for graph in graphs),
            "edges": sum(graph.edge_sets["edge"].adjacency.shape[1] for graph in graphs),
        }


def write_tfgnn(workload, fanouts):
    from dgf.src.io.tf_graph_sample import write_tfgnn_graphs

    sampler, schema, _ = sampler_of(workload, fanouts, features=True)

    def run():
        batches = np.arange(RECORDS).reshape(-1, BATCH_SIZE)
        graphs = (graph for seeds in batches for graph in sampler.sample(seeds))
        with tempfile.TemporaryDirectory() as folder:
            write_tfgnn_graphs(graphs, f"{folder}/records@1", schema=schema, compression="")
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
        return {"records": RECORDS, "bytes": size}

    return median_run(run)
