"""Labels, targets and the future stay out of batches, however a task is set up."""

import json
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import molecules, random_graph

import graphfeed as gf

ALL = gf.Neighbors([-1])


def ring(**node_data):
    size = len(next(iter(node_data.values())))
    return gf.Graph.from_edges(np.arange(size), np.roll(np.arange(size), -1), node_data=node_data)


def payments(tmp_path, columns=None, **options):
    path = tmp_path / "tx.csv"
    path.write_text("id,card,isFraud,amount,at\nt1,c1,0,5,1\nt2,c1,1,7,2\nt3,c2,0,9,3\n")
    nodes = {"tx": gf.NodeTable(path, "id", time="at", columns=columns)}
    edges = gf.EdgeTable(path, ("tx", "id"), ("card", "card"), time="at", reverse="paid")
    return gf.from_tables(nodes, {"with": edges}, **options)


def column_names(batch):
    return {name for rows in [batch.context, *batch.sets.values()] for name in rows}


@pytest.mark.parametrize("stored", [False, True])
def test_every_column_built_from_the_labels_source_is_withheld(tmp_path, stored):
    columns = {"fraud": {"source": "isFraud"}, "amount": "number"}
    graph = payments(tmp_path, columns, out=tmp_path / "g.gf" if stored else None)
    assert "isfraud" in graph.edges["with"]
    batch = gf.NodeTask(graph, {"tx": None}, gf.Neighbors([-1, -1]), labels="fraud").take([1])
    assert batch.edges["paid"].size == 1 and batch.seed["label"].tolist() == [1]
    assert column_names(batch) == {"amount", "at"}
    with pytest.raises(ValueError, match="'isfraud' of 'with' is a copy of the labels"):
        gf.NodeTask(graph, {"tx": None}, ALL, labels="fraud", columns=["isfraud"])


def test_a_matrix_that_stacks_the_labels_stops(tmp_path):
    graph = payments(tmp_path, {"y": {"source": "isFraud"}, "x": ["amount", "isFraud"]})
    for options in ({"labels": "y"}, {"withhold": "y"}, {"labels": "y", "columns": ["x"]}):
        with pytest.raises(ValueError, match=r"'x' of 'tx' holds the labels.*withhold=\['x'\]"):
            gf.NodeTask(graph, {"tx": None}, ALL, **options)
    task = gf.NodeTask(graph, {"tx": None}, ALL, labels="y", withhold=["x"])
    assert column_names(task.take([0])) == {"amount", "at"}


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, pd.Series, np.ma.masked_array])
def test_labels_given_as_a_columns_own_values_are_withheld(wrap):
    y = np.arange(5)
    given = pd.Series(y, copy=False) if wrap is pd.Series else wrap(y)
    graph = ring(y=given, alias=y, same_values=y.copy())
    for labels in (given, graph.node["y"], graph.node.column("y"), "y"):
        assert list(gf.NodeTask(graph, None, ALL, labels=labels).take([0]).node) == ["same_values"]
    task = gf.NodeTask(graph, range(3), ALL, labels=graph.node["y"][:3])
    assert list(task.take([0]).node) == ["same_values"]


def test_labels_that_are_a_slice_of_the_features_stop():
    graph = ring(x=np.random.default_rng(0).random((5, 3)))
    with pytest.raises(ValueError, match="'x' of 'node' holds the labels beside other values"):
        gf.NodeTask(graph, None, ALL, labels=graph.node["x"][:, 2])


def test_every_task_withholds_labels_given_as_values():
    graph = random_graph()
    pairs = graph.edge.src, graph.edge.dst
    assert "w" not in gf.LinkTask(graph, pairs, ALL, labels=graph.edge["w"]).take([0]).edge
    groups = gf.GroupTask(graph, [[0, 1], [2]], ALL, member_labels=graph.node["y"][:3])
    assert "y" not in groups.take([0]).node
    pile = molecules()[1]
    assert "y" not in gf.GraphTask(pile, labels=pile.context["y"]).take([0]).context


