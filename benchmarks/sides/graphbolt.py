"""DGL's GraphBolt."""

import dgl.graphbolt as gb
import torch

from benchmarks.measure import BATCH_SIZE, forever, read
from benchmarks.workloads import load


def sample(workload, workers, fanouts, layered=True, features=False):
    torch.set_num_threads(1 if workers else 2)
    indptr, indices = (torch.from_numpy(load(workload, name)) for name in ("indptr", "indices"))
    graph = gb.fused_csc_sampling_graph(indptr.int(), indices)
    seeds = gb.ItemSet(torch.arange(len(indptr) - 1, dtype=torch.int32), names="seeds")
    pipe = gb.ItemSampler(seeds, BATCH_SIZE, shuffle=True).sample_neighbor(graph, fanouts[::-1])
    if features:
        x = gb.TorchBasedFeature(torch.from_numpy(load(workload, "x")))
        pipe = pipe.fetch_feature(gb.BasicFeatureStore({("node", None, "x"): x}), ["x"])
    for batch in forever(gb.DataLoader(pipe, num_workers=workers)):
        layers = [subgraph.sampled_csc for subgraph in batch.sampled_subgraphs]
        read(*(array for layer in layers for array in (layer.indptr, layer.indices)))
        read(batch.input_nodes, *(batch.node_features or {}).values())
        yield {"nodes": len(batch.input_nodes), "edges": sum(len(csc.indices) for csc in layers)}


def compact(workload, array, threads):
    torch.set_num_threads(threads)
    ids = torch.from_numpy(load(workload, array))
    while True:
        unique, (positions,) = gb.unique_and_compact([ids])
        yield {"ids": len(positions), "distinct": len(unique)}
