"""A user's own sampler. What it may see is checked by brute force in test_rules.py."""

import pickle
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import chi_square_passes, digest, random_graph, run_python, source_edges
from own_samplers import Calls, Careless, Hops

import graphfeed as gf
from graphfeed.tasks.streams import Streams

# 0 <- 1 <- 2 <- 3 <- 4, and 0 <- 2
CHAIN = gf.Graph.from_edges([1, 2, 3, 4, 2], [0, 1, 2, 3, 0], node_data={"x": np.arange(5.0)})


def batch_of(sample, graph=CHAIN, seeds=(1, 0), **options):
    sampler = Calls(lambda *_: sample, **options)
    return gf.NodeTask(graph, seeds, sampler).take(range(len(seeds)))


def test_seeds_come_first_and_then_the_rest_as_first_listed():
    batch = batch_of(gf.Sample({"node": [4, 2, 0, 4, 2]}))
    assert batch.node.ids.tolist() == batch.node["x"].tolist() == [1, 0, 4, 2]
    assert sorted(source_edges(batch, batch.edge)) == [(1, 0, 0), (2, 0, 4), (2, 1, 1)]
    assert (batch.node.hop_sizes, batch.edge.hop_sizes, batch.blocks) == ((2, 2), (3,), ())


def test_listed_edges_come_once_in_their_order_if_their_ends_are_there():
    batch = batch_of(gf.Sample([2], edges=[4, 2, 1, 4]))
    assert source_edges(batch, batch.edge) == [(2, 0, 4), (2, 1, 1)]
    assert batch_of(gf.Sample([2], edges={})).edge.size == 0


def test_an_undirected_edge_gives_its_usable_directions():
    graph = gf.Graph.from_edges([0, 1, 1, 2], [1, 1, 2, 1], undirected=True)
    sample = gf.Sample([2], [0, 1, 2], {"edge": {"rank": [10, 11, 12]}})
    batch = batch_of(sample, graph)
    assert source_edges(batch, batch.edge) == [(0, 1, 0), (1, 0, 0), (1, 1, 1), (1, 2, 2)]
    assert batch.edge["rank"].tolist() == [10, 10, 11, 12]


@pytest.mark.parametrize("disjoint", [False, True])
def test_a_repeat_has_its_first_entry_and_an_unlisted_seed_zeros(disjoint):
    columns = {
        "score": np.float32([1, 2, 3, 4]),
        "tags": gf.Ragged.from_rows(["a", "bb", "c", "d"]),
    }
    sample = gf.Sample([3, 0, 3, 2], columns={"node": columns})
    nodes = batch_of(sample, seeds=(1, 0), disjoint=disjoint).node
    expected = {3: (1, "a"), 0: (2, "bb"), 2: (4, "d"), 1: (0, "")}
    got = zip(nodes["score"].tolist(), nodes["tags"].tolist(), strict=True)
    assert list(got) == [expected[node] for node in nodes.ids]
    assert nodes["score"].dtype == np.float32 and nodes.size == (7 if disjoint else 4)


def test_an_example_that_lists_nothing_needs_no_columns():
    def pick(graph, seeds, rng):
        src = graph.neighbors(seeds["node"], -1).src
        return gf.Sample(src, columns={"node": {"one": [1] * len(src)}})

    nodes = gf.NodeTask(CHAIN, (4, 3), Calls(pick, disjoint=True)).take([0, 1]).node
    assert nodes["one"].tolist() == [0, 0, 1] and nodes["one"].dtype.kind == "i"


@pytest.mark.parametrize(
    ("sample", "error", "message"),
    [
        ({"node": [1]}, TypeError, "Calls.sample gave a dict; it must give a gf.Sample"),
        (None, TypeError, "gave a NoneType"),
        (gf.Sample({"nodes": [1]}), ValueError, "no node set 'nodes'; choose from: 'node'"),
        (gf.Sample({"edge": [1]}), ValueError, "no node set 'edge'"),
        (gf.Sample([5]), ValueError, r"nodes\['node'\]\[0\] is 5; 'node' has 5 rows"),
        (gf.Sample([-1]), ValueError, "is -1"),
        (gf.Sample([0.5]), ValueError, "give whole numbers"),
        (gf.Sample([True] * 5), TypeError, "give integers"),
        (gf.Sample([[1]]), ValueError, "give a flat list"),
        (gf.Sample([], {"node": [1]}), ValueError, "no edge set 'node'"),
        (gf.Sample([], [5]), ValueError, r"edges\['edge'\]\[0\] is 5"),
        (gf.Sample([1], columns=[1]), TypeError, "give {set: {name: values}}"),
        (gf.Sample([1], columns={"a": [1]}), ValueError, "no set 'a'"),
        (gf.Sample([1], columns={"node": {"a": [1, 2]}}), ValueError, "has 2 rows, but .* has 1"),
        (gf.Sample([1], columns={"node": {"x": [1]}}), ValueError, "adds the column 'x'"),
        (gf.Sample([1], columns={"edge": {"a": [1]}}), ValueError, "lists none of its ids"),
    ],
)
def test_a_bad_result_is_named(sample, error, message):
    with pytest.raises(error, match=message):
        batch_of(sample)