def test_withhold_gives_prediction_the_inputs_of_training():
    graph, pile = random_graph(), molecules()[1]
    assert list(gf.NodeTask(graph, None, ALL, withhold="y").take([0]).node) == ["x"]
    assert list(gf.GroupTask(graph, [[0]], ALL, withhold={"node": ["y"]}).take([0]).node) == ["x"]
    assert not list(gf.LinkTask(graph, ([0], [1]), ALL, withhold=["w"]).take([0]).edge)
    assert not list(gf.GraphTask(pile, withhold=["y"]).take([0]).context)
    counted = gf.infer_layer(graph, lambda b: np.full(200, len(b.node.columns)), "n", withhold="y")
    assert (counted.node["n"] == 1).all()
    trained, predicted = (
        gf.NodeTask(graph, None, ALL, columns=["y"], **{option: "y"}).take([0]).node["y"]
        for option in ("labels", "withhold")
    )
    assert trained[0] == -1 and np.array_equal(trained, predicted)
    with pytest.raises(ValueError, match="no column 'z'"):
        gf.NodeTask(graph, None, ALL, withhold=["z"])


@pytest.mark.parametrize(
    ("y", "seen"),
    [
        (np.array([4, 5, 6]), "[-1, 4]"),
        (np.array([200, 5, 6], np.uint8), "[-1, 200]"),
        (np.array([True, True, False]), "[-1, 1]"),
        (np.array([0.5, 1.5, 2.5], np.float32), "[nan, 0.5]"),
        (np.array([[1.0, 2], [3, 4], [5, 6]]), "[[nan, nan], [1.0, 2.0]]"),
        (["a", "b", "c"], "['', 'a']"),
        (gf.Column([1, 0, 1], vocabulary=["no", "yes"]), "[None, 1]"),
    ],
)
def test_labels_among_the_inputs_are_blank_on_the_seeds(y, seen):
    graph = ring(y=y)
    before = graph.node["y"].tolist()
    batch = gf.NodeTask(graph, None, gf.Neighbors([1]), labels="y", columns=["y"]).take([1])
    assert repr(batch.node["y"].tolist()) == seen
    assert batch.seed["label"].tolist() == before[1:2] and graph.node["y"].tolist() == before


def test_a_disjoint_seed_is_blank_in_its_own_component_only():
    sampler = gf.Neighbors([1], disjoint=True)
    task = gf.NodeTask(ring(y=[4, 5, 6]), None, sampler, labels="y", columns=["y"])
    assert task.take([1, 2]).node["y"].tolist() == [-1, -1, 4, 5]


@pytest.mark.parametrize("layered", [False, True])
def test_a_visible_target_edge_does_not_carry_its_own_label(layered):
    edges = gf.EdgeSet("u", [0, 0, 1], "m", [0, 1, 0], {"stars": [5, 4, 3]}, reverse="by")
    graph = gf.Graph({"u": gf.NodeSet(2), "m": gf.NodeSet(2)}, {"rated": edges})
    options = {"labels": "stars", "columns": ["stars"], "hide_targets": False}
    sampler = gf.Neighbors([-1], layered=layered)
    batch = gf.LinkTask(graph, ([0], [0]), sampler, **options).take([0])
    for sets in (batch.edges, batch.blocks[0].edges):
        assert sets["rated"]["stars"].tolist() == [-1, 3]
        assert sets["by"]["stars"].tolist() == [-1, 4]


