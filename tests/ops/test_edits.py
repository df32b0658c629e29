import pickle
import typing

import numpy as np
import pytest
from editing_cases import all_writable, full_graph
from helpers import SEEDS, contents, digest, molecules, random_graph, source_edges, usable_edges
from hypothesis import given

import graphfeed as gf


def ends(edges):
    return list(zip(edges.src.tolist(), edges.dst.tolist(), strict=True))


def random_masks(graph, rng):
    return {
        name: rng.random(edges.size) < rng.choice([0, 0.6, 0.6, 1])
        for name, edges in graph.edges.items()
        if rng.random() < 0.7
    }


def slowly_kept(graph, masks):
    kept = {name: list(range(rows.size)) for name, rows in graph.sets.items()}
    for name, mask in masks.items():
        for each in filter(None, (name, graph.edges[name].twin)):
            kept[each] = [row for row in kept[each] if mask[row]]
    return kept


def check_rows(old, new, own, kept):
    assert new.ids.tolist() == old.ids[own].tolist()
    assert new["x"].tolist() == old["x"][own].tolist()
    assert new["list"].tolist() == [old["list"].tolist()[row] for row in own]
    assert new.component.tolist() == old.component[own].tolist()
    assert new.sizes.tolist() == [(new.component == c).sum() for c in range(old.num_components)]
    there = kept[old.refs["ref"]]
    assert new["ref"].tolist() == [there.index(r) if r in there else -1 for r in old["ref"][own]]
    hops = np.arange(len(old.hop_sizes)).repeat(old.hop_sizes)[own]
    assert new.hop_sizes == tuple((hops == hop).sum() for hop in range(len(old.hop_sizes)))
    assert (new.time, new.refs) == (old.time, old.refs)


def check_filtered(graph, filtered, masks):
    kept = slowly_kept(graph, masks)
    assert list(filtered.sets) == list(graph.sets)
    for name, old in graph.sets.items():
        check_rows(old, filtered.sets[name], kept[name], kept)
    for name, old in graph.edges.items():
        new = filtered.edges[name]
        assert ends(new) == [ends(old)[row] for row in kept[name]]
        assert (new.twin, new.undirected) == (old.twin, old.undirected)
    return kept


@given(SEEDS)
def test_filtering_a_graph(seed):
    rng = np.random.default_rng(seed)
    graph = full_graph(rng)
    for _ in range(2):  # the second time, ids still lead to the first graph
        masks = random_masks(graph, rng)
        filtered = graph.filter_edges(masks)
        check_filtered(graph, filtered, masks)
        assert type(filtered) is gf.Graph
        assert contents(gf.Graph(filtered.nodes, filtered.edges, filtered.context)) == contents(
            filtered
        )
        for name, edges in filtered.edges.items():
            assert filtered.degrees(name).sum() == len(usable_edges(edges))
            assert not edges.src.flags.writeable and not edges["x"].flags.writeable
        graph = filtered


def sampled_task(graph, rng):
    """A task with any of the ways in which blocks come about."""
    kind = rng.choice(["default", "layered", "replace", "layered replace", "plan", "labor"])
    direction = "in" if kind == "labor" else str(rng.choice(["in", "out"]))
    options = {"disjoint": bool(rng.random() < 0.5)}
    first = graph.edges["e"]
    start = first.dst_set if direction == "in" else first.src_set
    if kind == "plan":
        far = first.src_set if direction == "in" else first.dst_set
        steps = [gf.Step("e", 2, name="one", direction=direction)]
        if far == start:
            steps.append(gf.Step("e", 2, inputs=["seeds", "one"], direction=direction))
        sampler = gf.Plan(steps, **options)
    elif kind == "labor":
        sampler = gf.Labor([2, 2])
    else:
        options |= {"layered": "layered" in kind, "replace": "replace" in kind}
        sampler = gf.Neighbors([2, 3, 2], direction=direction, **options)
    seeds = rng.permutation(graph.nodes[start].size)[:3]
    return gf.NodeTask(graph, {start: tuple(seeds)}, sampler, time="all"), direction


