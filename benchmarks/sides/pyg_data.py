"""The workloads in PyG's terms, for its loaders and for our drop-ins."""

import torch
from torch_geometric.data import Data, HeteroData

from benchmarks.measure import BATCH_SIZE, forever, read
from benchmarks.workloads import TYPED, edge_index, load, molecule_dicts, relations


def data_of(workload, features=False, ids="int64", weight=None):
    if workload in TYPED:
        data = HeteroData()
        for number, triple in enumerate(relations(*TYPED[workload])):
            data[triple[0]].num_nodes = len(load(workload, "indptr0")) - 1
            data[triple].edge_index = torch.from_numpy(edge_index(workload, number, ids))
        return data
    data = Data(edge_index=torch.from_numpy(edge_index(workload, dtype=ids)))
    data.num_nodes = len(load(workload, "indptr")) - 1
    if features:
        data.x = torch.from_numpy(load(workload, "x"))
    if weight:
        data[weight] = torch.from_numpy(load("large-extras", weight))
    if workload.endswith("timed"):
        data.time = torch.from_numpy(load(workload, "time"))
    return data


def molecule_batches(loaders, workload, batch_size):
    """Batches from the `DataLoader` of `loaders`. A list is PyG's fastest kind of dataset."""
    graphs = [
        {name: torch.from_numpy(array) for name, array in each.items()}
        for each in molecule_dicts(workload)
    ]
    graphs = [Data(edge_index=each.pop("pairs").T.contiguous(), **each) for each in graphs]
    for batch in forever(loaders.DataLoader(graphs, batch_size, shuffle=True)):
        read(batch.x, batch.edge_attr, batch.edge_index, batch.y, batch.batch)
        yield {"graphs": len(batch.y), "nodes": len(batch.x), "edges": len(batch.edge_attr)}


def loader_of(loaders, data, workload, fanouts, workers=0, link=False, **options):
    """A loader from `loaders`, which is PyG's module or ours."""
    dtype = data.edge_stores[0].edge_index.dtype
    options.update(batch_size=BATCH_SIZE, shuffle=True, is_sorted=True)
    options.update(num_workers=workers, persistent_workers=workers > 0)
    if link:
        pairs = torch.from_numpy(load("large-extras", "pairs")).to(dtype)
        return loaders.LinkNeighborLoader(
            data, list(fanouts), pairs, neg_sampling="triplet", **options
        )
    if workload.endswith("timed"):
        options.update(time_attr="time", input_time=torch.from_numpy(load(workload, "seed_time")))
    seeds = torch.arange(data.node_stores[0].num_nodes, dtype=dtype)
    seeds = ("n0", seeds) if workload in TYPED else seeds
    return loaders.NeighborLoader(data, list(fanouts), seeds, **options)
