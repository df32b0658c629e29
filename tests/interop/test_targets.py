"""A `GraphTask`'s targets, in the adapters that need only torch. The others are in `peers`."""

import pickle

import numpy as np
import pytest
from adapter_cases import FORCES, KNOWN, TARGETS, first_batch, known, with_targets

import graphfeed as gf
from graphfeed.interop.adapters.keras_elements import Elements
from graphfeed.interop.dgl import to_minibatch

PADDINGS = pytest.mark.parametrize("pad", [False, True])


def test_targets_are_seed_columns_and_no_inputs():
    task = pickle.loads(pickle.dumps(with_targets()))
    batch = task.take([0, 1, 2])
    targets = {name: seeds.targets for name, seeds in batch.seeds.items()}
    assert targets == {"graph": ("energy", "gap"), "node": ("forces",), "edge": ("order",)}
    assert (list(batch.node), list(batch.edge), list(batch.context)) == (["z"], [], [])
    assert repr(task) == f"GraphTask(3 examples, targets={TARGETS})"


@PADDINGS
def test_pyg_has_a_row_for_each_graph_node_or_edge(pad):
    data = gf.to_pyg(first_batch(with_targets(), pad))
    assert {name: known(data[name], data[f"{name}_mask"]) for name in TARGETS} == KNOWN
    assert len(data.energy) == len(data.gap) == data.num_graphs
    assert (len(data.forces), len(data.order)) == (data.num_nodes, data.num_edges)
    assert data.gap_valid[:3].tolist() == [True, False, True]


def test_a_graph_without_any_target_keeps_its_row_in_pyg():
    data = gf.to_pyg(with_targets("gap").take([0, 1, 2]))
    assert (data.gap.tolist(), data.gap_mask.tolist()) == ([4, 0, 6], [True, False, True])
    assert data.seed_index.tolist() == [0, 2]


def test_a_step_without_examples_has_no_target_that_counts():
    (data,) = gf.Loader(with_targets(), 1, rank=3, world_size=4, transform=gf.to_pyg)
    assert not any(data[f"{name}_mask"].any() for name in TARGETS)


def test_edge_targets_follow_their_seeds_once_the_edges_change():
    batch = with_targets("order").take([0, 1]).filter_edges(np.array([False, True, True]))
    data = gf.to_pyg(batch)
    assert (data.order.tolist(), data.seed_index.tolist()) == ([7, 8, 9], [[0, 2, 3], [1, 4, 4]])


@PADDINGS
def test_ragged_targets(pad):
    graph = with_targets().graph.with_columns({"context": {"peaks": [[1, 2], [], [3]]}})
    task = gf.GraphTask(graph, targets="peaks")
    batch = first_batch(task, pad)
    data = gf.to_pyg(batch)
    assert data.peaks[:3].tolist() == [1, 2, 3] and data.peaks_ptr[:4].tolist() == [0, 2, 2, 3]
    assert len(data.peaks_ptr) == data.num_graphs + 1
    assert gf.to_dict(batch)["seed.peaks.values"][:3].tolist() == [1, 2, 3]
    assert to_minibatch(batch, layers=1).targets["peaks"][:3].tolist() == [1, 2, 3]
    with pytest.raises(TypeError, match=r"'peaks' are list of int64.*gf\.to_dict"):
        Elements(gf.Loader(task, 2)).of(batch)


def typed_molecules():
    nodes = {
        "atom": gf.NodeSet(3, {"q": [1.0, 2.0, 3.0]}, sizes=[2, 1]),
        "ring": gf.NodeSet(1, {"q": [9.0], "area": [5.0]}, sizes=[0, 1]),
    }
    edges = {"in": gf.EdgeSet("atom", [2], "ring", [0], {"length": [0.5]}, reverse="has")}
    return gf.Graph(nodes, edges, {"energy": [7.0, 8.0]})


@PADDINGS
def test_targets_of_typed_graphs(pad):
    targets = {"graph": "energy", "atom": "q", "ring": ["area"], "in": "length"}
    data = gf.to_pyg(first_batch(gf.GraphTask(typed_molecules(), targets=targets), pad))
    assert known(data.energy, data.energy_mask) == [7, 8]
    assert known(data["atom"].q, data["atom"].q_mask) == [1, 2, 3]
    assert known(data["ring"].area, data["ring"].area_mask) == [5]
    assert known(data["in"].length, data["in"].length_mask) == [0.5]
    assert "length" not in data["has"]


@PADDINGS
def test_minibatches_have_targets(pad):
    minibatch = to_minibatch(first_batch(with_targets(), pad), layers=1)
    targets = minibatch.targets
    assert {name: known(targets[name], targets[f"{name}_mask"]) for name in TARGETS} == KNOWN
    assert minibatch.components[:6].tolist() == [0, 0, 1, 1, 1, 2]
    assert list(minibatch.node_features) == ["z"]


@PADDINGS
def test_kgcnn_has_targets_in_the_order_of_its_rows(pad):
    result = gf.to_kgcnn(first_batch(with_targets(), pad))
    assert {name: known(result.labels[name], result.mask[name]) for name in TARGETS} == KNOWN
    assert known(result.inputs[0], result.mask["forces"]) == list(range(6))
    assert not np.isnan(result.labels["energy"]).any()


@pytest.mark.parametrize("transform", [None, gf.to_kgcnn])
@pytest.mark.parametrize("options", [{}, {"pad": True}, {"devices": 2}], ids=str)
@pytest.mark.parametrize("targets", [TARGETS, ["gap"]], ids=str)
def test_keras_gets_labels_and_weights_by_name(targets, options, transform):
    loader = gf.Loader(with_targets(targets, columns=["z"]), 3, transform=transform, **options)
    inputs, labels, weights = Elements(loader).of(next(iter(loader)))
    assert list(labels) == list(weights) == targets
    for name in targets:
        assert sorted(known(labels[name], weights[name])) == KNOWN[name]
        # Keras takes the mean over all rows, which must be the mean over the known ones.
        assert weights[name].mean() == pytest.approx(1)
        assert transform or not [key for key in inputs if name in key]


def test_stacked_dicts():
    arrays = gf.to_dict(next(iter(gf.Loader(with_targets(), 2, devices=2))))
    assert sorted(known(arrays["seeds.node.forces"], arrays["seeds.node.mask"])) == FORCES
    assert sorted(known(arrays["seeds.graph.gap"], arrays["seeds.graph.gap.valid"])) == [4, 6]


def test_a_target_may_be_called_label():
    graph = with_targets().graph.with_columns({"context": {"label": [1, 2, 3]}})
    assert gf.to_pyg(gf.GraphTask(graph, targets="label").take([2, 0])).label.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": ["q"]}, r"give targets as \{set: name\}"),
        ({"targets": {"atom": "q", "ring": "q"}}, "both 'atom' and 'ring'"),
        ({"targets": ["enegry"]}, "energy"),
        ({"targets": {"atom": "area"}}, "area"),
        ({"targets": ["energy"], "labels": "area"}, "not both"),
    ],
)
def test_bad_targets(options, message):
    with pytest.raises((ValueError, KeyError), match=message):
        gf.GraphTask(typed_molecules(), **options)
