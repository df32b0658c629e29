"""DGL's GraphBolt."""

import dgl
import dgl.graphbolt as gb
import torch

from benchmarks.measure import BATCH_SIZE, forever, read
from benchmarks.workloads import TYPED, edge_index, load, relations


def typed_graph(workload):
    """With types, GraphBolt 2.3 crashes on int32 ids."""
    triples, size = relations(*TYPED[workload]), len(load(workload, "indptr0")) - 1
    pairs = {
        triple: tuple(torch.from_numpy(edge_index(workload, at, "int64")))
        for at, triple in enumerate(triples)
    }
    graph = dgl.heterograph(pairs, {name: size for name, _, _ in triples})
    return gb.from_dglgraph(graph), gb.ItemSetDict({"n0": all_nodes(size, torch.int64)})


def all_nodes(count, dtype=torch.int32):
    return gb.ItemSet(torch.arange(count, dtype=dtype), names="seeds")


def values(typed):
    return list(typed.values()) if isinstance(typed, dict) else [typed]


def sample(
    workload, workers, fanouts, layered=True, features=False, link=False, weight=None, labor=False
):
    """GraphBolt samples only by layer, so in the other cases it draws somewhat more than we do."""
    torch.set_num_threads(1 if workers else 2)
    if workload in TYPED:
        graph, seeds = typed_graph(workload)
        fanouts = [torch.tensor([each] * len(graph.edge_type_to_id)) for each in fanouts]
    else:
        indptr, indices = (torch.from_numpy(load(workload, name)) for name in ("indptr", "indices"))
        weights = weight and {weight: torch.from_numpy(load("large-extras", weight))}
        graph = gb.fused_csc_sampling_graph(indptr.int(), indices, edge_attributes=weights)
        seeds = all_nodes(len(indptr) - 1)
    if link:
        pairs = torch.from_numpy(load("large-extras", "pairs")).T.int().contiguous()
        seeds = gb.ItemSet(pairs, names="seeds")
    pipe = gb.ItemSampler(seeds, BATCH_SIZE, shuffle=True)
    pipe = pipe.sample_uniform_negative(graph, 1) if link else pipe
    draw = pipe.sample_layer_neighbor if labor else pipe.sample_neighbor
    pipe = draw(graph, fanouts[::-1], prob_name=weight)
    if features:
        x = gb.TorchBasedFeature(torch.from_numpy(load(workload, "x")))
        pipe = pipe.fetch_feature(gb.BasicFeatureStore({("node", None, "x"): x}), ["x"])
    for batch in forever(gb.DataLoader(pipe, num_workers=workers)):
        layers = [csc for each in batch.sampled_subgraphs for csc in values(each.sampled_csc)]
        read(*(array for layer in layers for array in (layer.indptr, layer.indices)))
        nodes = values(batch.input_nodes)
        read(*nodes, *(batch.node_features or {}).values())
        yield {"nodes": sum(map(len, nodes)), "edges": sum(len(csc.indices) for csc in layers)}


def compact(workload, array, threads):
    torch.set_num_threads(threads)
    ids = torch.from_numpy(load(workload, array))
    while True:
        unique, (positions,) = gb.unique_and_compact([ids])
        yield {"ids": len(positions), "distinct": len(unique)}
