"""Many graphs in one: the ways in, GraphTask, concat and unbatch."""

import re

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import (
    SEEDS,
    contents,
    digest,
    molecules,
    plain,
    rich_graph,
    source_edges,
    typed_graph,
    usable_edges,
)
from hypothesis import assume, given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader as TheirLoader

import graphfeed as gf
from graphfeed.interop.pyg import DataLoader


@given(SEEDS, st.booleans())
def test_unbatching_a_batch_gives_its_graphs_back(seed, padded):
    rng = np.random.default_rng(seed)
    graphs = [rich_graph(rng) for _ in range(6)]
    whole, picks = gf.Graph.concat(graphs), rng.integers(0, 6, 5)
    assert [contents(part) for part in whole.unbatch()] == [contents(graph) for graph in graphs]
    loader = gf.Loader(gf.GraphTask(whole, picks, labels=np.arange(5)), 3, pad=padded, threads=0)
    parts = [part for batch in loader for part in batch.unbatch()]
    assert [contents(part) for part in parts] == [contents(graphs[at]) for at in picks]
    assert [(*p.seed["label"], *p.seed.keys, *p.context.ids) for p in parts] == [
        (at, n, n) for at, n in enumerate(picks)
    ]


def test_a_part_of_a_graph_is_read_only_and_can_be_sampled_both_ways():
    nodes = {"user": gf.NodeSet(3, sizes=[1, 2]), "item": gf.NodeSet(4, sizes=[1, 3])}
    buys = gf.EdgeSet("user", [0, 1, 2, 2], "item", [0, 3, 1, 3], reverse="bought_by")
    _, part = gf.Graph(nodes, {"buys": buys}).unbatch()
    assert not part.edges["buys"].src.flags.writeable
    assert part.edges["bought_by"].src.tolist() == [2, 0, 2]

    def reached(node_set, seed, far_set):
        batch = gf.NodeTask(part, {node_set: [seed]}, gf.Neighbors([-1])).take([0])
        return sorted(batch.nodes[far_set].ids.tolist())

    assert reached("item", 2, "user") == [0, 1]
    assert reached("user", 1, "item") == [0, 2]


@given(SEEDS)
def test_a_batch_of_undirected_graphs_lists_each_direction(seed):
    rng = np.random.default_rng(seed)
    whole = gf.Graph.concat(rich_graph(rng, undirected=True) for _ in range(5))
    for batch in gf.Loader(gf.GraphTask(whole), 5, shuffle=True, pad=True, threads=0):
        bonds, angles = batch.edges["bond"], batch.nodes["angle"]
        real = [
            edge for edge, kept in zip(source_edges(batch, bonds), bonds.mask, strict=True) if kept
        ]
        assert sorted(real) == sorted(usable_edges(whole.edges["bond"]))
        assert (
            bonds["notes"][bonds.mask].tolist()
            == whole.edges["bond"]["notes"][bonds.ids[bonds.mask]].tolist()
        )
        assert np.array_equal(
            bonds.ids[angles["of"][angles.mask]],
            whole.nodes["angle"]["of"][angles.ids[angles.mask]],
        )


@given(SEEDS)
def test_unbatching_a_disjoint_sample_gives_each_examples_own(seed):
    graph = typed_graph(np.random.default_rng(seed))
    assume(any(edges.dst_set == "a" for edges in graph.edges.values()))
    task = gf.NodeTask(graph, {"a": (0, 0, 0)}, gf.Neighbors([2, 2], disjoint=True))
    for example, part in enumerate(task.take([0, 1, 2]).unbatch()):
        alone = task.take([example])
        assert contents(part) == contents(alone) and part.seed["node"].tolist() == [0]
        assert all(
            np.array_equal(part.sets[name].ids, rows.ids) for name, rows in alone.sets.items()
        )


def test_a_store_gives_the_same_batches(tmp_path):
    rng = np.random.default_rng(0)
    whole = gf.Graph.concat(rich_graph(rng, undirected=True) for _ in range(30))
    whole.save(tmp_path)
    loaders = [
        gf.Loader(gf.GraphTask(g, labels="y"), 4, shuffle=True) for g in (whole, gf.open(tmp_path))
    ]
    assert digest(loaders[0]) == digest(loaders[1])


