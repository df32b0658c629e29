"""Tables whose cells say which set a row belongs to."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import graphfeed as gf
from graphfeed.tables.new_rows import read_new_rows

VERTICES = """~id,~label,name,age,lang
v1,person,marko,29,
v3,software,lop,,java
v2,person,vadas,27,
"""
EDGES = """~id,~from,~to,~label,weight
e1,v2,v3,created,0.4
e2,v1,v2,knows,0.5
e3,v1,v3,created,1.0
"""


def named_pairs(graph):
    found = {}
    for name, edges in graph.edges.items():
        src = graph.nodes[edges.src_set].keys_of(edges.src).tolist()
        dst = graph.nodes[edges.dst_set].keys_of(edges.dst).tolist()
        found[name] = list(zip(src, dst, strict=True))
    return found


def gremlin(folder, vertices=VERTICES, edges=EDGES, **options):
    (folder / "v.csv").write_text(vertices)
    (folder / "e.csv").write_text(edges)
    ends = ("vertex", "~from"), ("vertex", "~to")
    return {
        "nodes": {"vertex": gf.NodeTable(folder / "v.csv", "~id", set_column="~label")},
        "edges": {"edge": gf.EdgeTable(folder / "e.csv", *ends, relation="~label", **options)},
    }


@pytest.mark.parametrize("partitions", [None, 2])
def test_labels_split_nodes_and_the_edges_between_them(partitions, tmp_path):
    out = partitions and tmp_path / "g.gf"
    graph = gf.from_tables(**gremlin(tmp_path), out=out, partitions=partitions)
    assert graph.nodes["person"].describe() == {"name": "text", "age": "int64"}
    assert graph.nodes["software"].describe() == {"name": "text", "lang": "text"}
    assert named_pairs(graph) == {
        "person_created_software": [("v2", "v3"), ("v1", "v3")],
        "person_knows_person": [("v1", "v2")],
    }
    assert list(graph.edges["person_created_software"]) == ["~id", "weight"]
    assert graph.edges["person_created_software"]["weight"].tolist() == [0.4, 1.0]


def test_errors_name_the_row_of_the_whole_table(tmp_path):
    with pytest.raises(ValueError, match=r"v.csv, row 4, column '~id': 'v2' is a dup.*row 3"):
        gf.from_tables(gremlin(tmp_path, VERTICES + "v2,person,,,\n")["nodes"])
    with pytest.raises(ValueError, match=r"row 4, column '~label': an empty cell"):
        gf.from_tables(**gremlin(tmp_path, VERTICES + "v5,,,,\n"))
    edges = EDGES + "e4,v9,v1,knows,1\n"
    with pytest.raises(ValueError, match=r"e.csv, row 4.*'v9' is not a key of 'vertex'"):
        gf.from_tables(**gremlin(tmp_path, edges=edges))
    with pytest.warns(gf.DroppedEdgesWarning, match="dropped 1 rows"):
        graph = gf.from_tables(**gremlin(tmp_path, edges=edges, bad_rows="drop"))
    assert graph.edges["person_knows_person"].size == 1


def test_new_rows_find_the_sets_of_old_keys(tmp_path):
    graph = gf.from_tables(**gremlin(tmp_path))
    vertices = "~id,~label,name,age,lang\nv4,person,josh,,\n"
    new = read_new_rows(graph, **gremlin(tmp_path, vertices, "~from,~to,~label\nv4,v3,created\n"))
    assert new.nodes["person"]["age"].tolist() == [None]
    assert {name: (each.src[0], each.dst[0]) for name, each in new.edges.items()} == {
        "person_created_software": (2, 0)
    }


def test_type_columns_give_each_end_its_set_over_many_chunks():
    rng = np.random.default_rng(0)
    size = 300_000
    kinds = np.array(["drug", "gene"])
    triples = {
        "head": rng.integers(0, 50, size),
        "head_type": kinds[rng.integers(0, 2, size)],
        "tail": rng.integers(0, 50, size),
        "tail_type": pa.array(kinds[rng.integers(0, 2, size)]).dictionary_encode(),
        "row": np.arange(size),
    }
    table = gf.EdgeTable(
        triples,
        "head",
        "tail",
        src_set_column="head_type",
        dst_set_column="tail_type",
        reverse="rev_{}",
    )
    graph = gf.from_tables({"drug": gf.NodeTable({"id": np.arange(50)[::-1]}, "id")}, {"of": table})
    assert len(graph.edges) == 8
    for src_set in kinds:
        for dst_set in kinds:
            edges = graph.edges[f"{src_set}_of_{dst_set}"]
            own = (triples["head_type"] == src_set) & (np.array(triples["tail_type"]) == dst_set)
            assert list(edges) == ["row"]
            np.testing.assert_array_equal(edges["row"], np.flatnonzero(own))
            np.testing.assert_array_equal(
                graph.nodes[src_set].keys[edges.src], triples["head"][own]
            )
            np.testing.assert_array_equal(
                graph.nodes[dst_set].keys[edges.dst], triples["tail"][own]
            )


def posts_by_kind(rows, **options):
    users = gf.NodeTable({"id": ["u"], "joined": [5]}, "id", time="joined")
    posts = gf.NodeTable(
        rows, "id", set_column="kind", columns=["likes"], links={"by": "user"}, **options
    )
    return gf.from_tables({"user": users, "post": posts})


def test_dates_are_sought_in_the_columns_that_a_split_table_leaves_out():
    rows = {"id": ["p", "q"], "kind": ["a", "b"], "by": ["u", "u"], "likes": [1, 2]}
    graph = posts_by_kind(rows | {"note": ["hello", "there"]})
    assert dict(graph.nodes["b"].items()) == {"likes": [2], "time": [5]}
    with pytest.raises(ValueError, match="'a' has dates in 'written'"):
        posts_by_kind(rows | {"written": ["2020-01-02", "2020-01-03"]})


def test_a_split_table_that_leaves_columns_out_may_end_in_the_key_total():
    rows = {"id": ["p", "q", "Total"], "kind": ["a"] * 3, "by": ["u"] * 3, "other": [1, 1, 5]}
    graph = posts_by_kind(rows | {"likes": [1, 2, 4]}, inherit_time=True)
    assert graph.nodes["a"]["likes"].tolist() == [1, 2, 4]
    with pytest.raises(ValueError, match="looks like a totals row"):
        posts_by_kind(rows | {"likes": [1, 2, 3]}, inherit_time=True)


@pytest.mark.parametrize("frame", [pa.table, pd.DataFrame])
@pytest.mark.parametrize("split", [False, True])
def test_a_link_may_name_a_column_that_its_target_leaves_out(frame, split):
    rows = frame({"id": [1, 2], "kind": ["user"] * 2, "mail": ["a", "b"], "age": [3, 4]})
    users = gf.NodeTable(rows, "id", columns=["age"], set_column="kind" if split else None)
    posts = gf.NodeTable({"id": [8, 9], "by": ["b", "a"]}, "id", links={"by": ("user", "mail")})
    graph = gf.from_tables({"vertex" if split else "user": users, "post": posts})
    assert graph.edges["post_by"].dst.tolist() == [1, 0]
    assert list(graph.nodes["user"]) == ["age"]
