"""The adapters, against the real torch and PyG."""

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import contents, random_graph
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE, SAGEConv
from torch_geometric.utils import trim_to_layer

import graphfeed as gf


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("layered", [False, True])
@torch.no_grad()
def test_all_neighbors_give_the_full_graphs_outputs(layered, disjoint, undirected):
    torch.manual_seed(0)
    graph = random_graph(300, 700, undirected=undirected)
    model = GraphSAGE(5, 8, num_layers=3, aggr="sum").double()
    whole = gf.to_pyg(graph)
    expected = model(whole.x.double(), whole.edge_index)
    sampler = gf.Neighbors([-1] * 3, layered=layered, disjoint=disjoint)
    seeds = np.r_[np.arange(0, 300, 7), 7, 7]
    for batch in gf.Loader(gf.NodeTask(graph, seeds, sampler), 16, shuffle=True):
        wanted = expected[seeds[batch.seed.example]]
        data = gf.to_pyg(batch)
        assert data.validate()
        torch.testing.assert_close(model(data.x.double(), data.edge_index)[data.seed_index], wanted)

        batch = batch.to("cpu")
        h = batch.node["x"].double()
        for depth, (layer, block) in enumerate(zip(model.convs, batch.blocks, strict=True)):
            assert len(h) == block.num_src["node"]
            edge_index = torch.stack([block.edge.src, block.edge.dst]).long()
            h = layer((h, h[: block.num_dst["node"]]), edge_index)
            h = h.relu() if depth < 2 else h
        torch.testing.assert_close(h[batch.seed["node"]], wanted)


def test_the_fields_of_pygs_loaders():
    graph = random_graph()
    batch = gf.NodeTask(graph, [5, 9, 5], gf.Neighbors([3, 2]), labels="y").take([2, 1])
    data = gf.to_pyg(batch)
    assert type(data) is Data and "y" not in data and "batch" not in data
    assert (data.batch_size, data.input_id.tolist(), data.n_id[:2].tolist()) == (2, [2, 1], [5, 9])
    assert data.seed_label.tolist() == graph.node["y"][[5, 9]].tolist()
    assert torch.equal(data.n_id[data.edge_index], gf.to_pyg(graph).edge_index[:, data.e_id])
    assert data.x.data_ptr() == batch.node["x"].ctypes.data
    counts = data.num_sampled_nodes, data.num_sampled_edges
    x, edge_index, _ = trim_to_layer(1, *counts, data.x, data.edge_index)
    assert (len(x), edge_index.shape[1]) == (batch.blocks[1].num_src["node"], 6)


def test_labels_that_are_categories_suit_torchs_losses():
    table = gf.NodeTable({"id": [0, 1], "topic": ["ai", "db"]}, "id", columns={"topic": "category"})
    graph = gf.from_tables({"node": table}, {"edge": gf.EdgeTable({"a": [0], "b": [1]}, "a", "b")})
    data = gf.to_pyg(gf.NodeTask(graph, None, gf.Neighbors([2]), labels="topic").take([1, 0]))
    assert data.seed_label.tolist() == [1, 0]
    loss = torch.nn.functional.cross_entropy(torch.zeros(2, 2), data.seed_label)
    assert loss.item() == pytest.approx(np.log(2))


def test_every_kind_of_column():
    data = {
        "brain": np.arange(2).astype(ml_dtypes.bfloat16),
        "time": np.array([1, 2], "M8[s]"),
        "text": ["a", "b"],
        "lists": [[1], [2, 3]],
        "sparse": scipy.sparse.csr_array(np.eye(2)),
        "age": [None, 4],
    }
    graph = gf.Graph.from_edges([0], [1], node_data=data, edge_data={"time": [9]})
    got = gf.to_pyg(gf.NodeTask(graph, [1], gf.Neighbors([1])).take([0]))
    assert torch.equal(got.brain, torch.tensor([1, 0], dtype=torch.bfloat16))
    assert (got.time.tolist(), got.edge_time.tolist(), got.text) == ([2, 1], [9], ["b", "a"])
    assert (got.lists.tolist(), got.lists_ptr.tolist()) == ([2, 3, 1], [0, 2, 3])
    assert got.sparse.to_dense().tolist() == [[0, 1], [1, 0]]
    assert got.age_valid.tolist() == [True, False]


def test_writing_to_a_converted_graph_leaves_the_graph_alone():
    graph = random_graph()
    gf.to_pyg(graph).x.zero_()
    assert graph.node["x"].any()


def test_from_pyg():
    data = Data(torch.rand(3, 2), torch.tensor([[0, 1], [1, 2]]), torch.rand(2, 4), torch.arange(3))
    data.name, data.scale = "toy", torch.tensor(2.0)
    graph = gf.from_pyg(data)
    assert (list(graph.node), list(graph.edge)) == (["x", "y"], ["edge_attr"])
    assert (graph.context["name"].tolist(), graph.context["scale"].tolist()) == (["toy"], [2.0])
    assert graph.node["x"].ctypes.data == data.x.data_ptr()
    assert contents(gf.from_pyg(gf.to_pyg(graph)))["edges"] == contents(graph)["edges"]


def test_hetero_data_in_and_out():
    data = HeteroData()
    data["user"].x, data["item"].x = torch.rand(3, 2), torch.rand(2, 2)
    data["user", "to", "item"].edge_index = torch.tensor([[0, 2], [1, 1]])
    data["item", "to", "user"].edge_index = torch.tensor([[1], [0]])
    data["user", "knows", "user"].edge_index = torch.tensor([[1], [0]])
    graph = gf.from_pyg(data)
    assert list(graph.edges) == ["user:to:item", "item:to:user", "knows"]
    got = gf.to_pyg(gf.NodeTask(graph, {"item": [1]}, gf.Neighbors([-1, -1])).take([0]))
    assert type(got) is HeteroData and got.metadata() == data.metadata() and got.validate()
    layer = SAGEConv(2, 3, aggr="sum")
    outputs = [
        layer((each["user"].x, each["item"].x), each["user", "to", "item"].edge_index)
        for each in (data, got)
    ]
    torch.testing.assert_close(outputs[1][got["item"].seed_index], outputs[0][[1]])


@pytest.mark.parametrize(
    "device",
    [
        "meta",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        ),
    ],
)
def test_to_moves_every_array(device):
    task = gf.NodeTask(random_graph(), None, gf.Neighbors([2, 2]), labels="y")
    batch = task.take([0, 1]).to(device)
    arrays = [batch.node["x"], batch.node.mask, batch.edge.ids, batch.seed["label"]]
    arrays += [batch.seed.example, batch.blocks[1].edge.indptr, batch.blocks[0].edge["w"]]
    assert {array.device.type for array in arrays} == {device}
