"""Sets and columns come back from records under their names, or writing stops."""

import numpy as np
import pytest
import scipy.sparse
from test_record_labels import SAMPLER, round_trip

import graphfeed as gf


def named_graph(near, far, first, second):
    """Two edge sets lead from the nodes `far` to the nodes `near`."""
    nodes = {near: gf.NodeSet(2, {"x": [1, 2]}), far: gf.NodeSet(2, {"x": [3, 4]})}
    edges = {
        first: gf.EdgeSet(far, [0, 1], near, [0, 1], {"w": [5, 6]}),
        second: gf.EdgeSet(far, [1, 0], near, [0, 1], {"w": [7, 8]}),
    }
    return gf.Graph(nodes, edges)


@pytest.mark.parametrize(
    "names",
    [
        ("node", "edge", "first", "second"),
        ("edge", "far", "first", "second"),
        ("near", "far", "edge", "node"),
    ],
)
def test_agl_keeps_sets_called_node_and_edge_apart(tmp_path, names):
    near, far, first, second = names
    task = gf.NodeTask(named_graph(*names), {near: None}, SAMPLER)
    batch = round_trip(task, "agl", tmp_path).take([0])
    nodes = {name: rows["x"].ravel().tolist() for name, rows in batch.nodes.items()}
    edges = {name: rows["w"].ravel().tolist() for name, rows in batch.edges.items()}
    assert nodes == {near: [1], far: [3, 4]}
    assert edges == {first: [5], second: [7]}
    assert list(batch.seeds) == [near]


def test_seeds_of_sets_called_default_are_read_from_agl(tmp_path):
    graph = named_graph("default", "far", "first", "second")
    batch = round_trip(gf.NodeTask(graph, {"default": [1]}, SAMPLER), "agl", tmp_path).take([0])
    assert batch.nodes["node"]["x"][batch.seeds["node"]["node"]].tolist() == [[2]]

    graph = named_graph("near", "far", "default", "second")
    task = gf.LinkTask(graph, {"default": ([1], [0])}, SAMPLER)
    batch = round_trip(task, "agl", tmp_path).take([0])
    assert batch.nodes["far"]["x"][batch.seeds["edge"]["src"]].tolist() == [[4]]


@pytest.mark.parametrize(
    "names", [("node", "default", "first", "second"), ("near", "far", "edge", "default")]
)
def test_two_sets_cannot_be_agls_default_type(tmp_path, names):
    task = gf.NodeTask(named_graph(*names), {names[0]: None}, SAMPLER)
    with pytest.raises(ValueError, match="both be AGL's type 'default'"):
        gf.write_agl(task, tmp_path / "r")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("form", "values", "other"),
    [
        ("agl", np.ma.array([1, 2], mask=[False, True]), "x.valid"),
        ("tfgnn", np.ma.array([1, 2], mask=[False, True]), "x.valid"),
        ("tfgnn", scipy.sparse.csr_array(np.eye(2, dtype=np.float32)), "x.indices"),
        ("tfgnn", gf.Ragged.from_rows([[1], [2, 3]]), "x.d1"),
    ],
)
def test_a_column_cannot_have_the_name_of_anothers_part(tmp_path, form, values, other):
    graph = gf.Graph.from_edges([0, 1], [1, 0]).with_columns({"node": {"x": values, other: [0, 1]}})
    with pytest.raises(ValueError, match=f"{other}'.* rename"):
        round_trip(gf.NodeTask(graph, None, SAMPLER), form, tmp_path)


def test_a_binary_file_given_as_the_schema_is_named(tmp_path):
    (tmp_path / "schema.pb").write_bytes(b"\x12\xff\x01")
    with pytest.raises(ValueError, match=r"schema\.pb is not a valid GraphSchema"):
        gf.read_tfgnn(tmp_path / "r", tmp_path / "schema.pb")
