"""Batches and seed tables that users make."""

import pickle

import numpy as np
import pytest
from helpers import contents, digest, molecules, random_graph

import graphfeed as gf

GRAPH = random_graph(40, 300)
MOLECULES = gf.Graph.concat(
    graph for graph in molecules(12, refs={"angles": "edge"})[1].unbatch() if graph.node.size
)


class Own(gf.Task):
    def __init__(self, build):
        self._build = build

    def __len__(self):
        return 7

    def build(self, examples, rng):
        return self._build(examples)


def nodes_of(examples):
    batch = GRAPH.subgraph(np.r_[examples, 20:30])
    rows = np.arange(len(examples))
    return batch.with_seeds(gf.Seeds.for_nodes(rows, examples, GRAPH.node["y"][examples]))


def links_of(examples):
    count = len(examples)
    src = np.tile(np.arange(count), 2)
    dst = np.repeat([count, count + 1], count)
    seeds = gf.Seeds.for_links(src, dst, np.tile(examples, 2), positive=dst == count)
    return GRAPH.subgraph(np.r_[examples, 20:30]).with_seeds(seeds)


def graphs_of(examples):
    nodes = {
        name: [row for each in examples for row in np.flatnonzero(rows.component == each)]
        for name, rows in MOLECULES.nodes.items()
    }
    seeds = gf.Seeds.for_graphs(examples, MOLECULES.context["y"][examples])
    return MOLECULES.subgraph(nodes).with_seeds(seeds)


def test_node_seeds():
    batch = Own(nodes_of).take([5, 2])
    assert batch.seed.kind == "node" and batch.seed.example.tolist() == [5, 2]
    assert batch.seed.keys.tolist() == [5, 2] and batch.seed.component.tolist() == [0, 0]
    assert batch.node.hop_sizes == (2, 10)
    data = gf.to_pyg(batch)
    assert data.batch_size == 2 and data.seed_label.tolist() == GRAPH.node["y"][[5, 2]].tolist()


def test_a_seed_without_a_label_is_masked():
    nodes = gf.NodeSet(3, keys=["a", "b", "c"])
    batch = gf.Batch({"node": nodes}, seeds=gf.Seeds.for_nodes([2, 0], [0, 1], [None, 4]))
    assert batch.seed.mask.tolist() == [False, True] and batch.seed.keys.tolist() == ["c", "a"]


def test_link_seeds():
    batch = Own(links_of).take([5, 2])
    assert list(batch.seeds) == ["edge"] and batch.seed["label"].tolist() == [1, 1, 0, 0]
    assert [end.tolist() for end in batch.seed.keys] == [[5, 2, 5, 2], [20, 20, 21, 21]]
    assert gf.to_pyg(batch).edge_label_index.tolist() == [[0, 1, 0, 1], [2, 2, 3, 3]]


def test_graph_seeds_give_what_a_graph_task_does():
    ours = Own(graphs_of).take([5, 0, 2])
    theirs = gf.GraphTask(MOLECULES, labels=MOLECULES.context["y"].copy()).take([5, 0, 2])
    assert contents(ours) == contents(theirs) and ours.whole and ours.disjoint
    assert ours.seed.keys.tolist() == ours.context.ids.tolist() == [5, 0, 2]
    assert ours.seed["label"].tolist() == theirs.seed["label"].tolist()
    for name, rows in theirs.sets.items():
        assert ours.sets[name].ids.tolist() == rows.ids.tolist()
    assert gf.to_pyg(ours).ptr.tolist() == theirs.node.offsets.tolist()


@pytest.mark.parametrize("build", [nodes_of, links_of, graphs_of])
def test_own_seeds_are_padded_pickled_and_unbatched(build):
    task = Own(build)
    plain = task.take([6, 1])
    assert digest([pickle.loads(pickle.dumps(plain))]) == digest([plain])
    assert sum(part.seed.size for part in plain.unbatch()) == plain.seed.size
    assert not task.take([]).seed.mask.any()
    batches = list(gf.Loader(task, 3, pad=True))
    assert len({(batch.node.size, batch.edge.size, batch.seed.size) for batch in batches}) == 1
    examples = np.concatenate([batch.seed.example[batch.seed.mask] for batch in batches])
    assert sorted(set(examples.tolist())) == list(range(7))


def test_a_batch_can_be_made_and_printed():
    edges = gf.EdgeSet("node", [0], "node", [1], undirected=True)
    batch = gf.Batch({"node": gf.NodeSet(2)}, {"edge": edges}, seeds=gf.Seeds.for_nodes([1], [0]))
    assert (batch.edge.src.tolist(), batch.edge.ids.tolist()) == ([0, 1], [0, 0])
    assert repr(batch).startswith("Batch") and "seeds  node" in repr(batch)
    assert "<svg" in batch._repr_html_() and repr(gf.Batch({})) == "Batch"


def test_a_batch_can_be_made_again_from_its_tables():
    graph = GRAPH.with_edges({"other": gf.EdgeSet("node", [], "node", [])})
    batch = gf.LinkTask(graph, {"edge": ([0], [1])}, gf.Neighbors([2]), negatives=1).take([0])
    for again in (
        gf.Batch(batch.nodes, batch.edges, batch.context, batch.seeds),
        batch.with_seeds(*batch.seeds.values()),
    ):
        assert contents(again) == contents(batch) and list(again.seeds) == ["edge"]
        assert again.seed["dst"].tolist() == batch.seed["dst"].tolist()


BAD_SEEDS = {
    "'node' in the batch has 3 rows": lambda: [gf.Seeds.for_nodes([3], [0])],
    "'label' has 2 rows": lambda: [gf.Seeds.for_nodes([0], [0], [1, 2])],
    "no node set 'user'": lambda: [gf.Seeds.for_nodes([0], [0], node_set="user")],
    "every True before": lambda: [
        gf.Seeds.for_links([0, 0], [1, 2], [0, 0], positive=[False, True])
    ],
    "2 seeds for 1 graphs": lambda: [gf.Seeds.for_graphs([0, 1])],
    "two seed tables": lambda: [gf.Seeds.for_nodes([0], [0]), gf.Seeds.for_nodes([1], [1])],
    "use gf.Seeds.for_nodes": lambda: [[0, 1]],
    "make seeds with": lambda: [gf.Seeds()],
}


@pytest.mark.parametrize("message", BAD_SEEDS)
def test_bad_seeds_stop(message):
    with pytest.raises((ValueError, TypeError), match=message):
        GRAPH.subgraph([0, 1, 2]).with_seeds(*BAD_SEEDS[message]())
