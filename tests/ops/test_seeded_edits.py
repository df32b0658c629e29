"""Edits of a batch keep each label with the row that it is of."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphfeed as gf


def pile():
    """Four paths of four atoms. Each target can be told from an input."""
    molecules = [
        {
            "pos": np.arange(4.0) + 10 * number,
            "forces": np.arange(4.0) + 10 * number,
            "src": [0, 1, 2],
            "dst": [1, 2, 3],
            "length": np.arange(3.0) + 10 * number,
            "energy": float(number),
        }
        for number in range(4)
    ]
    return gf.from_dicts(molecules, nodes=["pos", "forces"], edges=["length"], context=["energy"])


@given(st.lists(st.integers(0, 15), unique=True))
def test_a_subgraph_of_whole_graphs_carries_the_targets_along(rows):
    task = gf.GraphTask(pile(), targets=["energy", "forces", "length"])
    mapped = task.map(lambda batch: batch.subgraph(np.array(rows, int)))
    batch = mapped.take([2, 0, 3, 1])
    positions = task.take([2, 0, 3, 1]).node["pos"]
    assert batch.node["pos"].tolist() == positions[sorted(rows, key=lambda row: row // 4)].tolist()
    assert batch.seeds["graph"]["energy"].tolist() == batch.context.ids.tolist() == [2, 0, 3, 1]
    assert batch.seeds["node"]["forces"].tolist() == batch.node["pos"].tolist()
    assert batch.seeds["node"]["node"].tolist() == list(range(len(rows)))
    assert batch.seeds["node"].example.tolist() == (batch.node["pos"] // 10).tolist()
    assert batch.seeds["edge"]["length"].tolist() == batch.node["pos"][batch.edge.src].tolist()
    assert batch.seeds["edge"]["dst"].tolist() == batch.edge.dst.tolist()


def test_dropped_nodes_survive_padding_and_an_adapter():
    task = gf.GraphTask(pile(), targets=["energy", "forces"])
    mapped = task.map(lambda batch: batch.subgraph(batch.rng.random(batch.node.size) < 0.6))
    for batch in gf.Loader(mapped, 3, pad=True):
        data = gf.to_pyg(batch)
        assert data.forces[batch.node.mask].tolist() == data.pos[batch.node.mask].tolist()


@pytest.mark.parametrize("disjoint", [False, True])
def test_a_sampled_batchs_subgraph_keeps_its_seeds(disjoint):
    sampler = gf.Neighbors([-1, -1], disjoint=disjoint)
    batch = gf.NodeTask(pile(), [3, 6], sampler, labels="forces").take([0, 1])
    part = batch.subgraph(np.arange(batch.node.size - 1)[::-1])
    assert part.node["pos"][part.seed["node"]].tolist() == part.seed["label"].tolist() == [3, 12]
    assert part.num_components == batch.num_components and part.disjoint == disjoint
    assert batch.subgraph([0, 1, 3]).node.hop_sizes == (2, 1)
    with pytest.raises(ValueError, match="leaves out row 1 of 'node', which is a seed"):
        batch.subgraph([0, 2])
    assert not batch.with_seeds().subgraph([0, 2]).seeds


def test_targets_are_replaced_and_do_not_become_inputs():
    batch = gf.GraphTask(pile(), targets=["energy", "forces"]).take([1])
    changed = batch.with_columns(
        {
            "node": {"pos": -batch.node["pos"], "forces": -batch.seeds["node"]["forces"]},
            "context": {"energy": np.float32([7])},
        }
    )
    assert list(changed.node) == ["pos"] and not list(changed.context)
    data = gf.to_pyg(changed)
    assert data.forces.tolist() == data.pos.tolist() == [-10, -11, -12, -13]
    assert data.energy.tolist() == [7]
    assert batch.with_columns({"seeds": {"energy": [5.0]}}).seeds["graph"]["energy"] == [5]
    with pytest.raises(ValueError, match="'charge' is the label or a target of 0 seed tables"):
        batch.with_columns({"seeds": {"charge": [5.0]}})


def test_a_replaced_label_that_is_missing_is_masked():
    batch = gf.GraphTask(pile(), labels="energy").take([1, 2])
    seeds = batch.with_columns({"seeds": {"label": np.ma.array([4, 5], mask=[0, 1])}}).seed
    assert seeds["label"][0] == 4 and seeds.mask.tolist() == [True, False]


def test_new_edges_of_whole_graphs_may_come_in_any_order():
    batch = gf.GraphTask(pile()).take([0, 1])
    loops = np.arange(8)
    src, dst = np.r_[batch.edge.src, loops], np.r_[batch.edge.dst, loops]
    edges = gf.EdgeSet("node", src, "node", dst, {"code": 10 * src + dst}, reverse="back")
    looped = batch.with_edges({"edge": edges})
    assert looped.edges["edge"].src.tolist() == [0, 1, 2, 0, 1, 2, 3, 4, 5, 6, 4, 5, 6, 7]
    assert looped.edges["edge"].sizes.tolist() == [7, 7]
    back = looped.edges["back"]
    assert back["code"].tolist() == (10 * back.dst + back.src).tolist()
