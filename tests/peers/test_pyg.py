"""Against PyG with its C++ sampler."""

from collections import Counter

import numpy as np
import pytest
import torch
import torch_geometric
from helpers import SEEDS
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import loader as theirs
from torch_geometric.data import Data, HeteroData

import graphfeed as gf
from graphfeed.interop import pyg as ours

assert torch_geometric.typing.WITH_PYG_LIB
RELATIONS = [("a", "to", "b"), ("b", "to", "a"), ("a", "knows", "a")]


def data_of(seed, typed, time=None):
    torch.manual_seed(seed)
    data = HeteroData() if typed else Data()
    for store in [data["a"], data["b"]] if typed else [data]:
        store.x, store.y = torch.rand(12, 3), torch.arange(12)
        if time == "node":
            store.t = torch.randint(5, (12,))
    for store in [data[triple] for triple in RELATIONS] if typed else [data]:
        store.edge_index, store.edge_attr = torch.randint(12, (2, 25)), torch.rand(25, 2)
        if time == "edge":
            store.t = torch.randint(5, (25,))
    data.name = "toy"
    return data


def sampled(data):
    """Each store's rows, whatever their order within a hop."""
    rows = []
    for store in data.node_stores:
        homes = store.batch if "batch" in store else torch.zeros_like(store.n_id)
        hops = np.arange(len(store.num_sampled_nodes)).repeat(store.num_sampled_nodes)
        rows.append(
            sorted(zip(hops, homes.tolist(), store.n_id.tolist(), store.x.tolist(), strict=True))
        )
    for store in data.edge_stores:
        ends = [data[name] for name in store._key[::2]] if store._key else [data, data]
        src, dst = (
            nodes.n_id[at].tolist() for nodes, at in zip(ends, store.edge_index, strict=True)
        )
        rows.append(
            sorted(zip(store.e_id.tolist(), src, dst, store.edge_attr.tolist(), strict=True))
        )
        rows.append(list(store.num_sampled_edges))
    return rows


def kinds(data):
    """Each store's fields, with their types and dtypes."""
    return [
        {
            key: (type(value), getattr(value, "dtype", None), getattr(value, "ndim", None))
            for key, value in store.items()
        }
        for store in data.stores
    ]


@settings(max_examples=60)
@given(SEEDS, st.booleans(), st.booleans(), st.sampled_from([None, "node", "edge"]))
def test_all_neighbors_equal_pygs(seed, typed, disjoint, time):
    data, seeds = data_of(seed, typed, time), torch.tensor([7, 2, 9, 4, 0])
    options = {
        "input_nodes": ("a", seeds) if typed else seeds,
        "batch_size": 3,
        "disjoint": disjoint,
    }
    if time:
        options.update(
            time_attr="t", input_time=torch.tensor([4, 2, 3, 0, 4]) if time == "edge" else None
        )
    graph = gf.from_pyg(data, **({f"{time}_time": "t"} if time else {}))
    sampler = gf.Neighbors([-1] * 3, disjoint=disjoint or bool(time), inclusive=True)
    task = gf.NodeTask(
        graph, {"a" if typed else "node": seeds}, sampler, time=options.get("input_time")
    )
    loaders = [module.NeighborLoader(data, [-1] * 3, **options) for module in (theirs, ours)]
    for expected, dropped_in, native in zip(
        *loaders, gf.Loader(task, 3, transform=gf.to_pyg), strict=True
    ):
        assert sampled(dropped_in) == sampled(native) == sampled(expected)
        assert kinds(dropped_in) == kinds(expected)
        stores = [each["a"] if typed else each for each in (dropped_in, expected)]
        for name in ("input_id", "batch_size", "seed_time"):
            assert np.array_equal(*(store.get(name) for store in stores))


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("seeds", [torch.arange(12) % 3 == 1, torch.tensor([5, 3, 5, 5]), None])
def test_inputs_are_as_in_pyg(typed, seeds):
    data = data_of(0, typed)
    inputs = ("a", seeds) if typed else seeds
    fanouts = (
        {triple: [-1, 0 if triple[1] == "to" else -1] for triple in RELATIONS}
        if typed
        else [-1, -1]
    )
    batches = [
        next(iter(m.NeighborLoader(data, fanouts, inputs, batch_size=4))) for m in (ours, theirs)
    ]
    got, expected = (batch["a"] if typed else batch for batch in batches)
    assert torch.equal(got.n_id[: got.batch_size], expected.n_id[: expected.batch_size])
    assert torch.equal(got.input_id, expected.input_id)
    if len(got.n_id) == len(
        got.n_id.unique()
    ):  # after a repeat, pyg-lib's edges point at wrong rows
        assert sampled(batches[0]) == sampled(batches[1])


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"edge_label": torch.tensor([0, 2, 1, 1])},
        {"neg_sampling": "binary"},
        {"neg_sampling_ratio": 1.5, "edge_label": torch.tensor([0, 2, 1, 1])},
        {
            "neg_sampling": {"mode": "binary", "amount": 0.5},
            "edge_label": torch.tensor([1.0, 2, 1, 1]),
        },
        {"neg_sampling": "triplet"},
        {"neg_sampling": {"mode": "triplet", "amount": 3}},
    ],
    ids=str,
)
def test_link_fields_are_pygs(typed, timed, options):
    data = data_of(1, typed, "node" if timed else None)
    pairs = (data[RELATIONS[0]] if typed else data).edge_index[:, :4]
    options = {
        **options,
        "edge_label_index": (RELATIONS[0], pairs) if typed else pairs,
        "batch_size": 4,
    }
    if timed:
        options.update(time_attr="t", edge_label_time=torch.tensor([4, 3, 4, 4]))
    got, expected = (
        next(iter(m.LinkNeighborLoader(data, [-1], **options))) for m in (ours, theirs)
    )
    assert kinds(got) == kinds(expected)
    for mine, pygs in zip(got.stores, expected.stores, strict=True):
        for name in ("input_id", "edge_label", "seed_time"):
            assert np.array_equal(mine.get(name), pygs.get(name))
        for name in (
            "edge_label_index",
            "edge_label_time",
            "src_index",
            "dst_pos_index",
            "dst_neg_index",
        ):
            assert np.shape(mine.get(name)) == np.shape(pygs.get(name))


@given(SEEDS)
def test_links_equal_pygs_less_the_targets(seed):
    data = data_of(seed, typed=False)
    pairs = data.edge_index[:, :3]
    got, expected = (
        next(iter(m.LinkNeighborLoader(data, [-1, -1], pairs, batch_size=3)))
        for m in (ours, theirs)
    )
    targets = set(map(frozenset, pairs.T.tolist()))
    kept = [
        e
        for e in expected.e_id.tolist()
        if frozenset(data.edge_index[:, e].tolist()) not in targets
    ]
    assert Counter(got.e_id.tolist()) == Counter(kept) and set(got.n_id.tolist()) == set(
        expected.n_id.tolist()
    )
    assert torch.equal(got.n_id[got.edge_label_index], pairs)