def check_blocks(batch, direction):
    """Each block edge is the edge of the batch that `edge_rows` names."""
    for block in batch.blocks:
        for name, edges in block.edges.items():
            whole, rows = batch.edges[name], edges.edge_rows[edges.mask]
            assert (edges.edge_rows[~edges.mask] == -1).all()
            assert edges.ids[edges.mask].tolist() == whole.ids[rows].tolist()
            pairs = [ends(whole)[row] for row in rows]
            if direction == "out":
                pairs = [pair[::-1] for pair in pairs]
            assert ends(edges)[: len(rows)] == pairs
            degrees = np.diff(edges.indptr)
            assert len(degrees) == block.num_dst[edges.dst_set]
            assert edges.dst.tolist() == np.arange(len(degrees)).repeat(degrees).tolist()
            assert set(edges) - {"importance"} == set(whole)
            for key in whole:
                assert edges[key].tolist()[: len(rows)] == [whole[key].tolist()[r] for r in rows]


def check_still_the_batch(batch, edited):
    assert type(edited) is gf.Batch and all_writable(edited)
    assert edited.seeds == batch.seeds and edited.rng is batch.rng
    for flag in ("disjoint", "whole", "padded", "time_unit"):
        assert getattr(edited, flag) == getattr(batch, flag)
    for name, nodes in batch.nodes.items():
        assert edited.nodes[name].ids.tolist() == nodes.ids.tolist()
        assert edited.nodes[name].mask.tolist() == nodes.mask.tolist()


@given(SEEDS)
def test_filtering_a_batch_filters_its_blocks(seed):
    rng = np.random.default_rng(seed)
    task, direction = sampled_task(full_graph(rng), rng)
    batch = task.take(range(len(task)))
    masks = random_masks(batch, rng)
    filtered = batch.filter_edges(masks)
    kept = check_filtered(batch, filtered, masks)
    check_still_the_batch(batch, filtered)
    check_blocks(batch, direction)
    check_blocks(filtered, direction)
    for old, new in zip(batch.blocks, filtered.blocks, strict=True):
        for name, edges in old.edges.items():
            own = [at for at, row in enumerate(edges.edge_rows) if row in kept[name]]
            check_rows(edges, new.edges[name], own, kept)


@given(SEEDS)
def test_new_edge_columns_reach_the_blocks(seed):
    rng = np.random.default_rng(seed)
    task, direction = sampled_task(full_graph(rng), rng)
    batch = next(iter(gf.Loader(task, 3, pad=bool(rng.random() < 0.5))))
    batch = batch.with_rng(seed, np.arange(3), "test")
    edges = batch.edges["e"]
    changes = {"w": rng.random(edges.size), "x": None, "more": edges["list"]}
    edited = batch.with_columns({"e": changes, "a": {"n": range(batch.nodes["a"].size)}})
    assert list(edited.edges["e"]) == ["t", "list", "ref", "w", "more"]
    assert edited.edges["e"]["w"].tolist() == changes["w"].tolist()
    assert edited.edges["e"].mask.tolist() == edges.mask.tolist()
    assert edited.edges["e"].hop_sizes == edges.hop_sizes and "w" not in edges
    check_still_the_batch(batch, edited)
    check_blocks(edited, direction)


@given(SEEDS)
def test_no_result_depends_on_what_was_read_first(seed):
    fields = ["ids", "mask", "component", "sizes", "offsets", "hop_sizes", "keys", "src", "dst"]

    def result(reading):
        rng = np.random.default_rng(seed)

        def read(graph):
            for name in ("rng", "blocks", "edges"):
                if reading.random() < 0.5 and (name != "rng" or graph.was_given("edges")):
                    getattr(graph, name, None)
            for rows in graph.tables() if isinstance(graph, gf.Batch) else graph.sets.values():
                for name in reading.permutation(fields)[:4]:
                    getattr(rows, name, None)
            return graph

        read = read if reading else lambda graph: graph
        graph = read(full_graph(rng))
        graph = read(graph.filter_edges(random_masks(graph, rng)))
        batch = read(sampled_task(graph, rng)[0].take([0]))
        batch = read(batch.with_columns({"e": {"w": batch.rng.random(batch.edges["e"].size)}}))
        batch = read(batch.filter_edges(random_masks(batch, batch.rng)))
        sub = read(batch.subgraph({n: rng.permutation(r.size) for n, r in batch.nodes.items()}))
        other = read(batch.with_edges({"new": gf.EdgeSet("a", [], "a", [])}))
        batches = [batch, sub, other, *sub.unbatch(), pickle.loads(pickle.dumps(batch))]
        hops = [rows.hop_sizes for each in batches for rows in each.sets.values()]
        return digest(batches), hops, [contents(each) for each in batches], sub.rng.random()

    assert result(None) == result(np.random.default_rng(seed + 1))