def test_a_whole_graph_does_not_carry_its_own_labels():
    labels = {"graph": "y", "node": "z"}
    task = gf.GraphTask(molecules()[1], labels=labels, columns=["x", "y", "z"])
    for batch in gf.Loader(task, 4):
        assert np.isnan(batch.context["y"]).all() and (batch.node["z"] == -1).all()
        assert (batch.seeds["node"]["label"] > 0).all()


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize(
    "y", [[1, None, 2], [1.0, np.nan, 2.0], ["a", None, "b"], [[1, 2], [np.nan] * 2, [np.nan, 3]]]
)
def test_a_seed_without_a_label_is_masked(y, pad):
    ends = [0, 1, 2], [0, 1, 2]
    data = {"node_data": {"y": y}, "edge_data": {"e": y}}
    graph = gf.Graph.from_edges(*ends, **data)
    pile = gf.Graph.from_edges(*ends, **data, context={"g": y}, node_sizes=[1, 1, 1])
    tasks = [
        gf.NodeTask(graph, None, gf.Neighbors([2]), labels="y"),
        gf.NodeTask(graph, None, gf.Neighbors([2], disjoint=True), labels="y"),
        gf.GroupTask(graph, [[0], [1], [2]], ALL, labels=y),
        gf.LinkTask(graph, ends, ALL, labels="e"),
        *(gf.GraphTask(pile, labels=name) for name in "gye"),
    ]
    for task in tasks:
        for size in (1, 3):
            seeds = [batch.seed for batch in gf.Loader(task, size, pad=pad)]
            found = [m for seed in seeds for m in seed.mask[seed.example >= 0].tolist()]
            assert found == [True, False, True]


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
def test_a_column_of_zeros_and_ones_is_not_taken_for_rows(dtype):
    graph, marks = ring(x=np.zeros(5)), np.array([0, 0, 1, 1, 1], dtype)
    with pytest.raises(ValueError, match=r"astype\(bool\)"):
        gf.NodeTask(graph, marks, ALL)
    with pytest.raises(ValueError, match=r"astype\(bool\)"):
        gf.GraphTask(molecules(5)[1], marks)
    assert gf.NodeTask(graph, marks.astype(bool), ALL).take([0]).seed.keys.tolist() == [2]
    assert len(gf.NodeTask(graph, tuple(marks), ALL)) == 5
    assert len(gf.NodeTask(graph, marks[1:], ALL)) == 4
    assert len(gf.NodeTask(ring(x=np.zeros(2)), [0, 1], ALL)) == 2
    assert len(gf.GroupTask(graph, [[0, 1], [0, 1], [0]], ALL)) == 3


def negative_ends(task):
    seed = task.take(range(100)).seed
    return seed.keys[1][~seed["positive"]]


def test_validation_and_test_negatives_coincide_by_chance_only():
    split = gf.split_links(random_graph(1000, 5000))
    parts = [split.train, split.val, split.test]
    for pairs in (parts, [(part.src, part.dst) for part in parts]):
        train, val, test = (
            negative_ends(gf.LinkTask(split.graph, own, ALL, negatives=1)) for own in pairs
        )
        assert (val == test).sum() < 4 and (train == val).sum() < 4


def timed_edges():
    data = {"at": np.array([40, 10, 20, 30]), "w": [0.0, 1, 2, 3]}
    return gf.Graph.from_edges([0, 1, 2, 3], [4, 4, 4, 4], edge_data=data, edge_time="at")


def test_a_set_with_times_is_split_by_time():
    graph = timed_edges()
    split = gf.split_links(graph, val=0.25, test=0.25)
    assert (split.val.time.tolist(), split.test.time.tolist()) == ([30], [40])
    with pytest.raises(ValueError, match="by='random'"):
        gf.split_links(graph, seed=1)
    assert len(gf.split_links(graph, val=0.25, test=0.25, by="random", seed=1).train) == 2
    assert len(gf.split_links(random_graph(), seed=1).val)


def test_a_split_graphs_edge_ids_lead_back():
    graph = timed_edges()
    split = gf.split_links(graph, val=0.25, test=0.25)
    assert split.graph.edge.ids.tolist() == split.train.ids.tolist() == [1, 2]
    batch = gf.NodeTask(split.graph, [4], ALL, time=99).take([0])
    assert np.array_equal(graph.edge["w"][split.graph.edge.ids[batch.edge.ids]], batch.edge["w"])


def dated(follows=None, user=None):
    day = np.array(["2020-01-01", "2030-01-01"], "M8[D]")
    users = gf.NodeSet(3, user)
    bought = gf.EdgeSet("user", [0, 1], "item", [0, 0], {"at": day}, time="at", reverse="sold")
    edges = {"bought": bought, "follows": gf.EdgeSet("user", [1, 2], "user", [0, 0], follows)}
    return gf.Graph({"user": users, "item": gf.NodeSet(1)}, edges)


