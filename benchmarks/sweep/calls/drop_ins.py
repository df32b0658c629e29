"""The drop-ins for PyG's loaders and for AGL's."""

import itertools
from functools import partial

import numpy as np
import torch
from torch_geometric.data import Data, TemporalData

import graphfeed as gf
from benchmarks.sweep.calls.converters import pyg_data
from benchmarks.sweep.calls.records import RECORDS_A_BATCH, examples_of
from benchmarks.sweep.jobs import Bytes, Job, bytes_of, call, drain, ids_of
from benchmarks.sweep.shapes import DENSE, FANOUTS, PLAIN, SMALL_GRAPHS, STEPS, TYPED, WHOLE
from graphfeed.interop import agl, pyg
from graphfeed.interop.tfgnn import encode_subgraph_to_example
from graphfeed.records import protos

SAMPLED = PLAIN + TYPED + DENSE


def bytes_of_data(data):
    size = Bytes()
    for store in data.stores:
        for name, value in store.items():
            if isinstance(value, torch.Tensor):
                is_column = name in ("x", "pos", "edge_attr")
                size += Bytes(columns=value.nbytes) if is_column else Bytes(ids=value.nbytes)
    return size


def some_batches(loader):
    """The job of the first batches of a pass."""
    sizes = [bytes_of_data(data) for data in itertools.islice(loader, STEPS)]
    mean = sum(sizes, Bytes()) * (1 / len(sizes))
    return Job(lambda: drain(itertools.islice(loader, STEPS)), mean, steps=len(sizes))


def seeds_of(inputs):
    seeds = torch.from_numpy(inputs.seeds).long()
    return (inputs.node_set, seeds) if inputs.is_typed else seeds


def pairs_of(inputs):
    pairs = torch.from_numpy(np.stack(inputs.pairs)).long()
    edge_type = inputs.edges.src_set, inputs.edge_set, inputs.edges.dst_set
    return (edge_type, pairs) if inputs.is_typed else pairs


def neighbor_loader(inputs):
    data = pyg_data(inputs)
    return pyg.NeighborLoader(data, FANOUTS, seeds_of(inputs), batch_size=inputs.batch_size)


@call("pyg.NeighborLoader", SAMPLED)
def neighbors(inputs):
    return some_batches(neighbor_loader(inputs))


@call("pyg.NeighborLoader, to the first batch", PLAIN + TYPED)
def first_batch(inputs):
    return Job(lambda: next(iter(neighbor_loader(inputs))), bytes_of(inputs.graph))


@call("pyg.LinkNeighborLoader", PLAIN + TYPED)
def link_neighbors(inputs):
    options = {"neg_sampling": "triplet", "batch_size": inputs.batch_size}
    loader = pyg.LinkNeighborLoader(pyg_data(inputs), FANOUTS, pairs_of(inputs), **options)
    return some_batches(loader)


@call("pyg.NodeLoader", PLAIN + TYPED, also="pyg.NeighborSampler")
def nodes(inputs):
    data = pyg_data(inputs)
    sampler = pyg.NeighborSampler(data, FANOUTS)
    loader = pyg.NodeLoader(data, sampler, seeds_of(inputs), batch_size=inputs.batch_size)
    return some_batches(loader)


@call("pyg.LinkLoader", PLAIN + TYPED)
def links(inputs):
    data = pyg_data(inputs)
    sampler = pyg.NeighborSampler(data, FANOUTS)
    loader = pyg.LinkLoader(data, sampler, pairs_of(inputs), batch_size=inputs.batch_size)
    return some_batches(loader)


@call("pyg.ShaDowKHopSampler", PLAIN)
def shadow(inputs):
    data = pyg_data(inputs)
    loader = pyg.ShaDowKHopSampler(data, 2, 5, seeds_of(inputs), batch_size=inputs.batch_size)
    return some_batches(loader)


def saint(sampler, inputs, **options):
    loader = sampler(pyg_data(inputs), inputs.batch_size, num_steps=STEPS, log=False, **options)
    return some_batches(loader)


call("pyg.GraphSAINTNodeSampler", PLAIN)(partial(saint, pyg.GraphSAINTNodeSampler))
call("pyg.GraphSAINTEdgeSampler", PLAIN)(partial(saint, pyg.GraphSAINTEdgeSampler))
call("pyg.GraphSAINTRandomWalkSampler", PLAIN, also="pyg.GraphSAINTSampler")(
    partial(saint, pyg.GraphSAINTRandomWalkSampler, walk_length=2)
)