def shop():
    buys = gf.EdgeSet("user", [0, 1, 1], "item", [0, 0, 1], {"w": [1, 2, 3]}, reverse="sold")
    users = gf.NodeSet(2, {"t": [5, 6], "last": [0, 2]}, time="t", refs={"last": "buys"})
    return gf.Graph({"user": users, "item": gf.NodeSet(2)}, {"buys": buys})


def test_columns_for_a_set_and_its_reverse_at_once():
    graph = shop().with_columns({"buys": {"a": [1, 2, 3], "w": None}, "sold": {"b": [4, 5, 6]}})
    for edges in graph.edges.values():
        assert {name: edges[name].tolist() for name in edges} == {"a": [1, 2, 3], "b": [4, 5, 6]}
    assert "a" in shop().with_columns({n: {"a": [1, 2, 3]} for n in graph.edges}).edges["sold"]


def test_context_columns():
    graph = molecules(3)[1].with_columns({"context": {"z": [1, 2, 3], "y": None}})
    assert list(graph.context) == ["z"]
    batch = gf.GraphTask(graph).take([2, 0]).with_columns({"context": {"k": [7, 8]}})
    assert batch.context["z"].tolist() == [3, 1] and batch.context.ids.tolist() == [2, 0]
    assert [part.context["k"].tolist() for part in batch.unbatch()] == [[7], [8]]


def test_a_batch_never_writes_to_a_graphs_column():
    graph = random_graph()
    batch = graph.subgraph(range(200)).with_columns({"node": {"y": graph.node["y"]}})
    batch.node["y"][:] = 9
    assert graph.node["y"].max() == 2


def test_a_replaced_set_keeps_its_reverse():
    graph = shop().with_columns({"user": {"last": None}})
    new = gf.EdgeSet("user", [1], "item", [0])
    replaced = graph.with_edges({"buys": new})
    assert ends(replaced.edges["sold"]) == [(0, 1)] and replaced.edges["buys"].twin == "sold"
    assert list(graph.with_edges({"buys": new, "sold": None}).edges) == ["buys"]
    assert not graph.with_edges({"buys": None}).edges
    renamed = graph.with_edges({"buys": gf.EdgeSet("user", [1], "item", [0], reverse="back")})
    assert list(renamed.edges) == ["buys", "back"]
    apart = graph.with_edges({"sold": gf.EdgeSet("item", [1], "user", [0])})
    assert [(edges.size, edges.twin) for edges in apart.edges.values()] == [(3, None), (1, None)]


def test_refs_outlive_a_set_with_the_same_edges():
    same = gf.EdgeSet("user", [0, 1, 1], "item", [0, 0, 1], {"t": [1, 2, 3]}, time="t")
    graph = shop().with_edges({"buys": same})
    assert graph.nodes["user"]["last"].tolist() == [0, 2] and graph.edges["sold"].time == "t"


def test_an_empty_set_is_a_target():
    graph = random_graph().with_edges({"likes": gf.EdgeSet("node", [], "node", [])})
    task = gf.LinkTask(graph, {"likes": ([0, 1], [2, 3])}, gf.Neighbors([2]), negatives=1)
    batch = task.take([0, 1])
    assert batch.node.ids[batch.seed["dst"][:2]].tolist() == [2, 3]
    assert batch.edges["likes"].size == 0 < batch.edges["edge"].size


def test_new_edges_of_molecules_get_their_components():
    graph = molecules(6)[1]
    loops = np.arange(graph.node.size)
    for each in (graph, gf.GraphTask(graph).take(range(6))):
        edited = each.with_edges({"loop": gf.EdgeSet("node", loops, "node", loops)})
        assert edited.edges["loop"].sizes.tolist() == graph.node.sizes.tolist()
        assert [part.edges["loop"].size for part in edited.unbatch()] == graph.node.sizes.tolist()
        if isinstance(each, gf.Batch):  # it sorts them
            edited = each.with_edges({"loop": gf.EdgeSet("node", loops[::-1], "node", loops[::-1])})
            assert edited.edges["loop"].sizes.tolist() == graph.node.sizes.tolist()
        else:
            with pytest.raises(ValueError, match="component by component"):
                each.with_edges({"loop": gf.EdgeSet("node", loops[::-1], "node", loops[::-1])})


