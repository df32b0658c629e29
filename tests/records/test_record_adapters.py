"""Adapters on batches of records. Those that need DGL, JAX or TensorFlow are in `peers`."""

import numpy as np
import pytest
from helpers import RECORD_KINDS, random_graph, recorded
from test_tfgnn import raw_records, write_raw

import graphfeed as gf
from graphfeed.interop.dgl import to_minibatch

SAMPLED = [each for each in RECORD_KINDS if each[0] != "graph"]


@pytest.mark.parametrize("pad", [None, True])
@pytest.mark.parametrize(("kind", "form"), RECORD_KINDS)
def test_pyg_and_dicts_get_every_edge_and_label(tmp_path, kind, form, pad):
    for batch in gf.Loader(recorded(kind, form, tmp_path)[1], 7, shuffle=True, pad=pad):
        data, arrays, ends = gf.to_pyg(batch), gf.to_dict(batch), [batch.edge.src, batch.edge.dst]
        for x, edges, labels in (
            (data.x, data.edge_index, data.seed_label),
            (arrays["node.x"], [arrays["edge.src"], arrays["edge.dst"]], arrays["seed.label"]),
        ):
            assert np.array_equal(x, batch.node["x"]) and np.array_equal(edges, ends)
            assert np.array_equal(labels, batch.seed["label"])


@pytest.mark.parametrize("pad", [None, True])
@pytest.mark.parametrize("form", ["tfgnn", "agl"])
def test_kgcnn_gets_what_the_graphs_themselves_give(tmp_path, form, pad):
    graph, records = recorded("graph", form, tmp_path)
    got, expected = (
        list(gf.Loader(task, 7, pad=pad, transform=gf.to_kgcnn))
        for task in (records, gf.GraphTask(graph, labels="y"))
    )
    for ours, direct in zip(got, expected, strict=True):
        x, order, pairs, graph_ids = ours.inputs[:4]
        assert np.array_equal(x, direct.inputs[0]) and np.array_equal(graph_ids, direct.inputs[3])
        edges = np.c_[pairs.T, order], np.c_[direct.inputs[2].T, direct.inputs[1]]
        assert sorted(edges[0].tolist()) == sorted(edges[1].tolist())
        assert np.array_equal(ours.labels.ravel(), direct.labels.ravel())


@pytest.mark.parametrize("pad", [None, True])
@pytest.mark.parametrize(("kind", "form"), SAMPLED)
def test_a_minibatch_has_every_edge_in_each_layer_and_every_seed(tmp_path, kind, form, pad):
    for batch in gf.Loader(recorded(kind, form, tmp_path)[1], 7, shuffle=True, pad=pad):
        got, seeds = to_minibatch(batch, layers=2), batch.seed
        assert got.num_layers() == 2
        for subgraph in got.sampled_subgraphs:
            csc = subgraph.sampled_csc
            dst = np.arange(batch.node.size).repeat(csc.indptr.diff())
            found = sorted(zip(csc.indices.tolist(), dst.tolist(), strict=True))
            assert found == sorted(zip(batch.edge.src, batch.edge.dst, strict=True))
        if kind == "node":
            rows, labels = [got.compacted_seeds], got.labels
        else:
            rows, labels = got.node_pairs_with_labels
        assert np.array_equal(rows, [seeds[end][seeds.mask] for end in seeds.refs])
        assert np.array_equal(labels, seeds["label"][seeds.mask])


def test_a_minibatch_of_whole_graphs_keeps_edge_features_with_their_edges():
    graph = random_graph()
    got = to_minibatch(gf.GraphTask(graph, labels={"node": "y"}).take([0]), layers=1)
    rows = got.edge_ids(0)
    assert np.array_equal(got.sampled_subgraphs[0].sampled_csc.indices, graph.edge.src[rows])
    assert np.array_equal(got.edge_features[0]["w"], graph.edge["w"][rows])
    assert np.array_equal(got.labels, graph.node["y"])


def test_what_a_minibatch_cannot_hold_is_refused(tmp_path):
    graph, records = recorded("node", "tfgnn", tmp_path)
    with pytest.raises(ValueError, match=r"no hops.*layers=2"):
        to_minibatch(records.take(range(8)))
    with pytest.raises(ValueError, match="layers is 3, but 1 hops"):
        to_minibatch(gf.NodeTask(graph, None, gf.Neighbors([2])).take([0]), layers=3)
    with pytest.raises(ValueError, match=r"for graphs, use gf\.to_dgl"):
        to_minibatch(gf.GraphTask(graph).take([0]), layers=2)


def test_a_minibatch_has_the_labels_that_a_reader_chose_for_links(tmp_path):
    """Other programs call a link's label what they like."""
    graph = gf.Graph.from_edges([0, 1, 2], [1, 2, 0])
    task = gf.LinkTask(graph, [[0, 1], [1, 2]], gf.Neighbors([2]), labels=[4, 5])
    gf.write_tfgnn(task, tmp_path / "ours")
    schema = gf.read_tfgnn(tmp_path / "ours").schema
    features = schema.node_sets["_readout"].features
    features["stars"].CopyFrom(features["label"])
    del features["label"]
    renamed = [each.replace(b".label", b".stars") for each in raw_records(tmp_path / "ours")]
    write_raw(tmp_path / "theirs", *renamed)
    batch = gf.read_tfgnn(tmp_path / "theirs", schema, labels="stars").take([0, 1])
    assert to_minibatch(batch, layers=1).labels.tolist() == [4, 5]
