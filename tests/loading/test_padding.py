import json
import re

import numpy as np
import pytest
import torch
from helpers import SEEDS, digest, molecule, molecules, random_graph, rich_graph, typed_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.nn import GraphSAGE

import graphfeed as gf


def shapes(batch):
    return tuple((key, array.shape, array.dtype) for key, array in gf.to_dict(batch).items())


def assert_well_padded(batch):
    real = int(batch.context.mask.sum())
    tables = [
        *batch.sets.values(),
        *(edges for block in batch.blocks for edges in block.edges.values()),
    ]
    for rows in tables:
        count = int(rows.mask.sum())
        assert rows.mask[:count].all() and np.array_equal(rows.ids < 0, ~rows.mask)
        assert np.array_equal(rows.component >= real, ~rows.mask) and sum(rows.hop_sizes) == count
        assert np.array_equal(
            np.bincount(rows.component, minlength=batch.num_components), rows.sizes
        )
        if isinstance(rows, gf.EdgeSet):
            for end, name in ((rows.src, rows.src_set), (rows.dst, rows.dst_set)):
                assert np.array_equal(batch.nodes[name].mask[end], rows.mask)
            assert rows.src_set != rows.dst_set or (rows.src != rows.dst)[count:].all()
        if hasattr(rows, "indptr"):
            assert np.array_equal(
                np.arange(batch.nodes[rows.dst_set].size).repeat(np.diff(rows.indptr)), rows.dst
            )
    for seeds in batch.seeds.values():
        assert not seeds.mask[seeds.example < 0].any()
        for column, name in seeds.refs.items():
            assert np.array_equal(batch.nodes[name].mask[seeds[column]], seeds.example >= 0)


def examples_of(batch):
    lanes = getattr(batch, "devices", [batch])
    return [example for lane in lanes for example in lane.seed.example[lane.seed.mask]]


