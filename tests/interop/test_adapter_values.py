"""Times, labels and indices in the adapters that need only torch. The others are in `peers`."""

import numpy as np
import pytest
from adapter_cases import (
    ALL_THREE,
    ANGLES,
    BOTH,
    DAY,
    MISSING,
    NEW_YEAR,
    PARTLY_MISSING,
    first_batch,
    labelled_molecules,
    task_with_gaps,
    timed_task,
    with_angles,
)

import graphfeed as gf
from graphfeed.interop.dgl import to_minibatch


@pytest.mark.parametrize("time", ["2020-01-02", "2020-01-02T00:00:00.000000000"])
def test_times_leave_in_the_graphs_finest_unit(time):
    batch = timed_task(time).take([0])
    data, arrays = gf.to_pyg(batch), gf.to_dict(batch)
    delivered = first_batch(timed_task(time), device="cpu")
    for born, at, seed_time in (
        (data.born, data.at, data.seed_time),
        (arrays["node.born"], arrays["blocks.0.edge.at"], arrays["seed.time"]),
        (delivered.node["born"], delivered.blocks[0].edge["at"], delivered.seed["time"]),
    ):
        assert (born.tolist(), at.tolist()) == ([NEW_YEAR] * 2, [NEW_YEAR])
        assert seed_time.tolist() == [NEW_YEAR + DAY]
    assert to_minibatch(batch).node_features["born"].tolist() == [NEW_YEAR] * 2


def test_times_of_padded_batches_and_whole_graphs_have_one_unit():
    task = timed_task()
    stacked = gf.to_dict(first_batch(task, pad=True, devices=1))
    assert stacked["seed.time"][0, 0] - stacked["node.born"][0, 0] == DAY
    assert gf.to_pyg(task.graph).born.tolist() == [NEW_YEAR] * 2
    born, at = gf.to_kgcnn(gf.GraphTask(task.graph).take([0])).inputs[:2]
    assert (born.tolist(), at.tolist()) == ([NEW_YEAR] * 2, [NEW_YEAR])


def test_the_unit_does_not_depend_on_the_chosen_columns():
    arrays = gf.to_dict(timed_task(columns=["born"]).take([0]))
    assert arrays["node.born"].tolist() == [NEW_YEAR] * 2


@pytest.mark.parametrize("time", ["2020-01-02T00:00:00.0005", "400000000-01-01"])
def test_a_time_that_does_not_fit_the_unit_stops(time):
    with pytest.raises(ValueError, match=r"the seeds' time.*datetime64\[ms\].*round it"):
        gf.to_pyg(timed_task(time).take([0]))


@pytest.mark.parametrize("pad", [False, True])
def test_labels_of_graphs_nodes_and_edges_all_arrive(pad):
    batch = first_batch(labelled_molecules(ALL_THREE), pad)
    data, arrays, kgcnn = gf.to_pyg(batch), gf.to_dict(batch), gf.to_kgcnn(batch)
    found = [
        (data.seed_label, data.node_seed_label, data.edge_seed_label),
        [arrays[f"seeds.{name}.label"] for name in ALL_THREE],
        [kgcnn.labels[name][kgcnn.mask[name]] for name in ALL_THREE],
    ]
    for energy, forces, order in found:
        assert energy[:2].tolist() == [1.5, 2.5] and order[:3].tolist() == [1, 2, 3]
        assert forces[:5, 0].tolist() == [1, 2, 3, 4, 5]
    assert data.z[data.node_seed_index[:5]].tolist() == [1, 2, 3, 4, 5]
    assert np.array_equal(kgcnn.inputs[0], kgcnn.labels["node"][:, 0])
    assert not {"energy", "forces", "order"} & set(data.keys()) and len(kgcnn.inputs) == 8
    assert gf.to_pyg(first_batch(labelled_molecules(BOTH))).node_seed_label.shape == (5, 3)


def test_a_minibatch_has_labels_of_nodes_and_of_edges():
    batch = first_batch(labelled_molecules({"node": "forces", "edge": "order"}))
    labels = to_minibatch(batch, layers=1).labels
    assert labels["node"].shape == (5, 3) and labels["node:edge:node"].tolist() == [1, 2, 3]
    assert to_minibatch(first_batch(labelled_molecules("order")), layers=1).labels.tolist() == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("pad", [False, True])
