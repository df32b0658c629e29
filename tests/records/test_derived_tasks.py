"""Records of mapped, subset and joined tasks, and of users' own tasks and samplers."""

import numpy as np
import pytest
from test_record_labels import each_format, gaps, molecules, round_trip, targets_of

import graphfeed as gf

SAMPLER = gf.Neighbors([2, 2])
SIZE = 40


def ring():
    nodes = np.arange(SIZE)
    src = np.concatenate([(nodes + step) % SIZE for step in (1, 2, 3)])
    data = {"x": nodes.astype(np.float32), "y": nodes % 3}
    return gf.Graph.from_edges(src, np.tile(nodes, 3), node_data=data)


def node_task(ids=None):
    return gf.NodeTask(ring(), ids, SAMPLER, labels="y")


def link_task(kind=gf.LinkTask):
    return kind(ring(), ([1, 6, 11, 16], [0, 5, 10, 15]), SAMPLER, negatives=2)


def jitter(batch):
    noise = batch.rng.random(batch.node.size, np.float32)
    return batch.with_columns({"node": {"x": batch.node["x"] + noise}})


class Windows(gf.Task):
    """An example is a node, last among those before it. A batch is one component."""

    def __init__(self, label=lambda examples: examples * 2):
        self.graph = ring().with_columns({"node": {"y": None}})
        self.label = label

    def __len__(self):
        return SIZE

    def build(self, examples, rng):
        before = (examples - rng.integers(1, 4, len(examples))) % SIZE
        nodes = list(dict.fromkeys([*before.tolist(), *examples.tolist()]))
        rows = [nodes.index(example) for example in examples]
        seeds = gf.Seeds.for_nodes(rows, examples, self.label(examples))
        return self.graph.subgraph(nodes).with_seeds(seeds)


class NoisyLinks(gf.LinkTask):
    def build(self, examples, rng):
        return jitter(super().build(examples, rng))


def summary(batch):
    """A batch of one example, in the source graph's ids."""
    ids = batch.node.ids if batch.node.keys is None else batch.node.keys
    seeds = batch.seed
    ends = [ids[seeds[end]].tolist() for end in seeds.refs]
    return {
        "x": dict(zip(ids.tolist(), batch.node["x"].ravel().tolist(), strict=True)),
        "columns": list(batch.node),
        "edges": sorted(zip(ids[batch.edge.src], ids[batch.edge.dst], strict=True)),
        "seeds": list(zip(*ends, seeds["label"].tolist(), strict=True)),
    }


def each_example(task, seed=0):
    return [summary(task.take([example], seed)) for example in range(len(task))]


NODE_TASKS = {
    "mapped": lambda: node_task().map(jitter),
    "subset": lambda: node_task()[[7, 3, 3, 30]],
    "joined": lambda: gf.Task.concat([node_task([4, 5]), node_task([9]).map(jitter), Windows()]),
    "users": Windows,
    "users mapped": lambda: Windows()[5:9].map(jitter),
}
LINK_TASKS = {
    "mapped": lambda: link_task().map(jitter),
    "subset": lambda: link_task()[[2, 0]],
    "joined": lambda: gf.Task.concat([link_task()[[3]], link_task()]),
    "subclass": lambda: link_task(NoisyLinks),
}


@each_format
@pytest.mark.parametrize("name", NODE_TASKS)
def test_a_record_is_its_example_built_alone(tmp_path, form, name):
    task = NODE_TASKS[name]()
    assert each_example(round_trip(task, form, tmp_path)) == each_example(task)


@each_format
@pytest.mark.parametrize("name", ["mapped", "users"])
def test_records_do_not_depend_on_chunks_or_shards(tmp_path, monkeypatch, form, name):
    write = getattr(gf, f"write_{form}")
    task = NODE_TASKS[name]()
    write(task, tmp_path / "one/r", seed=5)
    monkeypatch.setattr("graphfeed.records.jobs.MOST_EXAMPLES_A_CHUNK", 3)
    write(task, tmp_path / "chunks/r", seed=5)
    write(task, tmp_path / "shards/r@4", seed=5)
    assert (tmp_path / "chunks/r").read_bytes() == (tmp_path / "one/r").read_bytes()
    records = getattr(gf, f"read_{form}")(tmp_path / "shards/r@4")
    assert each_example(records) == each_example(task, seed=5)


@pytest.mark.parametrize("name", LINK_TASKS)
def test_links_keep_their_negatives_and_stay_hidden(tmp_path, name):
    task = LINK_TASKS[name]()
    examples = each_example(task)
    assert each_example(round_trip(task, "tfgnn", tmp_path / "tfgnn")) == examples

    rows = round_trip(task, "agl", tmp_path)
    by_link = [example | {"seeds": [link]} for example in examples for link in example["seeds"]]
    assert each_example(rows) == by_link
    assert rows.take(range(len(rows))).seed["positive"].tolist() == [True, False, False] * len(task)
    for example in examples:
        assert example["seeds"][0][:2] not in example["edges"]
    with pytest.raises(ValueError, match="needs a LinkTask itself"):
        gf.write_agl(task, tmp_path / "two.csv", link="two_graphs")