@settings(max_examples=150)
@given(
    SEEDS,
    st.integers(1, 7),
    st.integers(1, 3),
    st.sampled_from([None, 1, 3]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_whole_graphs_have_one_shape_and_none_is_lost(
    seed, batch_size, world, devices, shuffle, tight, drop_last
):
    rng = np.random.default_rng(seed)
    graph = gf.Graph.concat(rich_graph(rng, undirected=seed % 2 == 0) for _ in range(12))
    task = gf.GraphTask(graph, rng.integers(0, 12, rng.integers(0, 30)), labels="smiles")
    pad = gf.Budget({"atom": 9}, 14) if tight else True
    drop_last = drop_last and len(task) >= batch_size * world * (devices or 1)
    options = {
        "shuffle": shuffle,
        "pad": pad,
        "world_size": world,
        "devices": devices,
        "drop_last": drop_last,
    }
    loaders = [
        gf.Loader(task, batch_size, rank=rank, threads=0, **options) for rank in range(world)
    ]
    seen = set()
    for _ in range(2):
        ranks = [list(loader) for loader in loaders]
        assert {len(batches) for batches in ranks} == {len(loaders[0])}
        batches = [batch for batches in ranks for batch in batches]
        examples = [example for batch in batches for example in examples_of(batch)]
        assert (
            len(set(examples))
            == len(examples)
            == len(task) - len(task) % (batch_size * world * (devices or 1)) * drop_last
        )
        assert len(examples) < len(batches) * (devices or 1) or all(map(examples_of, batches))
        seen |= set(map(shapes, batches))
        for batch in batches:
            for lane in getattr(batch, "devices", [batch]):
                assert_well_padded(lane)
                assert not tight or (lane.nodes["atom"].size, lane.edge.size) == (9, 14)
    assert len(seen) <= 1


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([{}, {"layered": True}, {"disjoint": True}]), st.booleans())
def test_sampled_batches_are_the_unpadded_ones_and_then_padding(seed, mode, link):
    rng = np.random.default_rng(seed)
    graph, sampler = typed_graph(rng), gf.Neighbors([2, 2], **mode)
    task = gf.NodeTask(graph, dict.fromkeys(graph.nodes), sampler)
    if link:
        task = gf.LinkTask(
            graph,
            {"e0": [rng.integers(0, n, 7) for n in graph.edges["e0"].shape]},
            sampler,
            negatives=2,
            mirrors=[],
        )
    loaders = [gf.Loader(task, 3, shuffle=True, pad=pad, threads=0) for pad in (True, None)]
    padded, plain = map(list, loaders)
    assert len(set(map(shapes, padded))) == 1 and loaders[0].trimmed == 0
    for batch, bare in zip(padded, plain, strict=True):
        assert_well_padded(batch)
        arrays = gf.to_dict(batch)
        for key, array in gf.to_dict(bare).items():
            assert np.array_equal(arrays[key][: len(array)], array), key


@pytest.mark.parametrize("layered", [False, True])
def test_a_sampled_batch_over_budget_takes_fewer_outermost_draws(layered):
    graph = random_graph(5000, 100_000)
    task = gf.NodeTask(graph, range(100), gf.Neighbors([5, 5], layered=layered))
    loader = gf.Loader(task, 10, pad=gf.Budget(nodes=200, trim=True))
    for batch, whole in zip(loader, gf.Loader(task, 10), strict=True):
        assert_well_padded(batch)
        assert batch.node.size == 200 and 190 <= batch.node.mask.sum() <= 198
        assert np.array_equal(batch.edge.ids[:50], whole.edge.ids[:50])
    assert loader.trimmed == 10
    assert all(
        batch.seed.mask.all() for batch in gf.Loader(task, 10, pad=gf.Budget(nodes=20, trim=True))
    )
    with pytest.raises(ValueError, match="nothing left to trim"):
        list(gf.Loader(task, 10, pad=gf.Budget(nodes=9)))
    with pytest.raises(ValueError, match="fanout -1"):
        list(
            gf.Loader(
                gf.NodeTask(graph, range(100), gf.Neighbors([-1])), 10, pad=gf.Budget(nodes=100)
            )
        )


@pytest.mark.parametrize("batch_size", [1, 16])
def test_a_found_budget_trims_under_one_batch_in_a_thousand(batch_size):
    src, dst = (3000 * np.random.default_rng(0).random((2, 9000)) ** 3).astype(int)
    task = gf.NodeTask(
        gf.Graph.from_edges(src, dst, 3000),
        np.arange(6000 * batch_size) % 3000,
        gf.Neighbors([10, 10]),
    )
    loader = gf.Loader(task, batch_size, shuffle=True, pad=True)
    assert sum(1 for _ in loader) == 6000 and loader.trimmed < 6


def test_a_graph_that_can_never_fit_is_refused_up_front():
    graph = gf.Graph.from_edges([0], [1], node_sizes=[2, 30, 3])
    with pytest.raises(
        ValueError, match="example 1 has 30 rows of 'node', and can never fit a budget of 20"
    ):
        gf.Loader(gf.GraphTask(graph), 2, pad=gf.Budget(nodes=20, trim=True))
    with pytest.raises(ValueError, match="no column to fill called 'pos'"):
        gf.Loader(gf.GraphTask(graph), 2, pad=gf.Budget(fill={"pos": 1}))


def test_packing_is_tight_and_mixes_anew():
    rng = np.random.default_rng(0)
    nodes = rng.integers(5, 48, 4000)
    edges = 2 * nodes + rng.integers(-2, 8, 4000)
    ends = (nodes.cumsum() - 1).repeat(edges)
    task = gf.GraphTask(gf.Graph.from_edges(ends, ends, node_sizes=nodes))
    loader = gf.Loader(
        task, 64, shuffle=True, pad=gf.Budget(int(32 * nodes.mean()), int(32 * edges.mean()))
    )
    first, second = ({frozenset(examples_of(batch)) for batch in loader} for _ in range(2))
    assert len(first) == len(second) == len(loader) <= 127 and not first & second


@given(SEEDS, st.sampled_from([None, True, gf.Budget(30)]), st.sampled_from([1, 3]))
def test_batches_cut_from_one_gather_equal_those_built_alone(seed, pad, batch_size):
    rng = np.random.default_rng(seed)
    graph = molecules(20, seed, undirected=seed % 2 == 0)[1]
    graph = gf.Graph(
        {"node": graph.node.replace(keys=rng.permutation(graph.node.size))},
        graph.edges,
        graph.context,
    )
    task = gf.GraphTask(graph, labels=rng.random((20, 2)))
    loader = gf.Loader(task, batch_size, pad=pad, threads=0)
    alone = list(loader)
    steps = [batch.seed.example[batch.seed.mask] for batch in alone]
    run = list(task.build_run(steps, None, loader._static and loader._static.shape))
    assert digest(run) == digest(alone) and list(map(repr, run)) == list(map(repr, alone))
    for got, expected in zip(run, alone, strict=True):
        assert np.array_equal(got.seed.keys, expected.seed.keys) and np.array_equal(
            got.node.keys, expected.node.keys
        )
        assert (got.edge.hop_sizes, got.padded) == (expected.edge.hop_sizes, expected.padded)


def test_padding_resumes_and_repeats():
    def loader(**options):
        return gf.Loader(
            gf.GraphTask(molecules()[1]), 9, shuffle=True, **{"pad": gf.Budget(24), **options}
        )

    whole, first = list(loader(threads=0)), loader(threads=3)
    for step, _ in enumerate(first, 1):
        resumed = loader()
        resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert step == len(whole) or digest(resumed) == digest(whole[step:])
    with pytest.raises(ValueError, match="saved with pad="):
        loader(pad=gf.Budget(25)).load_state_dict(first.state_dict())


def test_devices_are_stacked_and_the_last_step_is_filled():
    graph = gf.Graph.concat(rich_graph(np.random.default_rng(seed)) for seed in range(10))
    first, last = gf.Loader(gf.GraphTask(graph, labels="y"), 2, devices=4)
    assert first.seed.example.tolist() == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert last.seed.mask.tolist() == [[True, True]] + [[False, False]] * 3
    assert (
        last.edge.src.shape == (4, last.edge.size)
        and last.nodes["atom"]["ring"].offsets.shape[0] == 4
    )
    assert np.array_equal(gf.to_dict(first)["atom.ids"], first.nodes["atom"].ids)
    assert first.to("cpu").seed["label"].shape == (4, 2) and len(last.unbatch()) == 2


def test_padding_shows():
    """A 2-atom molecule alone, then padded beside a large one."""
    rng = np.random.default_rng(0)
    pair = {"x": rng.random((2, 3), np.float32), "pairs": np.array([[0, 1], [1, 0]])}
    large = {**molecule(rng, 30), "pairs": np.c_[np.arange(29), np.arange(1, 30)]}
    task = gf.GraphTask(
        gf.from_dicts([pair, large], src=("pairs", 0), dst=("pairs", 1), nodes=["x"])
    )
    model = GraphSAGE(3, 4, 2)

    def energy_and_gradient(batch):
        data = gf.to_pyg(batch)
        positions, (src, dst) = data.x.requires_grad_(), data.edge_index
        distances = (positions[src] - positions[dst]).square().sum(1).sqrt()
        atoms = model(positions, data.edge_index).sum(1).index_add(0, dst, 1 / distances)
        energies = torch.zeros(batch.num_components).index_add(0, data.batch, atoms)
        (forces,) = torch.autograd.grad(energies[0], positions, create_graph=True)
        (gradient,) = torch.autograd.grad(forces.square().sum(), positions)
        return energies[0], gradient[:2], gradient.isfinite().all()

    apart = gf.Budget(50, 90, fill={"x": lambda count: np.arange(count * 3).reshape(count, 3)})
    (padded,), (zeros,) = (gf.Loader(task, 2, pad=budget) for budget in (apart, gf.Budget(50, 90)))
    torch.testing.assert_close(energy_and_gradient(padded), energy_and_gradient(task.take([0])))
    assert not energy_and_gradient(zeros)[2]


def test_a_budget_may_give_seeds_components_and_values():
    graph = gf.Graph.concat(rich_graph(np.random.default_rng(seed)) for seed in range(10))
    task = gf.GraphTask(graph, labels="y")
    budget = gf.Budget(seeds=6, components=7, values={"ring": 99})
    for batch in gf.Loader(task, 4, pad=budget):
        assert_well_padded(batch)
        assert (batch.seed.size, batch.num_components) == (6, 7)
        assert batch.nodes["atom"]["ring"].offsets[-1] == 99
    with pytest.raises(ValueError, match=r"give Budget\(seeds=\{'graph': 4\}\)"):
        gf.Loader(task, 4, pad=gf.Budget(seeds=3))
    with pytest.raises(ValueError, match="no ragged column 'y'"):
        gf.Loader(task, 4, pad=gf.Budget(values={"y": 5}))


class Crowd(gf.Sampler):
    """The seeds, among a random number of other nodes."""

    def sample(self, graph, seeds, rng):
        return gf.Sample({"node": rng.integers(0, 200, rng.integers(10, 40))})


@pytest.mark.parametrize("mapped", [False, True])
def test_a_sampler_without_hops_gets_ample_room_and_is_never_trimmed(mapped):
    task = gf.NodeTask(random_graph(), range(50), Crowd(), labels="y")
    task = task.map(lambda batch: batch) if mapped else task
    loader = gf.Loader(task, 8, shuffle=True, devices=2)
    stacks = [stack for _ in range(10) for stack in loader]
    assert len(set(map(shapes, stacks))) == 1 and loader.trimmed == 0
    assert stacks[0].seed.example.shape == (2, 8) and sum(map(len, map(examples_of, stacks))) == 500
    with pytest.raises(ValueError, match=r"over the budget.*Budget\(nodes=") as error:
        list(gf.Loader(task, 8, pad=gf.Budget(nodes=30, trim=True)))
    named = int(re.search(r"'node': (\d+)", str(error.value))[1])
    assert len(list(gf.Loader(task, 8, pad=gf.Budget(nodes=named)))) == 7