def test_new_edges_of_a_sampled_batch_come_in_any_order():
    batch = gf.NodeTask(random_graph(), None, gf.Neighbors([2, 2], disjoint=True)).take([3, 4, 5])
    rows = np.arange(3, batch.node.size)[::-1]
    seeds = batch.node.component[rows]
    star = gf.EdgeSet("node", rows, "node", seeds, {"w": rows}, undirected=True, reverse="rats")
    edited = batch.with_edges({"star": star})
    check_still_the_batch(batch, edited)
    new = edited.edges["star"]
    assert ends(new)[:2] == [(rows[0], seeds[0]), (seeds[0], rows[0])]
    assert ends(edited.edges["rats"]) == [pair[::-1] for pair in ends(new)]
    assert new.component.tolist() == seeds.repeat(2).tolist()
    assert new["w"].tolist() == rows.repeat(2).tolist()
    assert not edited.blocks and edited.edges["edge"].hop_sizes == (batch.edge.size,)
    assert edited.node.hop_sizes == (3, len(rows))
    assert source_edges(edited, edited.edges["edge"]) == source_edges(batch, batch.edge)
    assert [part.edges["star"].size for part in edited.unbatch()] == new.sizes.tolist()
    with pytest.raises(ValueError, match="another component"):
        batch.with_edges({"star": gf.EdgeSet("node", [0], "node", [1])})


DATED = gf.EdgeSet("user", [0], "item", [0], {"t": np.array([1], "M8[s]")}, time="t")
BAD_EDITS = {
    "no set 'users'": lambda g: g.with_columns({"users": {}}),
    "has 1 rows, but 'user' has 2": lambda g: g.with_columns({"user": {"a": [1]}}),
    "no column in 'user' called 'a'": lambda g: g.with_columns({"user": {"a": None}}),
    "would see the future": lambda g: g.with_columns({"user": {"t": None}}),
    "holds the times or refs": lambda g: g.with_columns({"user": {"last": [0, 0]}}),
    "give {set: {name: column}}": lambda g: g.with_columns({"user": [1, 2]}),
    "different values for 'a'": lambda g: g.with_columns(
        {"buys": {"a": [1, 2, 3]}, "sold": {"a": [1, 2, 4]}}
    ),
    "points at the rows of 'buys'": lambda g: g.with_edges({"buys": None}),
    "two sets are called 'user'": lambda g: g.with_edges(
        {"user": gf.EdgeSet("user", [], "user", [])}
    ),
    "reverse is called 'sold'": lambda g: g.with_edges(
        {"views": gf.EdgeSet("user", [], "item", [], reverse="sold")}
    ),
    "'item' has 2 rows": lambda g: g.with_edges({"views": gf.EdgeSet("user", [0], "item", [2])}),
    "has datetimes": lambda g: g.with_edges({"views": DATED}),
    "give a EdgeSet": lambda g: g.with_edges({"views": ([0], [1])}),
    "mask.astype": lambda g: g.filter_edges([0, 1, 1]),
    "mask has shape": lambda g: g.filter_edges([True]),
    "no edge set 'user'": lambda g: g.filter_edges({"user": [True, True]}),
}


@pytest.mark.parametrize("message", BAD_EDITS)
def test_bad_edits_stop(message):
    with pytest.raises((ValueError, TypeError)) as error:
        BAD_EDITS[message](shop())
    assert message in str(error.value)


def test_batches_that_cannot_be_edited_say_where_to_edit():
    task = gf.NodeTask(random_graph(), range(8), gf.Neighbors([2]))
    padded = next(iter(gf.Loader(task, 4, pad=True)))
    for edit in (padded.filter_edges, padded.with_edges, padded.subgraph):
        with pytest.raises(ValueError, match=r"padded.*task\.map"):
            edit({})
    with pytest.raises(ValueError, match=r"stacked.*task\.map"):
        next(iter(gf.Loader(task, 4, devices=2))).with_columns({})
    with pytest.raises(ValueError, match=r"before \.to"):
        task.take([0]).map(list).with_columns({})


