"""Which later changes to its arguments a PyG drop-in follows, ignores as PyG does, or refuses."""

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.sampler import NodeSamplerInput

from graphfeed.interop import pyg


def ring():
    nodes = torch.arange(30)
    return Data(torch.rand(30, 2), torch.stack([nodes, nodes.roll(1)]), y=nodes)


@pytest.mark.parametrize(
    "make",
    [
        lambda data, mask: pyg.NeighborLoader(data, [1], mask),
        lambda data, mask: pyg.NodeLoader(data, pyg.NeighborSampler(data, [1]), mask),
        lambda data, mask: pyg.ShaDowKHopSampler(data, 1, 1, mask),
    ],
)
def test_one_mask_serves_every_fold(make):
    data = ring()
    mask = torch.zeros(30, dtype=torch.bool)
    folds = [make(data, mask.copy_(data.y // 2 == fold)) for fold in range(2)]
    assert [[int(batch.y[0]) for batch in fold] for fold in folds] == [[0, 1], [2, 3]]


def test_links_are_read_once_and_labels_and_negatives_are_followed():
    pairs, labels = torch.tensor([[0], [5]]), torch.ones(1)
    loader = pyg.LinkNeighborLoader(ring(), [1], pairs, labels, neg_sampling="binary")
    list(loader)
    pairs += 1
    labels += 1
    (batch,) = loader
    assert batch.n_id[batch.edge_label_index[:, 0]].tolist() == [0, 5]
    loader.neg_sampling.amount = 3
    assert next(iter(loader)).edge_label.tolist() == [2, 0, 0, 0]
    weight = loader.neg_sampling.dst_weight = torch.zeros(30)
    for node in (10, 20):
        weight.zero_()[node] = 1
        (batch,) = loader
        assert set(batch.n_id[batch.edge_label_index[1, 1:]].tolist()) == {node}


def test_assigned_inputs_and_samplers_are_used():
    data = ring()
    nodes = pyg.NodeLoader(data, pyg.NeighborSampler(data, [1]))
    nodes.input_data = NodeSamplerInput(None, torch.tensor([7]))
    assert [int(batch.y[0]) for batch in nodes] == [7]
    links = pyg.LinkLoader(data, pyg.NeighborSampler(data, [1]))
    links.link_sampler = pyg.NeighborSampler(data, [0])
    assert next(iter(links)).num_edges == 0


@pytest.mark.parametrize("kind", [pyg.NeighborLoader, pyg.LinkNeighborLoader])
def test_what_would_be_ignored_is_refused(kind):
    class Filtering(kind):
        def filter_fn(self, out):
            return out.node

    class Sampler(pyg.NeighborSampler):
        def _sample(self): ...

    loader = Filtering(ring(), [1])
    with pytest.raises(TypeError, match="no sampler output"):
        list(loader)
    with pytest.raises(TypeError, match="transform_sampler_output"):
        loader.transform_sampler_output = print
    with pytest.raises(AttributeError, match="input_data; use its"):
        loader.input_data = None
    with pytest.raises(TypeError, match="override sample_from_nodes"):
        Sampler(ring(), [1])


def test_requires_grad_shows_in_the_next_pass():
    data = ring()
    loaders = [pyg.DataLoader([data]), pyg.NeighborLoader(data, [1])]
    assert not any(next(iter(loader)).x.requires_grad for loader in loaders)
    data.x.requires_grad_()
    assert all(next(iter(loader)).x.requires_grad for loader in loaders)


def test_a_fused_step_shows_once_it_is_counted():
    data = ring()
    weight = torch.nn.Parameter(data.x)
    optimizer = torch.optim.SGD([weight], 1.0, fused=True)
    for batch in pyg.NeighborLoader(data, [1], batch_size=3):
        assert torch.equal(batch.x, data.x[batch.n_id])
        weight.sum().backward()
        optimizer.step()
        torch.autograd.graph.increment_version(data.x)


def test_a_sampler_follows_a_tensor_whose_memory_is_replaced():
    data = ring()
    sampler = pyg.NeighborSampler(data, [1])
    loader = pyg.NodeLoader(data, sampler, torch.tensor([7]))
    assert next(iter(loader)).n_id.tolist() == [7, 8]
    data.edge_index.data = data.edge_index.flip(0)
    assert next(iter(loader)).n_id.tolist() == [7, 6]
    data.edge_index.data = data.edge_index.flip(0)
    inputs = NodeSamplerInput(None, torch.tensor([7]))
    assert sampler.sample_from_nodes(inputs).node.tolist() == [7, 8]
