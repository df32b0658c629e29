"""Batches without seeds, without blocks, or with seeds anywhere. More adapters are in `peers`."""

import numpy as np
import pytest
import torch
from adapter_cases import known, open_batches, ring
from torch_geometric.data import Batch, Data, HeteroData

import graphfeed as gf
from graphfeed.interop.dgl import to_minibatch


@pytest.mark.parametrize("kind", open_batches())
def test_every_adapter_has_the_batchs_edges(kind):
    batch = open_batches()[kind]
    ids = batch.node.ids
    expected = sorted(zip(ids[batch.edge.src].tolist(), ids[batch.edge.dst].tolist(), strict=True))
    data = gf.to_pyg(batch)
    assert sorted(map(tuple, data.n_id[data.edge_index].T.tolist())) == expected
    assert data.num_sampled_edges == [len(expected)]
    assert len(gf.to_dict(batch)["edge.src"]) == len(expected)
    assert gf.to_kgcnn(batch, [], [], []).inputs[0].shape == (2, len(expected))
    if "graph" not in batch.seeds:
        layer = to_minibatch(batch, layers=2).sampled_subgraphs[1]
        sources = layer.original_row_node_ids[layer.sampled_csc.indices]
        assert sorted(sources.tolist()) == [src for src, _ in expected]


@pytest.mark.parametrize(
    ("rows", "batch_size"), [([0, 1], 2), ([1, 0, 1], 2), ([3, 1], None), ([0, 2], None)]
)
def test_pyg_has_a_batch_size_only_if_the_seeds_come_first(rows, batch_size):
    seeds = gf.Seeds.for_nodes(rows, np.arange(len(rows)))
    data = gf.to_pyg(ring().subgraph([4, 3, 2, 1]).with_seeds(seeds))
    assert data.get("batch_size") == batch_size
    assert data.seed_index.tolist() == rows


def test_labels_of_some_nodes_are_at_those_nodes():
    batches = open_batches()
    result = gf.to_kgcnn(batches["late seeds"])
    assert known(result.inputs[0], result.mask) == [30, 10]
    assert known(result.labels, result.mask) == [1.5, 0.5]
    result = gf.to_kgcnn(batches["some atoms"])
    assert result.labels["node"].tolist() == [0, 1.5, 0, 0.5, 0]
    assert result.example["node"].tolist() == [-1, 1, -1, 0, -1]
    assert gf.to_kgcnn(batches["no seeds"]).labels is None
    minibatch = to_minibatch(batches["late seeds"], layers=1)
    assert (minibatch.seeds.tolist(), minibatch.labels.tolist()) == ([1, 3], [0.5, 1.5])


def test_kgcnn_refuses_seeds_that_it_has_no_row_for():
    part = ring().subgraph([4, 3])
    with pytest.raises(ValueError, match="a seed twice"):
        gf.to_kgcnn(part.with_seeds(gf.Seeds.for_nodes([1, 1], [0, 1])))
    with pytest.raises(ValueError, match="other pairs of nodes"):
        gf.to_kgcnn(part.with_seeds(gf.Seeds.for_links([0], [1], [0])))


def test_a_masked_negative_is_left_out_whatever_was_read_first():
    # Node 0 is joined to every node, so it has no true negative.
    graph = gf.Graph.from_edges([0, 0, 0, 1], [0, 1, 2, 2])
    negatives = gf.Negatives(1, corrupt="dst")
    task = gf.LinkTask(graph, ([0], [1]), gf.Neighbors([1], disjoint=True), negatives=negatives)
    (unread,) = task.take([0]).unbatch()
    (read,) = task.take([0]).unbatch()
    assert read.seed.mask.tolist() == [True, False]
    assert gf.to_pyg(unread).edge_label.tolist() == gf.to_pyg(read).edge_label.tolist() == [1]


class TypedTriplets(HeteroData):
    def __inc__(self, key, value, store=None, *args, **kwargs):
        return store.num_nodes if key == "triplet_index" else 0

    def __cat_dim__(self, key, value, store=None, *args, **kwargs):
        return 1 if key == "triplet_index" else 0


def with_triplets(typed):
    datas = []
    for size, count in ((3, 2), (4, 5), (2, 1)):
        data = TypedTriplets() if typed else Data()
        store = data["atom"] if typed else data
        store.x = torch.rand(size, 2)
        store.triplet_index = torch.arange(3 * count).reshape(3, count) % size
        datas.append(data)
    return datas


@pytest.mark.parametrize("by_table", [False, True])
@pytest.mark.parametrize("typed", [False, True])
def test_an_index_attribute_keeps_its_offsets(typed, by_table):
    datas = with_triplets(typed)
    graph = gf.from_pyg(datas)
    name = "atom.triplet_index" if typed else "triplet_index"
    offsets = [column for column in graph.context if "#" in column]
    expected = Batch.from_data_list(datas[::-1])
    for options in ({"columns": {"context": name} if by_table else [name]}, {"withhold": offsets}):
        data = gf.to_pyg(gf.GraphTask(graph, **options).take([2, 1, 0]))
        got, wanted = (each["atom"] if typed else each for each in (data, expected))
        assert torch.equal(got.triplet_index, wanted.triplet_index)


@pytest.mark.parametrize("argument", ["labels", "targets"])
def test_an_index_attribute_cannot_lose_its_offsets_as_a_label(argument):
    graph = gf.from_pyg(with_triplets(typed=False))
    with pytest.raises(ValueError, match="leave it among the inputs"):
        gf.GraphTask(graph, **{argument: "triplet_index"})


def test_a_step_without_examples_is_as_disjoint_as_the_others():
    task = gf.NodeTask(ring(), [0, 1, 2], gf.Neighbors([1], disjoint=True))
    lanes = [lane for step in gf.Loader(task, 1, devices=2) for lane in step.devices]
    assert [lane.disjoint for lane in lanes] == [True] * 4
