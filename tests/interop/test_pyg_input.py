"""What `from_pyg` takes, and what `to_pyg` gives back of it."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

import graphfeed as gf


class InMemory(InMemoryDataset):
    def __init__(self, graphs):
        super().__init__()
        self.data, self.slices = self.collate(graphs)


class Custom(Data):
    def __inc__(self, key, value, *args, **kwargs):
        own = {
            "bond_pairs": self.num_edges,
            "cluster": 4,
            "cross_index": torch.tensor([[self.num_nodes], [7]]),
            "corners": self.num_nodes,
            "plain_index": 0,
        }
        return own[key] if key in own else super().__inc__(key, value, *args, **kwargs)

    def __cat_dim__(self, key, value, *args, **kwargs):
        own = {"bond_pairs": 1, "corners": None, "plain_index": 0, "series": 1}
        return own[key] if key in own else super().__cat_dim__(key, value, *args, **kwargs)


def ordinary(nodes, triplets, kind=Data):
    return kind(
        x=torch.rand(nodes, 2),
        edge_index=torch.randint(nodes, (2, 4)),
        triplet_index=torch.randint(nodes, (3, triplets)),
        face=torch.randint(nodes, (3, 1)),
        parent_index=torch.randint(nodes, (nodes,)),
        root_index=nodes - 1,
        z=torch.randint(9, (nodes,)),
    )


def custom(nodes, triplets):
    data = ordinary(nodes, triplets, Custom)
    data.bond_pairs = torch.randint(4, (2, triplets))
    data.cluster = torch.randint(4, (nodes,))
    data.cross_index = torch.randint(2, (2, triplets + 1))
    data.corners = torch.randint(nodes, (2, 2))
    data.plain_index = torch.randint(9, (triplets, 2))
    data.series = torch.rand(5, nodes)
    return data


def typed(nodes, triplets):
    data = HeteroData(y=torch.rand(1))
    data["atom"].x, data["site"].x = torch.rand(nodes, 2), torch.rand(3, 1)
    data["atom", "at", "site"].edge_index = torch.randint(2, (2, 4))
    data["atom", "at", "site"].edge_label_index = torch.randint(2, (2, triplets))
    return data


SIZES = [(2, 2), (3, 4), (5, 0), (4, 1), (2, 6)]  # some have as many triplets as nodes or edges


def assert_has(got, expected, padded=False):
    for store in expected.stores:
        own = got if store._key is None else got[store._key]
        for key, value in store.items():
            found = own[key]
            if padded:
                found = found[tuple(slice(size) for size in value.shape)]
            assert torch.equal(found, value), key


@pytest.mark.parametrize("holder", [list, InMemory, Batch.from_data_list])
@pytest.mark.parametrize("make", [ordinary, custom, typed])
def test_index_attributes_come_back_as_pyg_collates_them(make, holder, tmp_path):
    graphs = [make(*sizes) for sizes in SIZES]
    graph = gf.from_pyg(holder(graphs))
    assert_has(gf.to_pyg(graph), Batch.from_data_list(graphs))
    graph.save(tmp_path)
    for source, pad in ((graph, False), (gf.open(tmp_path), False), (gf.open(tmp_path), True)):
        for batch in gf.Loader(gf.GraphTask(source), 3, shuffle=True, pad=pad):
            chosen = [graphs[at] for at in batch.seed.example if at >= 0]
            data = gf.to_pyg(batch)
            assert_has(data, Batch.from_data_list(chosen), pad)
            assert not any("#" in key for key in data.to_dict())
            if pad and make is not typed:
                real = sum(each.triplet_index.shape[1] for each in chosen)
                assert not data.node_mask[data.triplet_index[:, real:]].any()


@pytest.mark.parametrize("make", [ordinary, custom, typed])
def test_index_attributes_of_one_graph_come_back(make):
    data = make(3, 5)
    del data.plain_index  # with neither offsets nor an axis of its own, it is one row of context
    batch = gf.GraphTask(gf.from_pyg(data)).take([0, 0])
    assert_has(gf.to_pyg(batch), Batch.from_data_list([data, data]))


def test_a_float_is_never_offset_for_its_name():
    graphs = [Data(x=torch.rand(2, 1), refractive_index=torch.tensor([1.5])) for _ in range(2)]
    assert gf.to_pyg(gf.from_pyg(graphs)).refractive_index.tolist() == [1.5, 1.5]


def test_an_edge_index_with_offsets_of_its_own_stops():
    class Bipartite(Data):
        def __inc__(self, key, value, *args, **kwargs):
            return torch.tensor([[2], [3]]) if key == "edge_index" else 0

    graphs = [Bipartite(x=torch.rand(3, 1), edge_index=torch.tensor([[0], [1]]))] * 2
    with pytest.raises(ValueError, match=r"by \[\[2\], \[3\]\].*HeteroData"):
        gf.from_pyg(graphs)


@pytest.mark.parametrize("lacking", [0, 1])
@pytest.mark.parametrize("make", [ordinary, typed])
def test_an_attribute_of_only_some_graphs_stops(make, lacking):
    graphs = [make(3, 1), make(3, 1)]
    graphs[1 - lacking].target = torch.ones(1)
    with pytest.raises(ValueError, match=f"graph {lacking} has no 'target'"):
        gf.from_pyg(graphs)


def test_attributes_that_do_not_join_stop():
    with pytest.raises(ValueError, match="'x' has shapes that do not join"):
        gf.from_pyg([Data(x=torch.rand(2, 2)), Data(x=torch.rand(2, 3))])
    with pytest.raises(TypeError, match="'y' is a tensor in graph 1, but not in graph 0"):
        gf.from_pyg([Data(num_nodes=1, y=1), Data(num_nodes=1, y=torch.ones(1))])


def test_num_graphs_counts_an_empty_last_graph():
    graphs = [Data(x=torch.rand(size, 1)) for size in (2, 3, 0)]
    with_types = [HeteroData(atom={"x": each.x}) for each in graphs]
    for given in (graphs, with_types):
        graph = gf.from_pyg(given)
        assert gf.to_pyg(graph).num_graphs == 3
        assert gf.to_pyg(gf.GraphTask(graph).take([0, 1, 2])).num_graphs == 3
        assert gf.to_pyg(gf.GraphTask(graph).take([2])).num_graphs == 1


def test_a_tensor_frame_gives_its_columns():
    frames = pytest.importorskip("torch_frame")
    tags = [[torch.tensor(row)] for row in ([1, 2], [3], [4, 5, 6])]
    vectors = [torch.rand(3, 2), torch.rand(3, 4)]
    features = {
        frames.numerical: torch.tensor([[1.0, 4], [2, 5], [3, 6]]),
        frames.multicategorical: frames.data.MultiNestedTensor.from_tensor_mat(tags),
        frames.embedding: frames.data.MultiEmbeddingTensor.from_tensor_list(vectors),
    }
    names = dict(zip(features, [["age", "size"], ["tags"], ["title", "text"]], strict=True))
    frame = frames.TensorFrame(features, names, torch.tensor([0, 1, 0]))
    data = Data(tf=frame, edge_index=torch.tensor([[0], [1]]), num_nodes=3)
    for given, copies in ((data, 1), (HeteroData(user={"tf": frame}), 1), ([data, data], 2)):
        nodes = gf.from_pyg(given).node
        assert nodes["tf.size"].tolist() == [4, 5, 6] * copies
        assert nodes["tf.tags"].tolist() == [[1, 2], [3], [4, 5, 6]] * copies
        assert nodes["tf.y"].tolist() == [0, 1, 0] * copies
        assert np.array_equal(nodes["tf.text"][:3], vectors[1])


@pytest.mark.parametrize("features", ["x", "feat", "n_id", "node_color"])
@pytest.mark.parametrize("holder", [list, InMemory])
def test_an_attribute_with_node_in_its_name_does_not_hide_the_node_counts(holder, features):
    def make(size):
        data = Data(node_names=[f"atom {row}" for row in range(size)])
        if features != "node_color":
            data.root_node = torch.tensor([0])
        data[features] = torch.arange(size)
        return data

    graph = gf.from_pyg(holder([make(2), make(3)]))
    assert graph.node.sizes.tolist() == [2, 3]
    assert graph.node[features].tolist() == [0, 1, 0, 1, 2]
