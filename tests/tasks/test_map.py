"""`task.map`: its batches, its random streams, and how it is padded."""

import pickle
import re
from functools import partial

import numpy as np
import pytest
from helpers import digest, molecules, random_graph

import graphfeed as gf
from graphfeed.tasks.streams import Streams

MOLECULES = molecules(60)[1]


def graph_task():
    return gf.GraphTask(MOLECULES, labels=np.arange(60.0))


def node_task(**options):
    return gf.NodeTask(random_graph(), range(60), gf.Neighbors([3, 2], **options), labels="y")


TASKS = pytest.mark.parametrize("make", [graph_task, node_task])


def same(batch):
    return batch


def noisy(batch, name="noise"):
    assert batch.seed.size and not batch.padded
    return batch.with_columns({"node": {name: batch.rng.random(batch.node.size, np.float32)}})


def with_loops(batch):
    """Five new edges for each node."""
    ends = np.arange(batch.node.size).repeat(5)
    return batch.with_edges({"loop": gf.EdgeSet("node", ends, "node", ends)})


def with_tripled_edges(batch):
    src, dst = batch.edge.src.repeat(3), batch.edge.dst.repeat(3)
    return batch.with_edges({"edge": gf.EdgeSet("node", src, "node", dst)})


def with_lists(batch):
    lists = gf.Ragged(np.zeros(4 * batch.node.size), 4 * np.arange(batch.node.size + 1))
    return batch.with_columns({"node": {"list": lists}})


def thinned(batch):
    return batch.filter_edges(batch.rng.random(batch.edge.size) < 0.5)


def plain_molecules():
    """Without refs to edges, so that a map may replace those."""
    sizes = MOLECULES.node.sizes
    graph = gf.Graph.from_edges(MOLECULES.edge.src, MOLECULES.edge.dst, node_sizes=sizes)
    return gf.GraphTask(graph, labels=np.arange(60.0))


def shapes(batch):
    return {key: array.shape for key, array in gf.to_dict(batch).items()}


def examples(loader):
    return [batch.seed.example[batch.seed.mask].tolist() for batch in loader]


def named_budget(error):
    return eval(re.search(r"gf\.Budget\(.*\)", str(error.value))[0])


@TASKS
@pytest.mark.parametrize("pad", [False, True])
def test_batches_are_the_same_at_any_thread_count_and_as_take_gives(make, pad):
    task = make().map(noisy)
    loaders = [gf.Loader(task, 4, shuffle=True, seed=5, pad=pad, threads=n) for n in (0, 3)]
    alone, threaded = map(list, loaders)
    assert digest(alone) == digest(threaded) != digest(loaders[0])
    for batch in threaded:
        taken = task.take(batch.seed.example[batch.seed.mask], seed=5)
        assert np.array_equal(batch.node["noise"][batch.node.mask], taken.node["noise"])


def test_each_map_has_a_stream_of_its_own():
    batch = graph_task().map(noisy).map(partial(noisy, name="more")).take(range(9))
    draws = [batch.node["noise"], batch.node["more"], batch.rng.random(batch.node.size)]
    assert len(np.unique(draws)) == 3 * batch.node.size
    assert np.array_equal(draws[0], graph_task().map(noisy).take(range(9)).node["noise"])


def test_small_graphs_are_still_fetched_in_runs():
    task = graph_task().map(noisy)
    steps = [np.array([1, 2]), np.array([7]), np.array([3, 9])]
    assert task.run_length(2) == graph_task().run_length(2) > 1
    assert digest(task.build_run(steps, Streams.of(0, 0), None)) == digest(map(task.take, steps))


def test_it_pickles_prints_and_is_written_as_records(tmp_path):
    unmapped = gf.NodeTask(random_graph(), range(60), gf.Neighbors([3, 2]), columns=["x"])
    task = unmapped.map(noisy)
    assert digest([pickle.loads(pickle.dumps(task)).take([1, 2])]) == digest([task.take([1, 2])])
    assert repr(task) == f"{unmapped!r}.map(noisy)"
    assert task.apart().take([1, 2, 3]).num_components == 3
    gf.write_tfgnn(task, tmp_path / "records")
    records = gf.read_tfgnn(tmp_path / "records")
    assert len(records) == 60 and "noise" in records.take([0]).node


def test_a_state_knows_the_maps():
    state = gf.Loader(graph_task().map(noisy), 4).state_dict()
    gf.Loader(graph_task().map(noisy), 4).load_state_dict(state)
    for other in (graph_task(), graph_task().map(same), node_task().map(noisy)):
        with pytest.raises(ValueError, match="another task"):
            gf.Loader(other, 4).load_state_dict(state)


