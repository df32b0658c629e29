"""`graph.extended` equals a build of all rows."""

import decimal
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from growing_graphs import START, random_rows, shop, shop_specs
from helpers import contents, typed_graph
from hypothesis import given
from hypothesis import strategies as st

import graphfeed as gf


def built_whole(graph, nodes, edges):
    def joined(rows, new):
        return {name: np.r_[rows[name], new[name]] for name in rows}

    node_sets = {
        name: gf.NodeSet(old.size + len(nodes[name]["x"]), joined(old, nodes[name]), time=old.time)
        for name, old in graph.nodes.items()
    }
    edge_sets = {}
    for name, new in edges.items():
        old = graph.edges[name]
        edge_sets[name] = gf.EdgeSet(
            old.src_set,
            np.r_[old.src, new["src"]],
            old.dst_set,
            np.r_[old.dst, new["dst"]],
            joined(old, new),
            time=old.time,
            reverse=old.reverse,
            undirected=old.undirected,
        )
    return gf.Graph(node_sets, edge_sets)


def indexes(graph):
    return [
        [(array.dtype, array.tolist()) for array in edges.adjacency(direction)]
        for edges in graph.edges.values()
        for direction in ("in", "out")
    ]


@given(st.integers(0, 2**32), st.booleans())
def test_it_equals_a_build_and_so_do_its_merged_indexes(seed, times):
    rng = np.random.default_rng(seed)
    graph = typed_graph(rng, times)
    before = contents(graph), indexes(graph)
    nodes, edges = random_rows(rng, graph)
    extended = graph.extended(nodes, edges)
    assert all(way in own.indexes for own in extended.edges.values() for way in ("in", "out"))
    whole = built_whole(graph, nodes, edges)
    assert contents(extended) == contents(whole)
    assert indexes(extended) == indexes(whole)
    assert (contents(graph), indexes(graph)) == before


def as_files(new, folder):
    for name, rows in new.items():
        rows.to_parquet(folder / f"{name}.parquet")
    return {name: folder / f"{name}.parquet" for name in new}