def test_an_undeclared_datetime_stops_a_timed_task():
    now, days = np.datetime64("2021-01-01"), np.array(["2019", "2030", "2030"], "M8[D]")
    for name, graph in (("follows", dated({"since": days[:2]})), ("user", dated(user={"t": days}))):
        with pytest.raises(ValueError, match=rf"'{name}' has the datetime.*time=.*timeless="):
            gf.NodeTask(graph, {"user": [0]}, ALL, time=now)
        with pytest.raises(ValueError, match="timeless="):
            gf.LinkTask(graph, {"bought": ([0], [0])}, ALL, time=now)
        task = gf.NodeTask(graph, {"user": [0]}, ALL, time=now, timeless=[name])
        assert task.take([0]).edges["follows"].size == 2
        assert len(gf.NodeTask(graph, {"user": [0]}, ALL, time="all")) == 1
        # Only timed edges are drawn here, and they lead to nodes that exist.
        only_timed = gf.Neighbors([{"sold": -1}, {"bought": -1}])
        assert gf.NodeTask(graph, {"user": [0]}, only_timed, time=now).take([0]).edges["sold"].size


def with_a_partial_reverse():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(300 * 300, 2000, replace=False), 300)
    edges = {
        "buys": gf.EdgeSet("user", users, "item", items),
        "sold": gf.EdgeSet("item", np.r_[items[1:], 300], "user", np.r_[users[1:], 0]),
    }
    return gf.Graph({"user": gf.NodeSet(300), "item": gf.NodeSet(301)}, edges)


def pairs_in(graph, name, swapped=False):
    edges, nodes = graph.edges[name], graph.nodes
    ends = nodes[edges.src_set].ids[edges.src], nodes[edges.dst_set].ids[edges.dst]
    return set(zip(*(end.tolist() for end in ends[:: -1 if swapped else 1]), strict=True))


def test_a_set_that_nearly_mirrors_the_target_stops():
    graph = with_a_partial_reverse()
    pairs = {"buys": (graph.edges["buys"].src, graph.edges["buys"].dst)}
    with pytest.raises(ValueError, match=r"mirrors=\['sold'\].*mirrors=\[\]"):
        gf.split_links(graph, "buys")
    with pytest.raises(ValueError, match=r"mirrors=\['sold'\]"):
        gf.LinkTask(graph, pairs, ALL)
    split = gf.split_links(graph, "buys", mirrors=["sold"])
    held_out = set(zip(split.test.src.tolist(), split.test.dst.tolist(), strict=True))
    kept = pairs_in(split.graph, "sold", swapped=True)
    assert not held_out & kept and (0, 300) in kept and len(kept) >= len(split.train)
    batch = gf.LinkTask(split.graph, split.train, ALL).take([5])
    assert tuple(int(end[0]) for end in batch.seed.keys) not in pairs_in(batch, "sold", True)
    batch = gf.LinkTask(graph, pairs, ALL, mirrors=[]).take([5])
    assert tuple(int(end[0]) for end in batch.seed.keys) in pairs_in(batch, "sold", True)
    assert gf.split_links(graph, "buys", mirrors=[]).graph.edges["sold"].size == 2000


def test_the_drop_in_hides_a_near_mirror_and_does_not_stop():
    from torch_geometric.data import HeteroData

    from graphfeed.interop.pyg import LinkNeighborLoader

    data, graph = HeteroData(), with_a_partial_reverse()
    data["user"].num_nodes, data["item"].num_nodes = 300, 301
    for name, edges in graph.edges.items():
        ends = np.stack([edges.src, edges.dst])
        data[edges.src_set, name, edges.dst_set].edge_index = torch.tensor(ends).long()
    batch = LinkNeighborLoader(data, [-1], ("user", "buys", "item"))([5])
    assert batch["sold"].num_edges and 4 not in batch["sold"].e_id


