"""Metapaths, plans, and layer-by-layer inference."""

import numpy as np
import pytest
import torch
from helpers import random_graph, source_edges
from torch_geometric.nn import GraphSAGE

import graphfeed as gf
from graphfeed.loading import inference

PAPERS = gf.Graph(
    {"paper": gf.NodeSet(4), "author": gf.NodeSet(3)},
    {
        "cites": gf.EdgeSet("paper", [0, 0, 1, 2], "paper", [1, 2, 0, 3]),
        "writes": gf.EdgeSet("author", [0, 1, 1, 2], "paper", [0, 1, 3, 3], reverse="written_by"),
    },
)


def test_a_metapath():
    sampler = gf.Neighbors([{"writes": -1}, {"written_by": -1}])
    batch = gf.NodeTask(PAPERS, {"paper": [1]}, sampler).take([0])
    assert (batch.nodes["paper"].ids.tolist(), batch.nodes["paper"].hop_sizes) == (
        [1, 3],
        (1, 0, 1),
    )
    assert batch.edges["cites"].size == 0


def test_a_plan_expands_all_that_its_inputs_reached_once():
    steps = [
        gf.Step("cites", -1, name="cited", direction="out"),
        gf.Step("cites", -1, name="again", inputs="cited", direction="out"),
        gf.Step("writes", -1, name="authors", inputs=["again", "seeds"]),
        gf.Step("cites", -1, inputs="again", direction="out"),
    ]
    batch = gf.NodeTask(PAPERS, {"paper": [0]}, gf.Plan(steps)).take([0])
    assert [row for _, _, row in source_edges(batch, batch.edges["cites"])] == [0, 1, 2, 3]
    assert source_edges(batch, batch.edges["writes"]) == [(0, 0, 0), (1, 3, 2), (2, 3, 3)]
    assert (batch.edges["cites"].hop_sizes, batch.nodes["author"].hop_sizes) == (
        (2, 2, 0),
        (0, 0, 0, 3),
    )
    cites, writes = batch.blocks[0].edges["cites"], batch.blocks[0].edges["writes"]
    assert (cites.src.tolist(), cites.indptr.tolist()) == ([1, 2, 0, 3], [0, 2, 3, 4, 4])
    assert writes.dst.tolist() == [0, 3, 3]


def test_a_plan_may_follow_a_set_both_ways_with_targets_hidden():
    plan = gf.Plan([gf.Step("cites", -1), gf.Step("cites", -1, direction="out")])
    batch = gf.LinkTask(PAPERS, {"cites": ([0], [1])}, plan).take([0])
    assert source_edges(batch, batch.edges["cites"]) == [(0, 2, 1)]
    with pytest.raises(ValueError, match="both ways"):
        _ = batch.blocks


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([gf.Step("cites", 1, inputs="later")], "no earlier step 'later'"),
        ([gf.Step("cites", 1, name="a")] * 2, "two steps are called 'a'"),
        (
            [gf.Step("writes", 1, name="a"), gf.Step("cites", 1, inputs="a")],
            "reaches 'author' nodes",
        ),
        ([gf.Step("reads", 1)], "no edge set 'reads'"),
    ],
)
def test_bad_plans(steps, message):
    with pytest.raises(ValueError, match=message):
        gf.NodeTask(PAPERS, {"paper": [0]}, gf.Plan(steps))


@pytest.mark.parametrize("mapped", [False, True])
@torch.no_grad()
def test_layer_by_layer_inference_equals_the_full_graphs(mapped, monkeypatch, tmp_path):
    if mapped:
        monkeypatch.setattr(inference, "LARGEST_IN_MEMORY", 0)
    random_graph(3000, 9000, undirected=True).save(tmp_path / "g.gf")
    first = graph = gf.open(tmp_path / "g.gf")
    model, whole, sizes = GraphSAGE(5, 32, num_layers=2, act=None), gf.to_pyg(graph), []
    for convolution in model.convs:

        def layer(data, convolution=convolution):
            sizes.append((data.batch_size, data.num_edges))
            return convolution(data.x, data.edge_index)

        options = {"transform": gf.to_pyg, "batch_size": 90, "max_edges": 500, "scratch": tmp_path}
        graph = gf.infer_layer(graph, layer, "x", columns=["x"], **options)
    torch.testing.assert_close(torch.tensor(graph.node["x"]), model(whole.x, whole.edge_index))
    assert np.max(sizes, 0).tolist() == [90, 500]
    assert (
        graph.edge is first.edge
        and graph.node["y"] is first.node["y"]
        and first.node["x"].shape[1] == 5
    )


def test_inference_with_types():
    def in_degrees(batch):
        block = batch.blocks[0]
        return {
            name: sum(
                np.diff(edges.indptr) for edges in block.edges.values() if edges.dst_set == name
            )
            for name in batch.nodes
        }

    graph = gf.infer_layer(PAPERS, in_degrees, "degree", max_edges=1)
    assert [nodes["degree"].tolist() for nodes in graph.nodes.values()] == [[2, 2, 1, 3], [1, 2, 1]]


def test_a_new_edge_column_reaches_the_reverse_and_the_samplers():
    graph = PAPERS.with_columns({"writes": {"w": [1, 0, 1, 1]}})
    batch = gf.NodeTask(graph, {"author": [1]}, gf.Neighbors([-1], weight="w")).take([0])
    assert batch.edges["written_by"].ids.tolist() == [2] and "w" not in PAPERS.edges["writes"]
    assert graph.edges["writes"].adjacency() is PAPERS.edges["writes"].adjacency()