@call("pyg.RandomNodeLoader", PLAIN + TYPED)
def random_nodes(inputs):
    """A pass must look at every edge."""
    loader = pyg.RandomNodeLoader(pyg_data(inputs), STEPS, shuffle=True)
    return Job(lambda: drain(loader), bytes_of(inputs.graph) * (1 / STEPS), steps=STEPS)


@call("pyg.ClusterLoader", ("road",))
def clusters(inputs):
    """METIS takes seconds to cut the larger shapes."""
    parts = pyg.ClusterData(pyg_data(inputs), STEPS, log=False)
    return some_batches(pyg.ClusterLoader(parts, shuffle=True))


@call("pyg.TemporalDataLoader", PLAIN)
def events(inputs):
    src = torch.tensor(inputs.edges.src).long()
    dst = torch.tensor(inputs.edges.dst).long()
    data = TemporalData(src=src, dst=dst, t=torch.arange(len(src)))
    return some_batches(pyg.TemporalDataLoader(data, inputs.batch_size, neg_sampling_ratio=1.0))


@call("pyg.DataLoader", WHOLE)
def molecules(inputs):
    return some_batches(pyg.DataLoader(pyg_data(inputs), inputs.batch_size, shuffle=True))


@call("pyg.DataLoader, to the first batch", WHOLE)
def first_molecules(inputs):
    data = pyg_data(inputs)
    return Job(lambda: next(iter(pyg.DataLoader(data, inputs.batch_size))), bytes_of(inputs.graph))


@call("pyg.DenseDataLoader", SMALL_GRAPHS)
def dense_molecules(inputs):
    size = round(inputs.nodes.sizes.mean())
    graphs = [Data(x=torch.ones(size, 9), adj=torch.ones(size, size)) for _ in inputs.dicts]
    return some_batches(pyg.DenseDataLoader(graphs, inputs.batch_size, shuffle=True))


def agl_samples(inputs):
    """The path of a sample table, its bytes, and the specs of its nodes and edges."""
    task, size = examples_of(inputs)
    path = inputs.folder / "samples.csv"
    if not path.exists():
        gf.write_agl(task, path)
    nodes = agl.NodeSpec("default", agl.AGLDType.STR)
    if "x" in inputs.nodes:
        width = inputs.nodes["x"].shape[1]
        nodes.AddDenseSpec("x", agl.DenseFeatureSpec("x", width, agl.AGLDType.FLOAT))
    return str(path), size, (nodes, agl.EdgeSpec("default", nodes, nodes, agl.AGLDType.STR))


AGL_SHAPES = (*PLAIN, "4B", "4kB")


@call("agl.AGLHomoCollateForPyG", AGL_SHAPES, "agl.AGLTorchMapBasedDataset agl.PySubGraph")
def agl_collate(inputs):
    path, size, specs = agl_samples(inputs)
    collate = agl.AGLHomoCollateForPyG(*specs, [])

    def run():
        dataset = agl.AGLTorchMapBasedDataset(path)
        drain(torch.utils.data.DataLoader(dataset, RECORDS_A_BATCH, collate_fn=collate))

    return Job(run, size)


@call("agl.MultiGraphFeatureCollate", AGL_SHAPES, also="agl.AGLIterableDataset")
def agl_ego_collate(inputs):
    path, size, specs = agl_samples(inputs)
    collate = agl.MultiGraphFeatureCollate(*specs, [], ego_edge_index=True)
    rows = agl.AGLIterableDataset(path, batch_size=RECORDS_A_BATCH, drop_last=False)
    return Job(lambda: drain(map(collate, rows)), size)


@call("tfgnn.encode_subgraph_to_example", PLAIN)
def encode_subgraph(inputs):
    schema = protos.new("GraphSchema")
    schema.node_sets.get_or_create("node")
    schema.edge_sets["edge"].source = "node"
    schema.edge_sets["edge"].target = "node"
    batch = inputs.task.take(np.arange(max(inputs.batch_size // 8, 1)))
    subgraph = protos.new("Subgraph")
    nodes = [subgraph.nodes.add(id=b"%d" % row, node_set_name="node") for row in batch.node.ids]
    for src, dst in zip(batch.edge.src, batch.edge.dst, strict=True):
        nodes[src].outgoing_edges.add(neighbor_id=nodes[dst].id, edge_set_name="edge")
    return Job(partial(encode_subgraph_to_example, schema, subgraph), ids_of(batch))