@pytest.mark.parametrize("by", ["uniform", "degree"])
@pytest.mark.parametrize("corrupt", ["dst", "both"])
@pytest.mark.parametrize("timed", [False, True])
def test_negatives_stay_in_their_component(by, corrupt, timed):
    pile = molecules(200)[1]
    times = {"t": np.arange(pile.edge.size) % 7}
    options = {"edge_data": times, "edge_time": "t" if timed else None}
    graph = gf.Graph.from_edges(pile.edge.src, pile.edge.dst, node_sizes=pile.node.sizes, **options)
    negatives = gf.Negatives(3, by=by, corrupt=corrupt)
    pairs = graph.edge.src, graph.edge.dst
    task = gf.LinkTask(graph, pairs, ALL, negatives=negatives, time=9 if timed else None)
    seed = task.take(range(len(task))).seed
    src, dst = (end[seed.mask & ~seed["positive"]] for end in seed.keys)
    assert len(src) > 2 * len(task) and (src != dst).all()
    assert np.array_equal(graph.node.component[src], graph.node.component[dst])
    assert not pairs_in(graph, "edge") & set(zip(src.tolist(), dst.tolist(), strict=True))


def unix_edges(scale, dtype=np.int64):
    at = (np.array([1_600_000_000, 1_700_000_000]) * scale).astype(dtype)
    return gf.Graph.from_edges([1, 2], [0, 0], edge_data={"at": at}, edge_time="at")


def test_unix_times_in_two_units_stop():
    for graph, time in ((unix_edges(1000), 1_650_000_000), (unix_edges(1), 1_650_000_000_000)):
        with pytest.raises(ValueError, match=r"seconds and milliseconds.*unit="):
            gf.NodeTask(graph, [0], ALL, time=time)
    for time, seen in ((1_650_000_000, 1), (9_999_999_999, 2), (2**63 - 1, 2), (5, 0)):
        assert gf.NodeTask(unix_edges(1), [0], ALL, time=time).take([0]).edge.size == seen
    nodes = gf.NodeSet(3, {"born": [1_500_000_000] * 3}, time="born")
    with pytest.raises(ValueError, match="the times of 'node' are about"):
        gf.NodeTask(gf.Graph({"node": nodes}, unix_edges(1000).edges), [0], ALL)


@pytest.mark.parametrize(
    ("time", "unit", "moment"),
    [
        (1_650_000_000, "s", "2022-04-15T05:20:00"),
        (1_650_000_000.25, "s", "2022-04-15T05:20:00.250"),
        ([1_650_000_000_000], "ms", "2022-04-15T05:20:00"),
        (44_666.75, "excel", "2022-04-15T18:00"),
        (19_097, "D", "2022-04-15"),
    ],
)
def test_a_tasks_unit_makes_datetimes(time, unit, moment):
    graph = unix_edges(1000, "M8[ms]")
    batch = gf.NodeTask(graph, [0], ALL, time=time, unit=unit).take([0])
    assert batch.seed["time"][0] == np.datetime64(moment) and batch.edge.ids.tolist() == [0]
    with pytest.raises(TypeError, match="unit="):
        gf.NodeTask(graph, [0], ALL, time=1_650_000_000)


def test_a_budget_that_costs_many_edges_stops():
    task = gf.NodeTask(random_graph(5000, 100_000), range(640), gf.Neighbors([10, 10]))
    with pytest.raises(ValueError, match=r"lose about \d\d% of their edges.*trim=True"):
        gf.Loader(task, 64, pad=gf.Budget(nodes=2000, edges=3000))
    loader = gf.Loader(task, 64, pad=gf.Budget(nodes=2000, edges=3000, trim=True))
    assert len(list(loader)) == loader.trimmed == 10 and loader.budget.trim
    most = max(batch.edge.size for batch in gf.Loader(task, 64))
    loader = gf.Loader(task, 64, pad=gf.Budget(edges=most - 50))
    assert len(list(loader)) == 10 and loader.trimmed