def test_angles_have_rows_of_their_own(pad):
    batch = first_batch(with_angles(), pad)
    data, kgcnn = gf.to_pyg(batch), gf.to_kgcnn(batch)
    assert batch.nodes["angles"]["angles"][:3].tolist() == ANGLES
    assert data.angles[:3].tolist() == gf.to_dict(batch)["angles.angles"][:3].tolist() == ANGLES
    assert data.angles_batch[:3].tolist() == [0, 0, 2] and data.z[:2].tolist() == [1, 6]
    angles, (count_edges, count_angles) = kgcnn.inputs[2], kgcnn.inputs[-2:]
    assert count_angles[pad:][:3].tolist() == [2, 0, 1]
    assert (angles.T[-3:] - count_edges[0] * pad).tolist() == ANGLES
    if pad:
        assert not data.edge_mask[data.angles[~data.angles_mask]].any()
    assert "angles" not in gf.to_pyg(first_batch(with_angles(columns=["z"]), pad))


ONE = {"z": [1, 1, 8], "src": [0, 1], "dst": [2, 2], "angles": [[0, 1]]}


def test_bad_dicts_stop():
    with pytest.raises(ValueError, match="graph 0 has 2 in 'angles', but only 2 rows"):
        gf.from_dicts([{**ONE, "angles": [[0, 2]]}, ONE], nodes=["z"], refs={"angles": "edge"})
    with pytest.raises(ValueError, match="int64 in graph 0 and text in graph 1"):
        gf.from_dicts([ONE, {**ONE, "z": ["H", "H", "O"]}], nodes=["z"])


def test_kgcnn_keeps_a_ref_to_no_row():
    graph = gf.from_dicts([{**ONE, "angles": [[0, -1]]}], nodes=["z"], refs={"angles": "edge"})
    assert gf.to_kgcnn(first_batch(gf.GraphTask(graph), pad=True)).inputs[2][1, -1] == -1


KINDS = ["sampled", "graph", "node", "edge"]


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_label_is_left_out_or_masked(kind, pad):
    task = task_with_gaps(kind, MISSING)
    data = gf.to_pyg(first_batch(task, pad))
    assert (data.seed_label[data.seed_mask] if pad else data.seed_label).tolist() == [1, 2]
    arrays = gf.to_dict(first_batch(task, pad))
    assert arrays["seed.label"][arrays["seed.mask"]].tolist() == [1, 2]
    if kind != "sampled":
        kgcnn = gf.to_kgcnn(first_batch(task, pad))
        assert kgcnn.labels[kgcnn.mask].tolist() == [1, 2]
    if kind != "graph":
        assert to_minibatch(first_batch(task, pad), layers=1).labels.tolist() == [1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_the_gaps_of_a_partly_missing_label_show(kind):
    batch, valid = first_batch(task_with_gaps(kind, PARTLY_MISSING)), [[True, False], [True, True]]
    assert gf.to_pyg(batch).seed_label_valid.tolist() == valid
    if kind != "sampled":
        np.testing.assert_array_equal(gf.to_kgcnn(batch).labels, [[1, np.nan], [0, 0], [2, 3]])
    if kind != "graph":
        assert to_minibatch(batch, layers=1).labels_valid.tolist() == valid


def test_to_pyg_leaves_a_masked_negative_out_though_the_mask_was_not_read():
    graph = gf.Graph.from_edges([0, 0, 1, 1], [0, 1, 0, 1])  # it has no non-edge
    task = gf.LinkTask(graph, ([0], [1]), gf.Neighbors([1], disjoint=True), negatives=1)
    parts = task.take([0]).unbatch()
    assert [label for part in parts for label in gf.to_pyg(part).edge_label.tolist()] == [1]


def test_a_minibatch_is_made_for_each_device():
    task = task_with_gaps("sampled", np.array([5, 6, 7]))
    (step,) = gf.Loader(task, 2, devices=2, transform=to_minibatch)
    assert [each.labels.tolist() for each in step] == [[5, 6], [7]]
