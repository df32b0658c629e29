"""A task depends on the values of its arguments when it is made, and on nothing else."""

import pickle

import numpy as np
import pytest
from helpers import digest, random_graph

import graphfeed as gf


def test_a_set_named_by_a_numpy_string_draws_as_the_equal_str():
    def batches(name):
        edges = random_graph().edge
        named = gf.EdgeSet(name("n"), edges.src, name("n"), edges.dst)
        graph = gf.Graph({name("n"): gf.NodeSet(200)}, {name("only here"): named})
        samplers = [
            gf.Neighbors([{name("only here"): 2}]),
            gf.Labor([2]),
            gf.Plan([gf.Step(name("only here"), 2, name=name("first"), direction=name("in"))]),
        ]
        pairs = {name("only here"): (edges.src, edges.dst)}
        tasks = [gf.NodeTask(graph, {name("n"): None}, sampler) for sampler in samplers]
        tasks.append(gf.LinkTask(graph, pairs, samplers[0], negatives=2))
        return [(digest([task.take(range(20))]), task.fingerprint) for task in tasks]

    assert batches(np.str_) == batches(str) == batches(np.str_)


@pytest.mark.parametrize("drawn", [False, True])
def test_a_link_task_keeps_its_own_arrays(drawn):
    rng = np.random.default_rng(0)
    ends = rng.integers(0, 12, (2, 40))
    graph = gf.Graph.from_edges(*ends, edge_data={"t": np.arange(40)}, edge_time="t")
    pairs, exclude = rng.integers(0, 12, (2, 2, 30), np.int32)
    fixed = rng.integers(0, 12, (30, 2), np.int32)
    labels, times = rng.random(30), rng.integers(20, 40, 30)
    negatives = gf.Negatives(3, exclude=exclude) if drawn else fixed
    options = {"labels": labels, "time": times, "negatives": negatives}
    task = gf.LinkTask(graph, pairs, gf.Neighbors([3]), **options)
    expected = digest([task.take(range(30))])
    for array in (pairs, exclude, fixed, labels, times):
        array[...] = 1
    copy = pickle.loads(pickle.dumps(task))
    assert digest([task.take(range(30))]) == digest([copy.take(range(30))]) == expected
    assert copy.fingerprint == task.fingerprint


def test_a_pickled_task_still_withholds_labels_that_were_given_as_a_column():
    graph = random_graph()
    tasks = {
        "y": gf.NodeTask(graph, None, gf.Neighbors([2]), labels=graph.node["y"]),
        "w": gf.LinkTask(
            graph, (graph.edge.src, graph.edge.dst), gf.Neighbors([2]), labels=graph.edge["w"]
        ),
    }
    for name, task in tasks.items():
        batch = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task)))).take([0, 1])
        assert name not in batch.node and name not in batch.edge and "x" in batch.node
        assert digest([batch]) == digest([task.take([0, 1])])