@pytest.mark.parametrize("threads", [0, 2])
def test_a_transform_runs_in_the_callers_modes_on_one_kind_of_thread(threads):
    weight = torch.ones(5, 5, requires_grad=True)

    def project(batch):
        out = torch.from_numpy(batch.node["x"]) @ weight
        return out.dtype, out.requires_grad, threading.current_thread() is threading.main_thread()

    task = gf.NodeTask(random_graph(), np.arange(6000) % 200, gf.Neighbors([2]))
    loader = gf.Loader(task, 1, threads=threads, transform=project)
    with torch.no_grad(), torch.autocast("cpu"):
        assert set(loader) == {(torch.bfloat16, False, not threads)}
    assert set(loader) == {(torch.float32, True, not threads)}


def test_a_state_of_another_task_is_refused():
    graph, pile = random_graph(), molecules()[1]
    pairs = np.arange(40).reshape(2, 20)
    makers = [
        lambda: gf.NodeTask(graph, range(20), gf.Neighbors([5])),
        lambda: gf.NodeTask(graph, range(1, 21), gf.Neighbors([5])),
        lambda: gf.NodeTask(graph, range(20), gf.Neighbors([6])),
        lambda: gf.GroupTask(graph, [[n, n + 1] for n in range(20)], gf.Neighbors([5])),
        lambda: gf.LinkTask(graph, pairs, gf.Neighbors([5])),
        lambda: gf.LinkTask(graph, pairs[::-1], gf.Neighbors([5])),
        lambda: gf.LinkTask(graph, pairs, gf.Neighbors([5]), negatives=2),
        lambda: gf.GraphTask(pile, range(20)),
        lambda: gf.GraphTask(pile, range(1, 21)),
    ]
    for make in makers:
        loader = gf.Loader(make(), 5)
        next(iter(loader))
        state = json.loads(json.dumps(loader.state_dict()))
        for make_other in makers:
            other = gf.Loader(make_other(), 5)
            if make_other is not make:
                with pytest.raises(ValueError, match=r"another task.*strict=False"):
                    other.load_state_dict(state)
            other.load_state_dict(state, strict=make_other is make)
            assert len(list(other)) == 3


def test_labels_that_are_cast_or_filled_in_keep_their_copies_withheld(tmp_path):
    graph = payments(tmp_path, {"y": {"source": "isFraud"}})
    graph = graph.with_columns({"tx": {"y": graph.nodes["tx"]["y"].astype(np.float32)}})
    assert "isfraud" not in column_names(
        gf.NodeTask(graph, {"tx": None}, ALL, labels="y").take([0])
    )


def test_one_array_under_two_names_is_withheld_after_saving_pickling_and_splitting(tmp_path):
    rows, y = np.arange(20), np.arange(20) % 2
    graph = gf.Graph.from_edges(rows, rows[::-1], node_data={"y": y}, edge_data={"fraud": y})
    later = gf.Graph.from_edges(rows, rows, node_data={"y": y}).with_columns({"edge": {"fraud": y}})
    graph.save(tmp_path / "g.gf")
    copies = [gf.open(tmp_path / "g.gf"), *pickle.loads(pickle.dumps([graph, later]))]
    for copy in (*copies, gf.split_links(graph).graph, graph.subgraph(rows)):
        assert not column_names(gf.NodeTask(copy, None, ALL, labels="y").take([0]))


def test_a_label_column_that_was_sliced_from_the_features_stops():
    table = np.random.default_rng(0).random((5, 4))
    with pytest.raises(ValueError, match="'x' of 'node' holds the labels beside other values"):
        gf.NodeTask(ring(x=table, y=table[:, -1]), None, ALL, labels="y")
    apart = ring(x=table[:, :-1], y=table[:, -1])
    assert list(gf.NodeTask(apart, None, ALL, labels="y").take([0]).node) == ["x"]