def test_guessed_roles():
    dicts = [{"src": [0], "dst": [1], "refractive_index": [1.25, 1.5], "edge_index": [1, 0]}] * 3
    batch = gf.GraphTask(gf.from_dicts(dicts, nodes=["refractive_index", "edge_index"])).take(
        [2, 0]
    )
    assert batch.node["refractive_index"].tolist() == [1.25, 1.5] * 2
    assert (batch.node["edge_index"].tolist(), batch.edge.dst.tolist()) == ([1, 0] * 2, [1, 3])


def test_labels_on_graphs_nodes_and_edges():
    dicts, graph = molecules(9, edges=["order", "angles"], refs={"angles": "edge"})
    batch = gf.GraphTask(graph, labels="x").take([8, 3])
    assert np.array_equal(batch.seed["label"], np.concatenate([dicts[8]["x"], dicts[3]["x"]]))
    assert batch.seed.example.tolist() == [8] * len(dicts[8]["x"]) + [3] * len(dicts[3]["x"])
    assert list(batch.node) == ["z"]
    assert np.array_equal(
        batch.edge["angles"], np.r_[dicts[8]["angles"], dicts[3]["angles"] + len(dicts[8]["pairs"])]
    )
    for padded in gf.Loader(
        gf.GraphTask(graph, labels={"graph": "y", "edge": "order"}), 4, pad=True
    ):
        by_edge = padded.seeds["edge"]
        assert np.array_equal(by_edge.mask, padded.edge.mask) and list(padded.context) == []
        assert np.array_equal(
            by_edge["label"][by_edge.mask], graph.edge["order"][padded.edge.ids[by_edge.mask]]
        )


def as_data(molecule, **more):
    tensors = {key: torch.from_numpy(molecule[key]) for key in ("x", "z", "y")}
    return Data(
        edge_index=torch.from_numpy(molecule["pairs"].T.copy()),
        edge_attr=torch.from_numpy(molecule["order"]),
        **tensors,
        **more,
    )