def test_edits_of_a_store_pickle_as_the_change(tmp_path):
    random_graph(2000, 40_000).save(tmp_path / "g.gf")
    graph = gf.open(tmp_path / "g.gf")
    for value in range(20):
        graph = graph.with_columns({"node": {"a": np.full(2000, value, np.int8), "y": [1] * 2000}})
    graph = graph.with_columns({"node": {"y": None}, "context": {"c": [1]}})
    graph = graph.filter_edges(np.arange(40_000) % 3 > 0)
    graph = graph.with_edges({"new": gf.EdgeSet("node", [0], "node", [1], reverse="wen")})
    graph = graph.with_columns({"wen": {"k": [2]}, "edge": {"w": None}})
    for _ in range(2):
        data = pickle.dumps(graph)
        assert len(data) < 10_000
        assert contents(pickle.loads(data)) == contents(graph)
        graph = pickle.loads(data)
    assert graph.edges["edge"].ids[:3].tolist() == [1, 2, 4]


def test_a_stores_refs_can_give_way_to_a_plain_column(tmp_path):
    shop().save(tmp_path / "g.gf")
    graph = gf.open(tmp_path / "g.gf").with_columns({"user": {"last": None}})
    for each in (graph, graph.with_columns({"user": {"last": [0.5, 1.5]}})):
        assert contents(pickle.loads(pickle.dumps(each))) == contents(each)


def test_edits_read_no_column_that_they_do_not_touch(tmp_path):
    users = gf.NodeSet(2, {"big": np.ones((2, 50)), "last": [0, 2]}, refs={"last": "buys"})
    gf.Graph({**shop().nodes, "user": users}, shop().edges).save(tmp_path / "g.gf")
    (file,) = (tmp_path / "g.gf").glob("*user.big*")
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    graph = gf.open(tmp_path / "g.gf").filter_edges([False, True, True])
    graph = graph.with_columns({"user": {"a": [1, 2]}})
    graph = graph.with_edges({"views": gf.EdgeSet("user", [0], "item", [1])})
    graph = pickle.loads(pickle.dumps(graph))
    assert graph.nodes["user"]["last"].tolist() == [-1, 1]
    with pytest.raises(ValueError, match="checksum"):
        graph.nodes["user"]["big"]


def test_a_checker_knows_that_a_batchs_edit_is_a_batch():
    for edit in (gf.Batch.with_columns, gf.Batch.with_edges, gf.Batch.filter_edges):
        assert edit.__annotations__["return"] is typing.Self


def test_a_set_and_its_reverse_may_not_get_the_same_codes_of_other_categories():
    edges = gf.EdgeSet("node", [0, 1], "node", [1, 0], reverse="back")
    graph = gf.Graph({"node": gf.NodeSet(2)}, {"edge": edges})

    def with_kinds(forwards, backwards):
        kinds = {"edge": forwards, "back": backwards}
        return graph.with_columns(
            {name: {"kind": gf.Column([0, 1], vocabulary=own)} for name, own in kinds.items()}
        )

    edited = with_kinds(["a", "b"], ["a", "b"])
    assert edited.edges["back"].column("kind").vocabulary.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="different values for 'kind'"):
        with_kinds(["a", "b"], ["b", "a"])


def test_a_missing_ref_may_hold_any_number_when_a_batch_is_regrouped():
    graph = gf.Graph.from_edges([2, 3], [0, 1])
    batch = gf.NodeTask(graph, None, gf.Neighbors([1], disjoint=True)).take([0, 1])
    refs = np.ma.MaskedArray([2, 999], [False, True])
    loops = gf.EdgeSet("node", [0, 1], "node", [0, 1], {"via": refs}, refs={"via": "node"})
    first, second = batch.with_edges({"loop": loops}).unbatch()
    assert first.node.ids[first.edges["loop"]["via"]].tolist() == [2]
    assert second.edges["loop"]["via"].tolist() == [None]


def test_graphs_are_joined_whatever_the_order_of_their_node_sets():
    users = gf.NodeSet(1, {"x": [5]})
    items = gf.NodeSet(2, {"x": [6, 7]})
    edges = {"buys": gf.EdgeSet("user", [0], "item", [1])}
    one = gf.Graph({"user": users, "item": items}, edges)
    other = gf.Graph({"item": items, "user": users}, edges)
    joined = gf.Graph.concat([one, other])
    assert list(joined.nodes) == ["user", "item"]
    assert joined.nodes["item"]["x"].tolist() == [6, 7, 6, 7]
    assert ends(joined.edge) == [(0, 1), (1, 3)]