@each_format
def test_targets_stay_targets_under_wrappers(tmp_path, form):
    task = gf.GraphTask(molecules(), targets=["energy", "forces"])
    wrapped = gf.Task.concat([task[[0]], task[1:].map(lambda batch: batch)])
    batch = round_trip(wrapped, form, tmp_path).take([0, 1, 2])
    assert targets_of(batch) == targets_of(task.take([0, 1, 2]))


def test_the_schema_names_a_root_set_only_if_seeds_come_first(tmp_path):
    assert round_trip(node_task()[:3], "tfgnn", tmp_path / "a").schema.info.root_set == ["node"]
    assert round_trip(Windows(), "tfgnn", tmp_path / "b").schema.info.root_set == []


@each_format
def test_examples_that_differ_in_their_columns_stop(tmp_path, form):
    def uneven(batch):
        is_last = batch.seed.example[0] == SIZE - 1
        return batch.with_columns({"node": {"z": np.ones(batch.node.size, int)}} if is_last else {})

    with pytest.raises(ValueError, match="'z' of 'node' is absent in some examples and int64 in"):
        getattr(gf, f"write_{form}")(node_task().map(uneven), tmp_path / f"r@{SIZE}")
    assert not list(tmp_path.glob("r-*"))


@each_format
@pytest.mark.parametrize("missing", [0, SIZE - 1])
def test_a_gap_in_one_example_is_kept_or_stops(tmp_path, form, missing):
    def label(examples):
        return gaps([None]) if examples[0] == missing else examples

    path = tmp_path / f"r@{SIZE}"
    if missing:  # the examples that the schema comes from have no gap
        with pytest.raises(ValueError, match="int64 in some examples and int64 with gaps in"):
            getattr(gf, f"write_{form}")(Windows(label), path)
        return
    getattr(gf, f"write_{form}")(Windows(label), path)
    seeds = getattr(gf, f"read_{form}")(path).take(range(SIZE)).seed
    assert seeds["label"].tolist() == [None, *range(1, SIZE)]


@each_format
def test_an_example_of_several_graphs_stops(tmp_path, form):
    class Pairs(gf.Task):
        def __len__(self):
            return 1

        def build(self, examples, rng):
            return molecules().subgraph([0, 2]).with_seeds(gf.Seeds.for_graphs([0, 0]))

    with pytest.raises(ValueError, match="example 0 has 2 components"):
        round_trip(Pairs(), form, tmp_path)


def test_a_task_without_seeds(tmp_path):
    task = node_task([3]).map(lambda batch: batch.with_seeds())
    assert round_trip(task, "tfgnn", tmp_path).take([0]).node.size == task.take([0]).node.size
    with pytest.raises(ValueError, match="batches have none"):
        gf.write_agl(task, tmp_path / "t.csv")


@each_format
@pytest.mark.parametrize("disjoint", [False, True])
def test_a_users_sampler(tmp_path, form, disjoint):
    class OneHop(gf.Sampler):
        def sample(self, graph, seeds, rng):
            return gf.Sample({"node": graph.neighbors(seeds["node"], 2, rng=rng).src})

    task = gf.NodeTask(ring(), None, OneHop(disjoint=disjoint), labels="y")
    alone = gf.NodeTask(ring(), None, OneHop(disjoint=True), labels="y")
    assert each_example(round_trip(task, form, tmp_path)) == each_example(alone)
    links = gf.LinkTask(ring(), ([1, 6], [0, 5]), OneHop(disjoint=disjoint), negatives=1)
    records = each_example(round_trip(links, form, tmp_path / "links"))
    seeds = [(link, record["edges"]) for record in records for link in record["seeds"]]
    assert sorted(link[2] for link, _ in seeds) == [0, 0, 1, 1]
    assert not any(link[:2] in edges for link, edges in seeds)


def test_a_negative_that_could_not_be_drawn_gets_no_row(tmp_path):
    """Node 0 is linked to both items, so it has no negative."""
    nodes = {"user": gf.NodeSet(2), "item": gf.NodeSet(2)}
    graph = gf.Graph(nodes, {"buys": gf.EdgeSet("user", [0, 0, 1], "item", [0, 1, 0])})
    task = gf.LinkTask(graph, ([0, 1], [0, 0]), gf.Neighbors([-1]), negatives=1)[[0, 1]]
    assert task.take([0, 1]).seed.mask.tolist() == [True, True, False, True]
    rows = round_trip(task, "agl", tmp_path)
    seeds = rows.take(range(len(rows))).seed
    assert [keys.tolist() for keys in seeds.keys] == [[0, 1, 1], [0, 0, 1]]
    assert seeds["positive"].tolist() == [True, True, False]
