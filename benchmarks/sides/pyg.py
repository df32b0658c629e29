"""PyG, with the C++ sampler of pyg-lib."""

import itertools
import time

import numpy as np

from benchmarks.measure import BATCH_SIZE, forever, read
from benchmarks.workloads import load

BEGAN = time.perf_counter()

import torch  # noqa: E402
import torch_geometric  # noqa: E402
from torch_geometric.data import Data  # noqa: E402
from torch_geometric.loader import NeighborLoader  # noqa: E402

IMPORTED = time.perf_counter()
assert torch_geometric.typing.WITH_PYG_LIB


def data_of(workload, features=False, ids="int64"):
    indptr = load(workload, "indptr")
    edge_index = np.empty((2, indptr[-1]), ids)
    edge_index[0] = load(workload, "indices")
    edge_index[1] = np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
    data = Data(edge_index=torch.from_numpy(edge_index), num_nodes=len(indptr) - 1)
    if features:
        data.x = torch.from_numpy(load(workload, "x"))
    return data


def loader_of(data, fanouts, workers=0, **options):
    seeds = torch.arange(data.num_nodes, dtype=data.edge_index.dtype)
    loader = NeighborLoader(
        data,
        list(fanouts),
        input_nodes=seeds,
        batch_size=BATCH_SIZE,
        shuffle=True,
        is_sorted=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        **options,
    )
    sampler = loader.node_sampler
    sampler.colptr = sampler.colptr.to(seeds.dtype)  # pyg-lib wants one dtype throughout
    return loader


def sample(workload, workers, ids, fanouts, features=False, adapter=None, **options):
    torch.set_num_threads(1 if workers else 2)
    for batch in forever(loader_of(data_of(workload, features, ids), fanouts, workers, **options)):
        read(batch.n_id, batch.edge_index, *[batch.x] * features)
        yield {"nodes": len(batch.n_id), "edges": batch.edge_index.shape[1]}


def compact(workload, array, threads):
    torch.set_num_threads(threads)
    ids = torch.from_numpy(load(workload, array))
    while True:
        unique, positions = torch.unique(ids, sorted=False, return_inverse=True)
        yield {"ids": len(positions), "distinct": len(unique)}


def one_seed(workload, fanouts):
    """Calling the loader with a list samples at once, with no DataLoader in between."""
    torch.set_num_threads(1)
    data = data_of(workload)
    loader = loader_of(data, fanouts)
    for example in itertools.cycle(range(data.num_nodes)):
        batch = loader([example])
        yield {"nodes": len(batch.n_id), "edges": batch.edge_index.shape[1]}


def start_up(workload, fanouts):
    """Importing and the first batch; reading the arrays and converting them does not count."""
    data = data_of(workload, features=True)
    began = time.perf_counter()
    next(iter(loader_of(data, fanouts)))
    importing = IMPORTED - BEGAN
    return {"seconds": importing + time.perf_counter() - began, "import": f"{importing:.2f} s"}