FORMS = {
    "pandas": lambda new, _: new,
    "arrow": lambda new, _: {name: pa.Table.from_pandas(rows) for name, rows in new.items()},
    "records": lambda new, _: {name: rows.to_dict("records") for name, rows in new.items()},
    "files": as_files,
    "tables": lambda new, _: {
        name: spec for name, spec in shop_specs(new | {"customer": {}}).items() if name in new
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_new_tables_give_what_a_build_with_like_does(form, tmp_path):
    graph, new, tables = shop()
    graph.save(tmp_path / "old.gf")
    extended = gf.open(tmp_path / "old.gf").extended(FORMS[form](new, tmp_path))
    whole = gf.from_tables(shop_specs(tables), like=graph)
    assert contents(extended) == contents(whole)
    assert indexes(extended) == indexes(whole)
    channels = extended.nodes["order"].column("channel").vocabulary
    assert channels.tolist() == ["shop", "web", "app", "zoom"]
    assert extended.nodes["line"].lookup((159, 2)) == 119
    extended.save(tmp_path / "new.gf")
    assert contents(gf.open(tmp_path / "new.gf")) == contents(whole)
    assert contents(pickle.loads(pickle.dumps(extended))) == contents(whole)


def test_a_graph_grows_day_after_day():
    graph, new, tables = shop()
    grown = graph
    for day in range(4):
        lines = new["line"][2 * day : 2 * day + 2]
        grown = grown.extended({"line": lines, "order": new["order"].iloc[day]})
    assert contents(grown) == contents(gf.from_tables(shop_specs(tables), like=graph))


def test_new_rows_are_encoded_as_the_old_ones():
    graph, new, _ = shop()
    encoder = gf.Encoder.fit(graph, exclude=["returned"])
    assert contents(encoder.apply(graph).extended(new)) == contents(
        encoder.apply(graph.extended(new))
    )


def test_a_database_s_graph_takes_its_next_rows(tmp_path):
    with sqlite3.connect(tmp_path / "shop.sqlite") as database:
        database.executescript(
            """
            CREATE TABLE card (id TEXT PRIMARY KEY);
            CREATE TABLE payment (id INTEGER PRIMARY KEY, card TEXT REFERENCES card, day INTEGER);
            INSERT INTO card VALUES ('a'), ('b');
            INSERT INTO payment VALUES (1, 'b', 10);
            """
        )
        graph = gf.from_database(tmp_path / "shop.sqlite", time={"payment": "day"})
        database.execute("INSERT INTO payment VALUES (2, 'a', 11), (3, NULL, 12)")
        database.commit()
        today = pd.read_sql("SELECT * FROM payment WHERE day > 10", database)
    database.close()
    whole = gf.from_database(tmp_path / "shop.sqlite", time={"payment": "day"})
    assert contents(graph.extended({"payment": today})) == contents(whole)


def test_a_set_without_a_table_grows_by_the_keys_that_edges_name():
    ratings = pd.DataFrame({"user": list("abcadc"), "movie": [1, 2, 1, 3, 3, 2], "day": range(6)})

    def build(rows, **options):
        table = gf.EdgeTable(rows, ("user", "user"), ("movie", "movie"), time="day", reverse="by")
        return gf.from_tables(edges={"rated": table}, **options)

    graph = build(ratings[:2])
    extended = graph.extended(edges={"rated": ratings[2:]})
    assert contents(extended) == contents(build(ratings, like=graph))


def test_one_table_may_be_both_nodes_and_edges():
    payments = pd.DataFrame({"id": [1, 2, 3], "card": ["a", "b", "a"], "amount": [1.0, 2.0, 3.0]})

    def build(rows):
        nodes = {"payment": gf.NodeTable(rows, "id", columns=["amount"])}
        table = gf.EdgeTable(rows, ("payment", "id"), ("card", "card"), columns=[])
        return gf.from_tables(nodes, {"with": table})

    assert contents(build(payments[:1]).extended({"payment": payments[1:]})) == contents(
        build(payments)
    )


def test_every_kind_of_column():
    def nodes(rows):
        data = {
            "vector": np.array([[1, 2], [3, 4], [5, 6]], np.float32)[rows],
            "lists": gf.Ragged.from_rows([[1], [], [2, 3]])[rows],
            "sparse": scipy.sparse.csr_array(np.eye(3)[rows]),
            "text": gf.Ragged.from_rows(["a", "b", "c"])[rows],
            "date": (START + np.arange(3))[rows],
        }
        return gf.Graph({"node": gf.NodeSet(len(rows), data, keys=np.array(rows, np.int32))})

    row = {"key": 2, "vector": [5, 6], "lists": [2, 3], "sparse": [0, 0, 1], "text": "c"}
    extended = nodes([0, 1]).extended({"node": row | {"date": "2024-01-01 00:00:02"}})
    assert contents(extended) == contents(nodes([0, 1, 2]))
    gaps = extended.extended({"node": dict.fromkeys(extended.node) | {"key": 2**40}}).node
    assert not any(column.present()[3] for column in gaps.columns.values())
    assert gaps.lookup(2**40) == 3


def test_an_index_whose_entries_are_its_rows_and_an_edited_set():
    graph = gf.Graph.from_csc([0, 1, 3], [1, 0, 1])
    extended = graph.extended({"node": 1}, {"edge": {"src": [2, 0], "dst": [0, 2]}})
    assert indexes(extended) == indexes(gf.Graph.from_edges([1, 0, 1, 2, 0], [0, 1, 1, 0, 2]))
    edited = graph.filter_edges([False, True, True]).extended(edges={"edge": {"src": 1, "dst": 0}})
    assert edited.edge.ids.tolist() == [0, 1, 2] and edited.edge.mask.all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": 100}, "has the key 100 already"),
        ({"id": None}, "has no key"),
        ({"id": "x"}, "the graph has integers"),
        ({"customer": "nobody"}, "'nobody', which is not a key of 'customer'"),
        ({"id": "0200"}, "the graph has integers"),
        ({"id": 2**70}, "does not fit"),
        ({"returned": 2}, "does not fit the graph's bool"),
        ({"returned": "maybe"}, "give true or false"),
        ({"total": "much"}, "give a number"),
        ({"total": "1,234"}, "give a number"),
        ({"at": None}, "give every row a time"),
        ({"at": 17}, "holds int64"),
        ({"at": "yesterday"}, "give datetimes"),
        ({"at": "1715508000"}, "give datetimes"),
        ({"at": "20240512"}, "give datetimes"),
        ({"at": "now"}, "give datetimes"),
        ({"at": "2024-13-01"}, "give datetimes"),
    ],
)
def test_bad_rows_are_refused(change, message):
    graph, new, _ = shop()
    with pytest.raises((ValueError, TypeError), match=message):
        graph.extended({"order": new["order"].iloc[0].to_dict() | change})