def ratings(**more):
    users, movies = np.divmod(np.arange(40), 8)
    data = {"t": np.arange(40) * 10, "stars": np.arange(40) % 5}
    edges = {"rated": gf.EdgeSet("u", users, "m", movies, data, time="t")}
    edges |= {name: gf.EdgeSet("m", movies, "u", users, **own) for name, own in more.items()}
    return gf.Graph({"u": gf.NodeSet(5), "m": gf.NodeSet(8)}, edges)


def test_a_reverse_without_its_originals_times_stops():
    graph = ratings(rev={})
    with pytest.raises(ValueError, match=r"'rev' holds the pairs of 'rated'.*timeless=\['rev'\]"):
        gf.NodeTask(graph, {"u": [0]}, ALL, time=25)
    task = gf.NodeTask(graph, {"u": [0]}, ALL, time=25, timeless="rev")
    assert task.take([0]).edges["rev"].size == 8
    # A payment's edges are no later than the payment, whose own time guards them.
    at = {"at": [1, 2]}
    nodes = {"tx": gf.NodeSet(2, at, time="at"), "card": gf.NodeSet(1)}
    edges = {
        "with": gf.EdgeSet("tx", [0, 1], "card", [0, 0], at, time="at"),
        "paid": gf.EdgeSet("card", [0, 0], "tx", [0, 1]),
    }
    batch = gf.NodeTask(gf.Graph(nodes, edges), {"tx": [0]}, gf.Neighbors([-1, -1])).take([0])
    assert batch.nodes["tx"].ids.tolist() == [0]


def test_an_edge_cannot_be_history_to_its_own_example():
    graph = ratings()
    edges, split = graph.edge, gf.split_links(graph)
    pairs = edges.src, edges.dst
    for source, given, options in (
        (graph, pairs, {"labels": "stars", "time": edges["t"] + 1}),
        (graph, pairs, {"labels": edges["stars"], "time": 999}),
        (split.graph, split.train, {"time": 999}),
        (graph, split.test, {"time": 999}),
    ):
        with pytest.raises(ValueError, match=r"later than the example's own edge.*time='t'"):
            gf.LinkTask(source, given, ALL, **options)
    assert len(gf.LinkTask(graph, pairs, ALL, labels="stars", time="t")) == 40
    assert len(gf.LinkTask(graph, pairs, ALL, time=999)) == 40  # will they meet again?
    assert len(gf.LinkTask(split.graph, split.test, ALL, labels="stars", time=999)) == 4


def test_a_part_refuses_labels_that_were_edited_after_the_split():
    split = gf.split_links(ratings())
    scaled = split.graph.edge["stars"] / 5
    edited = split.graph.with_columns({"rated": {"stars": scaled, "liked": scaled > 0.5}})
    for part in (split.train, split.val):
        for name, message in (("stars", "changed after"), ("liked", "added after")):
            with pytest.raises(ValueError, match=message):
                gf.LinkTask(edited, part, ALL, labels=name)
    other = split.graph.with_columns({"rated": {"liked": scaled > 0.5}})
    assert gf.LinkTask(other, split.val, ALL, labels="stars").take([0]).seed["label"] == [2]


def test_labels_may_not_steer_the_sampler(tmp_path):
    graph = payments(tmp_path, {"y": {"source": "isFraud"}})
    with pytest.raises(ValueError, match="weight='isfraud' is a copy of the labels"):
        gf.NodeTask(graph, {"tx": None}, gf.Neighbors([5], weight="isfraud"), labels="y")
    with pytest.raises(ValueError, match="the labels are the examples' own times"):
        gf.NodeTask(graph, {"tx": None}, ALL, labels="at")
    split = gf.split_links(ratings())
    by_stars = gf.Neighbors([5], weight="stars")
    assert len(gf.LinkTask(split.graph, split.train, by_stars, labels="stars"))


@pytest.mark.parametrize(("time", "unit"), [(1_650_000_000_000, "s"), (1_650_000_000, "ms")])
def test_a_unit_that_is_a_thousandfold_off_stops(time, unit):
    with pytest.raises(ValueError, match=r"of the year \d+, and the graph of 2023"):
        gf.NodeTask(unix_edges(1000, "M8[ms]"), [0], ALL, time=time, unit=unit)
