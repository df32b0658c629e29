"""To and from arrays, PyG, SciPy, NetworkX and ASE. `frameworks` has DGL, JAX and TensorFlow."""

from dataclasses import replace
from functools import lru_cache, partial

import ase
import networkx
import numpy as np
import scipy.sparse
import torch
from torch_geometric.data import Data, HeteroData

import graphfeed as gf
from benchmarks.sweep.calls.sampling import timed_task
from benchmarks.sweep.jobs import Bytes, Job, bytes_of, call, ids, ids_of, on_batch
from benchmarks.sweep.shapes import DENSE, GRAPHS, PLAIN, SMALL_GRAPHS, TYPED, WHOLE

NETWORKX_SHARE = 20  # its graphs are slow to make, so they get this fraction of the edges


def writing_arrays(job):
    """The job, with the arrays that it returns counted too. They are mostly padding."""
    arrays = job.run(job.fresh()).values()
    written = sum(array.nbytes for array in arrays) - job.size.columns
    return replace(job, size=Bytes(max(written, job.size.ids), job.size.columns))


@call("to_dict", GRAPHS + WHOLE)
def to_dict(inputs):
    return on_batch(inputs, gf.to_dict)


@call("to_dense", SMALL_GRAPHS)
def to_dense(inputs):
    return writing_arrays(on_batch(inputs, gf.to_dense))


@call("to_tree", PLAIN + DENSE)
def to_tree(inputs):
    task = timed_task(inputs, gf.Neighbors([5, 5], hop_time="edge"))
    job = on_batch(inputs, gf.to_tree, task)
    arrays = gf.to_tree(inputs.batch(task))
    features = sum(array.nbytes for name, array in arrays.items() if name.endswith(".x"))
    others = sum(array.nbytes for array in arrays.values()) - features
    return replace(job, size=Bytes(others, features))  # an empty slot must be written too


@call("to_kgcnn", WHOLE)
def to_kgcnn(inputs):
    return on_batch(inputs, gf.to_kgcnn)


@call("to_pyg", GRAPHS + WHOLE)
def to_pyg(inputs):
    return on_batch(inputs, gf.to_pyg)


def edge_index(edges):
    return torch.from_numpy(np.stack([edges.src, edges.dst]).astype(np.int64))


def fields_of(nodes):
    features = {name: torch.from_numpy(nodes[name].copy()) for name in nodes}
    return {"num_nodes": nodes.size, **features}


@lru_cache(maxsize=1)
def pyg_data(inputs):
    """The graph as PyG's `Data` or `HeteroData`; molecules as a list."""
    if inputs.is_whole:
        return [molecule_of(arrays) for arrays in inputs.dicts]
    if not inputs.is_typed:
        return Data(edge_index=edge_index(inputs.edges), **fields_of(inputs.nodes))
    data = HeteroData()
    for name, nodes in inputs.graph.nodes.items():
        data[name].update(fields_of(nodes))
    for name, edges in inputs.graph.edges.items():
        data[edges.src_set, name, edges.dst_set].edge_index = edge_index(edges)
    return data


def molecule_of(arrays):
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return Data(edge_index=tensors.pop("pairs").T.contiguous(), **tensors)


@call("from_pyg", PLAIN + TYPED + DENSE + WHOLE)
def from_pyg(inputs):
    return Job(partial(gf.from_pyg, pyg_data(inputs)), bytes_of(inputs.graph))


@call("from_dicts", WHOLE)
def from_dicts(inputs):
    roles = {"nodes": ["x", "pos"], "edges": ["edge_attr"], "context": ["y"]}
    run = partial(gf.from_dicts, inputs.dicts, src=("pairs", 0), dst=("pairs", 1), **roles)
    return Job(run, bytes_of(inputs.graph))


def matrix_of(src, dst, size):
    return scipy.sparse.coo_array((np.ones(len(src), np.float32), (src, dst)), (size, size))


@call("from_scipy", PLAIN + WHOLE)
def from_scipy(inputs):
    if inputs.is_whole:
        matrices = [matrix_of(*each["pairs"].T, len(each["x"])) for each in inputs.dicts]
    else:
        matrices = matrix_of(inputs.edges.src, inputs.edges.dst, inputs.nodes.size).tocsr()
    return Job(partial(gf.from_scipy, matrices), ids_of(inputs.graph))


@call("from_networkx", PLAIN + WHOLE)
def from_networkx(inputs):
    if inputs.is_whole:
        some = inputs.dicts[::NETWORKX_SHARE]
        graphs = [networkx.DiGraph(each["pairs"].tolist()) for each in some]
    else:
        pairs = np.stack([inputs.edges.src, inputs.edges.dst], 1)
        graphs = networkx.DiGraph(pairs[::NETWORKX_SHARE].tolist())
    return Job(partial(gf.from_networkx, graphs), ids_of(gf.from_networkx(graphs)))


def atoms_of(inputs):
    return [ase.Atoms(each["x"][:, 0] + 1, each["pos"]) for each in inputs.dicts]


@call("from_ase", WHOLE)
def from_ase(inputs):
    return Job(partial(gf.from_ase, atoms_of(inputs)), ids(4 * inputs.nodes.size))