def test_examples_must_agree_on_their_columns():
    def pick(graph, seeds, rng):
        return gf.Sample([2], columns={"node": {"a": [1.5] if seeds["node"][0] else [1]}})

    with pytest.raises(ValueError, match="same names and dtypes"):
        gf.NodeTask(CHAIN, (0, 1), Calls(pick, disjoint=True)).take([0, 1])


def test_bad_samplers_and_bad_questions_are_named():
    with pytest.raises(TypeError, match=r"write sample\(self, graph, seeds, rng\)"):
        gf.NodeTask(CHAIN, None, gf.Sampler())
    with pytest.raises(TypeError, match="disjoint is 'no'"):
        gf.NodeTask(CHAIN, None, Hops(disjoint="no"))
    for ask, message in [
        (lambda graph: graph.neighbors([5], 1), "'node' has 5 rows"),
        (lambda graph: graph.neighbors([0], -2), "fanout is -2"),
        (lambda graph: graph.neighbors([0], 1, rng=0), "rng is 0"),
        (lambda graph: graph.neighbors([0], 1, edge_set="e"), "no edge set 'e'"),
        (lambda graph: graph.degrees(direction="up"), "direction is 'up'"),
        (lambda graph: graph.degrees([0]), "give nodes as ids="),
    ]:
        task = gf.NodeTask(CHAIN, None, Calls(lambda graph, *_, ask=ask: ask(graph)))
        with pytest.raises((TypeError, ValueError), match=message):
            task.take([0])


def test_repeated_ids_and_successive_calls_draw_afresh():
    counts = Counter()

    def draw(graph, seeds, rng):
        for _ in range(600):
            counts[tuple(graph.neighbors([0, 0], 1, rng=rng).src)] += 1
        return gf.Sample({})

    gf.NodeTask(CHAIN, None, Calls(draw)).take([0])
    assert len(counts) == 4 and chi_square_passes(list(counts.values()), [1] * 4)


def test_a_disjoint_example_depends_on_the_seed_the_epoch_and_itself_alone():
    task = gf.NodeTask(random_graph(), None, Hops(disjoint=True))
    batch = task.take([7, 3, 9], seed=5, epoch=2)
    for place, example in enumerate([7, 3, 9]):
        alone = task.take([example], seed=5, epoch=2)
        assert np.array_equal(batch.node.ids[batch.node.component == place], alone.node.ids)
        assert np.array_equal(batch.edge.ids[batch.edge.component == place], alone.edge.ids)
    others = [task.take([7, 3, 9], **key) for key in ({"seed": 5}, {"seed": 4, "epoch": 2})]
    assert len({digest([each]) for each in (batch, *others)}) == 3


@pytest.mark.parametrize("disjoint", [False, True])
def test_threads_stores_pickles_and_other_processes_give_the_same_bytes(tmp_path, disjoint):
    graph = random_graph()
    graph.save(tmp_path / "g.gf")
    pairs = graph.edge.src[:40], graph.edge.dst[:40]
    task, stored = (
        gf.LinkTask(each, pairs, Hops(disjoint=disjoint, direction="out"), negatives=1)
        for each in (graph, gf.open(tmp_path / "g.gf"))
    )
    expected = digest(gf.Loader(task, 8, threads=0))
    assert digest(gf.Loader(stored, 8, threads=3)) == expected
    if disjoint:
        (tmp_path / "task").write_bytes(pickle.dumps(stored))
        script = (
            "import pickle, sys, helpers, graphfeed as gf\n"
            "task = pickle.load(open(sys.argv[1], 'rb'))\n"
            "print(helpers.digest(gf.Loader(task, 8)), task.fingerprint)"
        )
        assert run_python("-c", script, tmp_path / "task").split() == [expected, task.fingerprint]