class InMemory(InMemoryDataset):
    def __init__(self, graphs, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


@pytest.mark.parametrize(
    "holder", [list, InMemory, lambda graphs: InMemory(graphs[::-1])[::-1], Batch.from_data_list]
)
def test_batches_equal_pygs(holder):
    graphs = [as_data(each, name=f"m{at}") for at, each in enumerate(molecules()[0])]
    ours = gf.Loader(gf.GraphTask(gf.from_pyg(holder(graphs))), 8, transform=gf.to_pyg)
    for got, expected in zip(ours, TheirLoader(graphs, 8), strict=True):
        assert all(np.array_equal(got[key], value) for key, value in expected.to_dict().items())


class Pair(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return (
            torch.tensor([[len(self.x)], [5]])
            if key == "cross_index"
            else super().__inc__(key, value, *args, **kwargs)
        )

    def __cat_dim__(self, key, value, *args, **kwargs):
        return None if key == "stacked" else super().__cat_dim__(key, value, *args, **kwargs)


def typed(molecule):
    data = HeteroData(y=torch.from_numpy(molecule["y"]))
    data["atom"].x, data["site"].x = torch.from_numpy(molecule["x"]), torch.rand(9)
    data["atom", "at", "site"].edge_index = torch.from_numpy(molecule["pairs"].T.copy())
    return data


KINDS = {
    "plain": as_data,
    "pyg's offset rule": lambda m: as_data(
        m, site_index=torch.from_numpy(m["z"]), face=torch.zeros(3, 2).long()
    ),
    "scalars and text": lambda m: as_data(
        m, n=3, score=0.5, name="m", one=torch.tensor(2.0), num_nodes=len(m["x"])
    ),
    "own rules": lambda m: Pair(
        x=torch.from_numpy(m["x"]),
        cross_index=torch.from_numpy(m["pairs"].T),
        stacked=torch.rand(2, 3),
    ),
    "typed": typed,
    "irregular": lambda m: as_data(m, nested={"a": torch.rand(2)}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"follow_batch": ["x", "edge_attr"], "exclude_keys": ["z"]}], ids=str
)
def test_the_drop_in_data_loader_equals_pygs(kind, options):
    def as_lists(value):
        return (
            {k: as_lists(v) for k, v in value.items()}
            if hasattr(value, "items")
            else (
                str(getattr(value, "dtype", "")),
                plain(value) if torch.is_tensor(value) else value,
            )
        )

    graphs = [KINDS[kind](each) for each in molecules(20)[0]]
    ours = DataLoader(graphs, 6, **options)
    assert (ours._task is None) == (kind == "irregular") and ours.dataset is graphs
    for got, expected in zip(ours, TheirLoader(graphs, 6, **options), strict=True):
        assert type(got).__name__ == type(expected).__name__ and isinstance(got, Batch)
        assert (
            as_lists(got.to_dict()) == as_lists(expected.to_dict())
            and got.num_graphs == expected.num_graphs
        )
        assert as_lists(got[1].to_dict()) == as_lists(expected[1].to_dict())


def test_the_drop_in_applies_a_datasets_transform_each_time():
    dataset = InMemory(
        [as_data(each) for each in molecules(4)[0]],
        lambda data: data.update({"noise": torch.rand(1)}),
    )
    loader = DataLoader(dataset, 4)
    assert not torch.equal(next(iter(loader)).noise, next(iter(loader)).noise)


def test_from_networkx():
    first = nx.Graph([("a", "b", {"w": 2.0}), ("b", "b")], y=1)
    first.nodes["a"]["age"] = 3
    graph = gf.from_networkx([first, nx.Graph(y=0), first])
    assert (
        graph.node.keys.tolist() == ["a", "b"] * 2 and graph.node["age"].tolist() == [3, None] * 2
    )
    batch = gf.GraphTask(graph, labels="y").take([1, 2])
    assert source_edges(batch, batch.edge) == [(2, 3, 2), (3, 2, 2), (3, 3, 3)]
    assert batch.edge["w"].tolist() == [2, 2, None] and batch.seed["label"].tolist() == [0, 1]
    assert gf.from_networkx(nx.MultiDiGraph([(7, 5), (7, 5)])).node.lookup([5]).tolist() == [1]


def test_from_scipy():
    matrices = [scipy.sparse.random_array((n, n), density=0.5, rng=n) for n in (3, 1, 4)]
    graph = gf.from_scipy(matrices, context={"y": [1, 2, 3]})
    rebuilt = scipy.sparse.coo_array(
        (graph.edge["weight"], (graph.edge.src, graph.edge.dst)), (8, 8)
    )
    assert np.array_equal(rebuilt.toarray(), scipy.sparse.block_diag(matrices).toarray())
    assert {n: s.size for n, s in gf.from_scipy(scipy.sparse.eye_array(2, 5)).nodes.items()} == {
        "row": 2,
        "column": 5,
    }


ONE = {"x": [1.0, 2.0], "src": [0], "dst": [1]}
SMALL = gf.from_dicts([ONE], nodes=["x"])
BAD_INPUT = {
    "graph 1 has 2 in 'dst', but only 2 rows": lambda: gf.from_dicts(
        [ONE, {**ONE, "dst": [2]}, ONE], nodes=["x"]
    ),
    "graph 1 has no 'x'": lambda: gf.from_dicts([ONE, {}], nodes=["x"]),
    "graph 0 has 1 edges, but 2 rows of 'x'": lambda: gf.from_dicts(
        [ONE], nodes=["x"], edges=["x"]
    ),
    "float64 in graph 0 and float64[2] in graph 1": lambda: gf.from_dicts(
        [ONE, {**ONE, "x": np.eye(2)}], nodes=["x"]
    ),
    "graph 1 differs from graph 0 in the columns": lambda: gf.Graph.concat(
        [SMALL, gf.Graph.from_edges([0], [1])]
    ),
    "float64 in graph 0 and int64 in graph 1": lambda: gf.Graph.concat(
        [SMALL, SMALL.with_columns({"node": {"x": [1, 2]}})]
    ),
    "one or more graphs": lambda: gf.Graph.concat([]),
    "ids[0] is 1": lambda: gf.GraphTask(SMALL, [1]),
    "no column 'y'": lambda: gf.GraphTask(SMALL, labels="y"),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_the_value_and_the_mend(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        BAD_INPUT[message]()


def test_refs_into_an_undirected_set_follow_its_rows():
    nodes = gf.NodeSet(4, {"bond": [0, 0, 1, -1]}, refs={"bond": "e"}, sizes=[2, 2])
    graph = gf.Graph({"n": nodes}, {"e": gf.EdgeSet("n", [0, 2], "n", [1, 3], undirected=True)})
    assert [part.node["bond"].tolist() for part in graph.unbatch()] == [[0, 0], [0, -1]]
    assert gf.to_dict(graph)["n.bond"].tolist() == [0, 0, 2, -1]