def test_what_has_no_meaning_is_refused():
    graph, new, _ = shop()
    with pytest.raises(ValueError, match="lack the column 'total'"):
        graph.extended({"order": new["order"].drop(columns="total")})
    with pytest.raises(ValueError, match="twice"):
        graph.extended({"order": new["order"].iloc[[0, 0]]})
    with pytest.raises(ValueError, match="is the reverse of"):
        graph.extended(edges={"rev_line_order": {"src": 1, "dst": 2}})
    with pytest.raises(ValueError, match="give new rows of 'line'"):
        graph.extended(edges={"line_order": {"src": 1, "dst": 2}})
    pair = gf.Graph.from_edges([0], [1])
    with pytest.raises(ValueError, match="has 2 rows"):
        pair.extended(edges={"edge": {"src": 0, "dst": 2}})
    with pytest.raises(ValueError, match="2 components"):
        gf.Graph.concat([pair, pair]).extended({"node": 1})
    with pytest.raises(TypeError, match="a batch takes no new rows"):
        pair.subgraph([0]).extended({"node": 1})


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("total", " 12.50", 12.5),
        ("total", decimal.Decimal("1.5"), 1.5),
        ("items", "9007199254740993", 2**53 + 1),
        ("items", "2.0", 2),
        ("items", "", None),
        ("items", "null", None),
        ("returned", "false", False),
        ("returned", "True", True),
        ("at", "2024-05-12T10:00:00Z", np.datetime64("2024-05-12T10:00")),
        ("at", "2024-05-12T10:00:00-02:30", np.datetime64("2024-05-12T12:30")),
    ],
)
def test_values_may_be_text(name, cell, value):
    graph, new, _ = shop()
    rows = new["order"][:2].to_dict("records")
    rows[1] |= {"id": "999", name: cell}
    for form in (rows, pd.DataFrame(rows), rows[1]):
        orders = graph.extended({"order": form}).nodes["order"]
        assert orders.keys[-1] == 999 and orders[name].dtype == graph.nodes["order"][name].dtype
        assert orders[name][-1] is np.ma.masked if value is None else orders[name][-1] == value


def test_a_frame_that_is_all_text():
    graph, new, _ = shop()
    text = new["order"].astype("string").assign(note=new["order"]["note"])
    assert contents(graph.extended({"order": text})) == contents(
        graph.extended({"order": new["order"]})
    )


def test_lookup_with_a_default_reads_keys_as_requests_do():
    numbers = gf.NodeSet(2, keys=[7, 8])
    assert numbers.lookup(["8", 7, 8.0, 9, None], default=-1).tolist() == [1, 0, 1, -1, -1]
    assert [numbers.lookup(key, default=-1) for key in ("8", None, "")] == [1, -1, -1]
    assert gf.NodeSet(2, keys=["7", "08"]).lookup([7, 8], default=-1).tolist() == [0, -1]


@pytest.mark.parametrize("form", ["pandas", "files"])
def test_a_column_widens_as_in_a_build(form, tmp_path):
    _, new, tables = shop()
    old = tables | {"order": tables["order"][:-4].astype({"at": "M8[s]"})}
    graph = gf.from_tables(shop_specs(old | {"line": tables["line"][:-8]}))
    before = contents(graph)
    later = new["order"]["at"].astype("M8[us]") + np.timedelta64(5, "us")
    new["order"] = new["order"].assign(items=1.5, at=later)
    tables["order"] = pd.concat([old["order"], new["order"]])
    extended = graph.extended(FORMS[form](new, tmp_path))
    assert contents(extended) == contents(gf.from_tables(shop_specs(tables), like=graph))
    assert extended.nodes["order"]["items"][-1] == 1.5
    assert extended.nodes["line"]["time"][-1] == later.to_numpy()[-1]
    assert contents(graph) == before