@pytest.mark.parametrize("lists_edges", [False, True])
def test_every_form_of_a_link_task_hides_its_pair(lists_edges):
    graph = random_graph(12, 60)
    src, dst = graph.edge.src[:6], graph.edge.dst[:6]
    task = gf.LinkTask(graph, (src, dst), Careless(lists_edges), negatives=1)
    with_negatives = task.with_negatives_as_examples(Streams.of(0, 0)).apart()
    for form in (task.apart(), task.around("src"), task.around("dst"), with_negatives):
        batch = form.take(range(len(form)))
        for example in range(len(form)):
            own = np.argmax(batch.seed.example == example)
            # A negative that is an example hides its positive's pair, and its own.
            hidden = [{src[example % 6], dst[example % 6]}, {end[own] for end in batch.seed.keys}]
            ends = zip(graph.edge.src, graph.edge.dst, strict=True)
            others = [row for row, edge in enumerate(ends) if set(edge) not in hidden]
            assert sorted(batch.edge.ids[batch.edge.component == example]) == others


def test_a_batch_stays_in_its_seeds_components_and_its_refs_point_into_it():
    nodes = gf.NodeSet(6, {"mate": [1, 0, 3, 2, 5, 4]}, sizes=[2, 2, 2], refs={"mate": "node"})
    edges = gf.EdgeSet("node", [0, 2, 4], "node", [1, 3, 5])
    graph = gf.Graph({"node": nodes}, {"edge": edges}, {"name": [10, 11, 12]})
    for disjoint in (False, True):
        batch = batch_of(gf.Sample(range(6)), graph, (5, 0), disjoint=disjoint)
        assert batch.node.ids.tolist() == ([5, 0, 4, 1] if disjoint else [5, 0, 1, 4])
        assert batch.context["name"][batch.node.component].tolist() == list(
            10 + batch.node.ids // 2
        )
        assert np.array_equal(batch.node.ids[batch.node["mate"]], batch.node.ids ^ 1)
        assert sorted(batch.edge.ids) == [0, 2]


def test_the_seeds_own_labels_are_blank():
    task = gf.NodeTask(CHAIN, (3,), Careless(False), labels="x", columns=["x"])
    nodes = task.take([0]).node
    assert np.isnan(nodes["x"][0]) and np.array_equal(nodes["x"][1:], nodes.ids[1:])


def test_a_batch_of_no_examples_is_empty():
    for disjoint in (False, True):
        assert gf.NodeTask(CHAIN, None, Careless(True, disjoint=disjoint)).take([]).is_empty


@pytest.mark.parametrize("form", ["tfgnn", "agl"])
def test_records_hold_each_examples_sample(tmp_path, form):
    task = gf.NodeTask(random_graph(), range(9), Hops(), columns={"node": ["x"]}, labels="y")
    getattr(gf, f"write_{form}")(task, tmp_path / "r")
    records = getattr(gf, f"read_{form}")(tmp_path / "r")
    for example in range(9):
        got, expected = records.take([example]), task.apart().take([example])
        assert np.array_equal(got.node["x"], expected.node["x"])
        assert got.edge.size == expected.edge.size


@dataclass(slots=True)
class Slotted(gf.Sampler):
    value: object

    def sample(self, graph, seeds, rng):
        return gf.Sample({})


def test_a_state_tells_samplers_apart_by_class_and_plain_attributes():
    def samplers():
        values = [1, 2, "1", [1], {1}, {"a": 1}, np.arange(3), np.arange(4), Hops(), len, object()]
        hops = [Hops(), Hops((2, 3)), Hops(disjoint=True)]
        return [*map(Slotted, values), *hops, Careless(True), Careless(True, inclusive=True)]

    first, second = ([gf.NodeTask(CHAIN, None, each) for each in samplers()] for _ in range(2))
    prints = [task.fingerprint for task in first]
    assert prints == [task.fingerprint for task in second] and len(set(prints)) == len(prints)
    with pytest.raises(ValueError, match="another task"):
        gf.Loader(first[0], 2).load_state_dict(gf.Loader(first[1], 2).state_dict())


def test_labor_takes_the_options_of_every_sampler():
    graph = gf.Graph.from_edges([1, 2, 3, 4], [0] * 4, edge_data={"t": [1, 2, 3, 4]}, edge_time="t")
    sampler = gf.Labor([9], disjoint=True, window=1, inclusive=True)
    batch = gf.NodeTask(graph, (0, 0), sampler, time=3).take([0, 1])
    assert batch.num_components == 2 and sorted(batch.edge["t"]) == [2, 2, 3, 3]


@pytest.mark.parametrize(
    "text",
    [
        "Neighbors([15, {'a': 2}])",
        "Neighbors([2], layered=True, direction='out', window=3)",
        "Labor([2], weight='w', disjoint=True)",
        "Plan([Step('a', 1, name='x'), Step('b', 2, inputs=('x',))], inclusive=True)",
        "Negatives(2)",
        "Negatives(2, corrupt='both', resample=False)",
        "Careless(True, disjoint=True)",
    ],
)
def test_a_repr_is_the_call_less_its_defaults(text):
    assert repr(eval(text, {**vars(gf), "Careless": Careless})) == text
