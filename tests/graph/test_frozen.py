"""Graphs and batches cannot be changed, and what was read before changes no result."""

import operator

import numpy as np
import pytest
from helpers import random_graph

import graphfeed as gf


def test_components_that_were_read_early_are_right_in_the_graph():
    edges = gf.EdgeSet("node", [0, 2], "node", [1, 3])
    assert (edges.component.tolist(), edges.sizes.tolist()) == ([0, 0], [2])
    assert edges.offsets.tolist() == [0, 2]
    nodes = {"node": gf.NodeSet(4, sizes=[2, 2])}
    for graph in (gf.Graph(nodes, {"edge": edges}), gf.Graph(nodes).with_edges({"edge": edges})):
        assert (graph.edge.component.tolist(), graph.edge.sizes.tolist()) == ([0, 1], [1, 1])
        assert graph.edge.offsets.tolist() == [0, 1, 2]


def test_one_node_set_under_two_names_is_two_sets():
    nodes = gf.NodeSet(2, {"p": [1, 2], "q": [3, 4]})
    graph = gf.Graph({"a": nodes, "b": nodes}, {"e": gf.EdgeSet("a", [0], "b", [1])})
    columns = {"a": ["p"], "b": ["q"]}
    for task in (
        gf.NodeTask(graph, {"b": [1]}, gf.Neighbors([1]), columns=columns),
        gf.GraphTask(graph, columns=columns),
    ):
        assert {name: list(rows) for name, rows in task.take([0]).nodes.items()} == columns
    edited = graph.with_columns({"a": {"q": None}, "b": {"p": None}})
    assert {name: list(rows) for name, rows in edited.nodes.items()} == columns


ASSIGNMENTS = {
    "a field": lambda b: setattr(b.edge, "src", np.zeros(1)),
    "a lazy field": lambda b: setattr(b.node, "ids", np.zeros(1)),
    "a new field": lambda b: setattr(b, "extra", 1),
    "a deletion": lambda b: delattr(b.node, "size"),
    "refs": lambda b: operator.setitem(b.node.refs, "a", "node"),
    "a seed table's refs": lambda b: b.seed.refs.clear(),
    "nodes": lambda b: operator.setitem(b.nodes, "other", b.node),
    "edges": lambda b: b.edges.pop("edge"),
    "seeds": lambda b: b.seeds.update(other=b.seed),
    "a column": lambda b: operator.setitem(b.node, "x", np.zeros(b.node.size)),
    "columns": lambda b: operator.setitem(b.node.unread_columns(), "x", b.node.column("y")),
    "a column's values": lambda b: setattr(b.node.column("x"), "values", np.zeros(1)),
    "blocks": lambda b: operator.setitem(b.blocks, 0, None),
    "a block's field": lambda b: setattr(b.blocks[0], "edges", {}),
    "a block's edges": lambda b: operator.setitem(b.blocks[0].edges, "edge", b.edge),
    "a block's counts": lambda b: operator.setitem(b.blocks[0].num_src, "node", 0),
}


@pytest.mark.parametrize("what", ASSIGNMENTS)
@pytest.mark.parametrize("pad", [False, True])
def test_assignments_are_refused(what, pad):
    batch = next(iter(gf.Loader(gf.NodeTask(random_graph(), [0], gf.Neighbors([2])), 1, pad=pad)))
    with pytest.raises((AttributeError, TypeError)):
        ASSIGNMENTS[what](batch)


def test_assigning_a_column_names_the_edit():
    graph = random_graph()
    with pytest.raises(TypeError, match="with_columns"):
        graph.node["z"] = np.zeros(200)
    with pytest.raises(TypeError, match="with_columns"):
        del graph.node["x"]


def test_the_dict_of_columns_is_a_copy():
    graph = random_graph()
    graph.node.columns.clear()
    assert list(graph.node) == ["x", "y"]


def test_items_make_a_dict_of_the_columns():
    graph = gf.Graph.from_edges([0], [1], node_data={"x": [3, 4]})
    assert {name: values.tolist() for name, values in graph.node.items()} == {"x": [3, 4]}
    assert gf.NodeSet(2, dict(graph.node.items()))["x"].tolist() == [3, 4]