def test_a_file_that_lacks_a_column_is_refused_as_a_frame_is(tmp_path):
    graph, new, _ = shop()
    files = as_files({"order": new["order"].rename(columns={"total": "sum"})}, tmp_path)
    with pytest.raises(ValueError, match="lack the column 'total'"):
        graph.extended(files)
    chosen = gf.NodeTable(files["order"], columns=["items"])
    assert np.isnan(graph.extended({"order": chosen}).nodes["order"]["total"][-4:]).all()


@pytest.mark.parametrize("form", ["frame", "dicts", "file"])
def test_a_graph_remembers_how_its_tables_spelled_values(form, tmp_path):
    ratings = pd.DataFrame(
        {
            "user": list("abac"),
            "movie": list("xyyz"),
            "at": 1_700_000_000 + np.arange(4),
            "seen": ["13/05/2024", "14/05/2024", "01/06/2024", "02/06/2024"],
            "tags": ["fun|long", "long", "sad|fun", "fun"],
        }
    )

    def build(rows, **options):
        columns = {"seen": {"format": "%d/%m/%Y"}, "tags": {"kind": "category", "sep": "|"}}
        ends = ("user", "user"), ("movie", "movie")
        table = gf.EdgeTable(rows, *ends, columns=columns, time="at", time_unit="s")
        return gf.from_tables(edges={"rated": table}, **options)

    graph = build(ratings[:2], out=tmp_path / "old.gf")
    ratings[2:].to_csv(tmp_path / "new.csv", index=False)
    forms = {"frame": ratings[2:], "dicts": ratings[2:].to_dict("records")}
    new = {"rated": forms.get(form, tmp_path / "new.csv")}
    assert contents(graph.extended(edges=new)) == contents(build(ratings, like=graph))
    edited = graph.filter_edges([False, True]).extended(edges=new)
    assert edited.edge["at"][-1] == np.datetime64(1_700_000_003, "s")


def test_a_node_table_s_unix_times_and_a_time_out_of_range():
    rows = {"at": [1_700_000_000], "paid": np.array(["2024-01-01"], "M8[ns]")}
    graph = gf.from_tables({"node": gf.NodeTable(rows, time="at", time_unit="s")})
    extended = graph.extended({"node": {"at": "1700000060", "paid": None}})
    assert extended.node["at"][1] == np.datetime64(1_700_000_060, "s")
    with pytest.raises(ValueError, match="does not fit"):
        graph.extended({"node": {"at": 1_700_000_060, "paid": "9999-12-31"}})


@pytest.mark.parametrize("form", ["pandas", "files"])
def test_cells_that_named_no_node_still_name_none(form, tmp_path):
    rows = pd.DataFrame({"id": [1, 2, 3], "card": ["a", "NULL", "b"], "shop": [5, 6, -1]})

    def build(rows, **options):
        payments = gf.NodeTable(rows, "id", columns=[], links={"card": "card"}, null="NULL")
        at = gf.EdgeTable(rows, ("payment", "id"), ("shop", "shop"), columns=[], null="-1")
        return gf.from_tables({"payment": payments}, {"at": at}, **options)

    graph = build(rows[:1], out=tmp_path / "old.gf")
    new = FORMS[form]({"payment": rows[1:]}, tmp_path)
    extended = graph.extended(new, {"at": new["payment"]})
    assert extended.nodes["card"].keys.tolist() == ["a", "b"]
    assert contents(extended) == contents(build(rows, like=graph))


def test_new_positions_stay_marked_as_positions():
    points = np.array([[0.0, 0, 0], [1, 0, 0]])
    cloud = gf.Graph({"node": gf.NodeSet(2, {"pos": points})})
    graph = gf.radius_edges(cloud, "pos", 1.5)
    new = {"pos": np.array([[0.0, 1, 0]])}
    batch = gf.NodeTask(graph, None, gf.Neighbors([2])).take_new(new)
    assert batch.node["pos"].tolist() == [[0, 1, 0]]
    assert batch.node.column("pos").role == "positions"
    assert graph.extended({"node": new}).node.column("pos").role == "positions"