def test_what_is_no_batch_is_refused():
    with pytest.raises(TypeError, match="map was given 3"):
        graph_task().map(3)
    with pytest.raises(TypeError, match=r"to_dict, given to task.map, returned a dict.*transform="):
        graph_task().map(gf.to_dict).take([0])
    with pytest.raises(TypeError, match="returned None"):
        list(gf.Loader(graph_task().map(lambda batch: None), 4))
    with pytest.raises(ValueError, match="cannot be padded"):
        gf.Loader(graph_task().map(lambda batch: batch.map(np.copy)), 4, pad=True)


@TASKS
@pytest.mark.parametrize("pad", [True, gf.Budget(40, trim=True)])
def test_a_map_that_changes_no_size_changes_no_padded_batch(make, pad):
    plain, mapped = (gf.Loader(t, 8, shuffle=True, pad=pad) for t in (make(), make().map(same)))
    assert digest(mapped) == digest(plain)
    assert (mapped.budget, mapped.trimmed) == (plain.budget, plain.trimmed)


@pytest.mark.parametrize("make", [plain_molecules, node_task])
@pytest.mark.parametrize("function", [with_loops, with_tripled_edges, with_lists, thinned])
def test_sizes_that_a_map_changes_get_a_budget(make, function):
    task = make().map(function)
    plain, mapped = (gf.Loader(each, 8, shuffle=True, pad=True) for each in (make(), task))
    assert mapped.budget.nodes == plain.budget.nodes
    assert examples(mapped) == examples(plain)
    first = shapes(mapped.take([0]))
    for epoch in range(1, 6):
        for batch in mapped:
            whole = task.take(batch.seed.example[batch.seed.mask], epoch=epoch)
            assert shapes(batch) == first
            assert all(batch.sets[n].mask.sum() == rows.size for n, rows in whole.sets.items())


def test_a_mapped_task_is_packed_by_its_sizes_before_the_map():
    tasks = plain_molecules(), plain_molecules().map(thinned)
    plain, mapped = (gf.Loader(each, 30, shuffle=True, pad=gf.Budget(edges=30)) for each in tasks)
    assert len(plain) > 5 and examples(mapped) == examples(plain)


@pytest.mark.parametrize(
    ("make", "function", "budget"),
    [
        (plain_molecules, with_tripled_edges, gf.Budget(edges=25)),
        (plain_molecules, with_loops, gf.Budget(edges={"loop": 50})),
        (plain_molecules, with_lists, gf.Budget(values={"list": 50})),
        (node_task, with_loops, gf.Budget(edges={"loop": 50})),
        (node_task, with_tripled_edges, gf.Budget(edges=120)),
    ],
)
def test_a_batch_over_budget_names_one_that_does(make, function, budget):
    task = make().map(function)
    with pytest.raises(ValueError, match="over the budget") as error:
        list(gf.Loader(task, 8, shuffle=True, pad=budget))
    loader = gf.Loader(task, 8, shuffle=True, pad=named_budget(error))
    assert sum(map(len, examples(loader) + examples(loader))) == 120


@TASKS
def test_a_map_never_sees_a_batch_of_no_examples(make):
    task = make().map(noisy)
    assert not task.take([]).seed.mask.any()
    (filler,) = gf.Loader(task, 1, rank=63, world_size=64)
    assert filler.seed.example.tolist() == [-1]
    stacks = list(gf.Loader(task, 8, devices=5))
    assert sum(stack.seed.mask.sum() for stack in stacks) == 60
    last = stacks[-1].devices[-1]
    assert not (last.seed.mask.any() or last.node.mask.any() or last.context.mask.any())
    assert gf.to_dict(stacks[-1])["node.noise"].shape == (5, last.node.size)
    assert len(gf.to_pyg(stacks[-1])) == 5


def test_a_mapped_task_of_no_examples_has_no_steps():
    task = gf.GraphTask(MOLECULES, []).map(noisy)
    assert list(gf.Loader(task, 4, pad=True)) == []


def test_seeds_on_every_node_keep_the_rows_of_their_set():
    graph = plain_molecules().graph
    graph = graph.with_columns({"node": {"force": np.ones(graph.node.size)}})
    task = gf.GraphTask(graph, labels="force").map(with_loops)
    assert all(batch.seed.size == batch.node.size for batch in gf.Loader(task, 8, pad=True))


def test_a_map_reads_features_that_a_device_caches():
    def doubled(batch):
        return batch.with_columns({"node": {"twice": 2 * batch.node["x"]}})

    graph = random_graph()
    task = gf.NodeTask(gf.cache_on_device(graph, "cpu", ["x"]), range(9), gf.Neighbors([2]))
    for batch in gf.Loader(task.map(doubled), 4, device="cpu", pad=True):
        real = batch.node.mask
        assert np.array_equal(batch.node["twice"][real], 2 * graph.node["x"][batch.node.ids[real]])
