import datetime as dt
import gzip
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import contents
from hypothesis import given, settings
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.store.check import check_store
from graphfeed.tables import workspace

NODES = 'id,name,score,age,at\n007,Ann,1.5,31,2020-01-13\n7,"Bo, b",1234.25,,2021-02-03\nc,Cy,,5,2021-03-04\n'
EDGES = "a,b,w\nc,007,1\n7,007,2\nc,007,3\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["memory", "store", "store in tiny chunks"])
def out(request, monkeypatch):
    if "tiny" in request.param:
        monkeypatch.setattr(workspace, "MOST_ROWS_A_CHUNK", 2)
        monkeypatch.setattr("graphfeed.arrays.spool.SMALLEST_FILE", 8)
    return None if request.param == "memory" else "g.gf"


def saved(content, name="t.csv"):
    if not isinstance(content, str | bytes):
        return content
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def build(nodes=NODES, edges=EDGES, out=None, edge_options=None, name="n.csv", **options):
    return gf.from_tables(
        {"node": gf.NodeTable(saved(nodes, name), "id", **options)},
        {"edge": gf.EdgeTable(saved(edges, "e.csv"), "a", "b", **edge_options or {})},
        out,
    )


def column(cells, field=None, sep=",", out=None, **options):
    text = f"id{sep}v\n" + "".join(f'{at}{sep}"{cell}"\n' for at, cell in enumerate(cells))
    columns = None if field is None else {"v": field}
    table = gf.NodeTable(saved(text), "id", columns=columns, **options)
    return gf.from_tables({"node": table}, out=out).node.column("v")


def test_keys_order_types_and_gaps(out):
    graph = build(out=out, time="at")
    nodes = graph.node
    assert nodes.keys.tolist() == ["007", "7", "c"] and nodes.lookup("7") == 1
    assert (graph.edge.src.tolist(), graph.edge.dst.tolist()) == ([2, 1, 2], [0, 0, 0])
    assert nodes["name"].tolist() == ["Ann", "Bo, b", "Cy"]
    assert np.array_equal(nodes["score"], [1.5, 1234.25, np.nan], equal_nan=True)
    assert nodes["age"].tolist() == [31, None, 5] and graph.edge["w"].tolist() == [1, 2, 3]
    assert nodes.time == "at" and nodes["at"][0] == np.datetime64("2020-01-13")
    batch = gf.NodeTask(graph, nodes.lookup(["007"]), gf.Neighbors([-1]), time="all").take([0])
    assert (batch.seed.keys.tolist(), batch.node.keys.tolist()) == (["007"], ["007", "c", "7"])
    assert out is None or list(check_store(out))


SEMICOLONS = "id;name;score;age;at\n007;Ann;1,5;31;13.01.2020\n7;Bo, b;1.234,25;;03.02.2021\nc;Cy;;5;04.03.2021\n"


def with_dates(pattern):
    return re.sub(r"\d{4}-\d\d-\d\d", lambda m: f'"{dt.date.fromisoformat(m[0]):{pattern}}"', NODES)


AS_SAVED = {
    "bom": "\ufeff" + NODES,
    "crlf": NODES.replace("\n", "\r\n"),
    "cr": NODES.replace("\n", "\r"),
    "mixed line ends": NODES.replace("\n", "\r\n", 2),
    "no last line end": NODES.rstrip(),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands": NODES.replace("1234.25", '"1,234.25"'),
    "tabs": NODES.replace(",", "\t").replace("\t b", ", b"),
    "pipes": NODES.replace(",", "|").replace("| b", ", b"),
    "double colons": NODES.replace(",", "::").replace('"Bo:: b"', "Bo, b"),
    "blank rows": "\n" + NODES.replace("\n", "\n\n  \n,,,,\n"),
    "title": "Our people\nexported: today, 9:00\n\n" + NODES,
    "title from a spreadsheet": "Our people,,,,\n,,,,\n" + NODES,
    "excel's sep line": "sep=;\n" + SEMICOLONS,
    "header case and blanks": NODES.replace("id,name,score,age,at", " ID ,Name, SCORE,Age ,AT"),
    "blanks after separators": re.sub(r",(?! )", ", ", NODES),
    "trailing separators": NODES.replace("\n", ",\n"),
    "spelled gaps": NODES.replace("25,,", "25,NA,").replace("Cy,,", "Cy,n/a,"),
    **{p: with_dates(p) for p in ("%d/%m/%Y", "%m/%d/%y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y")},
    "time zones": with_dates("%Y-%m-%dT02:00:00+02:00"),
}


@pytest.mark.parametrize("variant", AS_SAVED)
def test_files_as_people_save_them(variant):
    assert contents(build(AS_SAVED[variant], time="at")) == contents(build(time="at"))


@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from(["", " ", "A title", "# note", ",", '"two\nlines",', "a,b,c"]), max_size=4
    ),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([None, "#"]),
    st.sampled_from(["", "\ufeff"]),
)
def test_no_row_is_lost_under_any_preamble(preamble, end, comment, mark):
    text = mark + "\n".join([*preamble, "id,v", "k,1", "", "l,2", "m,3", ""]).replace("\n", end)
    table = gf.NodeTable(saved(text), "id", comment=comment)
    assert gf.from_tables({"node": table}).node.keys.tolist() == ["k", "l", "m"]


def frame():
    return pa.table(
        {
            "id": ["007", "7", "c"],
            "name": ["Ann", "Bo, b", "Cy"],
            "score": [1.5, 1234.25, None],
            "age": [31, None, 5],
            "at": np.array(["2020-01-13", "2021-02-03", "2021-03-04"], "M8[us]"),
        }
    )


def parquet_parts():
    for at in (1, 0, 2):
        pq.write_table(frame()[at : at + 1], f"part-{at}.parquet")
    return "part-*.parquet"


def csv_parts():
    saved("ID,name,score,age,at\n007,Ann,1.5,31,2020-01-13\n", "part-0.csv")
    saved("at;age;score;name;id\n2021-02-03;;1234.25;Bo, b;7\n2021-03-04;5;;Cy;c", "part-1.csv")
    return "part-?.csv"


SOURCES = {
    "arrow": frame,
    "arrow stream": lambda: frame().to_reader(1),
    "polars": lambda: pl.from_arrow(frame()),
    "pandas": lambda: (
        frame().to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get).set_index("id")
    ),
    "dict": lambda: frame().to_pydict(),
    "parquet glob": parquet_parts,
    "csv glob": csv_parts,
    "gzip": lambda: saved(gzip.compress(NODES.encode()), "n.CSV.gz"),
    "json lines": lambda: saved(
        "".join(json.dumps(row, default=str) + "\n" for row in frame().to_pylist()), "n.jsonl"
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_source_gives_the_same_graph(source, out):
    nodes = {"node": gf.NodeTable(SOURCES[source](), "id", time="at")}
    graph = gf.from_tables(nodes, {"edge": gf.EdgeTable(saved(EDGES), "a", "b")}, out)
    assert contents(graph) == contents(build(time="at"))


@pytest.mark.parametrize("header", ["userId,movieId,note", '"user";"movie";"note"'])
def test_a_header_is_not_read_as_an_edge_where_columns_go_by_position(header):
    sep = ";" if ";" in header else ","
    rows = "".join(f"{user}{sep}{movie}{sep}fine\n" for user, movie in [(1, 7), (2, 7), (2, 8)])

    def size(text, **options):
        table = gf.EdgeTable(saved(text), ("user", 0), ("movie", 1), columns=[], **options)
        return gf.from_tables(edges={"rated": table}).edge.size

    with pytest.raises(ValueError, match=r"first row is a header.*skip=1"):
        size(f"{header}\n{rows}")
    assert size(f"{header}\n{rows}", skip=1) == size(rows) == 3
    assert size(f"ann{sep}9{sep}fine\n{rows}") == 4


def test_another_encoding():
    text = NODES.replace("Ann", "Zoë")
    for encoding in ("cp1252", "utf-16"):
        assert build(text.encode(encoding), encoding=encoding).node["name"][0] == "Zoë"


@pytest.mark.parametrize(
    ("cells", "field", "described", "values"),
    [
        (["1", "-2", "+3"], None, "int64", [1, -2, 3]),
        (["1", "2", "3", "4", "2.5"], None, "float64", [1, 2, 3, 4, 2.5]),
        (["9223372036854775807"], None, "int64", [2**63 - 1]),
        (["92233720368547758070", "92233720368547758071"], None, "text", None),
        (["01234", "00501", "0x1F"], None, "text", None),
        (["10001", "02134", "94103", "+4912345"], None, "text", None),
        (["1,5 2,5"], "vector", "float32[2]", [[1.5, 2.5]]),
        (["2024-01-01 03:00 PM"], None, "datetime64[us]", [dt.datetime(2024, 1, 1, 15)]),
        (["01234"], "number", "int64", [1234]),
        (["1e3", "-inf"], "float16", "float16", [1000, -np.inf]),
        (["12.0", ""], "int8", "int8 with gaps", [12, None]),
        (["1.5"], "bfloat16", "bfloat16", [1.5]),
        (["TRUE", "false", ""], None, "bool with gaps", [True, False, None]),
        (["yes", "0"], "bool", "bool", [True, False]),
        (["NA", "null", "x", "y", "z"], None, "text", None),
        (["1", "2"], "text", "text", None),
        (["b", "a", "", "b"], "category", "int32 of 2 categories with gaps", [1, 0, None, 1]),
        (["[1, 2.5]", "3 4", "5,6"], "vector", "float32[2]", [[1, 2.5], [3, 4], [5, 6]]),
        (["1 2", "", "3 4"], "vector", "int64[2] with gaps", [[1, 2], [None] * 2, [3, 4]]),
        (["1|2", "", "3"], {"sep": "|"}, "list of int64", [[1, 2], [], [3]]),
        (["['a', 'b']", "[]"], {"sep": ","}, "list of text", [["a", "b"], []]),
        (
            ["y|x", "y"],
            {"sep": "|", "kind": "category"},
            "list of int32 of 2 categories",
            [[1, 0], [1]],
        ),
        (["1365029107", "5.0"], "time", "int64", [1365029107, 5]),
        (["01/02/2024"], {"format": "%m/%d/%Y"}, "datetime64[us]", [dt.datetime(2024, 1, 2)]),
        (["1970-01-01 00:00:00.000000001"], "time", "datetime64[ns]", [1]),
        (
            ["1/2/2024 3:04 PM", "", "3/2/2024 15:04", "13/2/2024"],
            None,
            "datetime64[us] with gaps",
            [
                dt.datetime(2024, 2, 1, 15, 4),
                None,
                dt.datetime(2024, 2, 3, 15, 4),
                dt.datetime(2024, 2, 13),
            ],
        ),
    ],
)
def test_cells(cells, field, described, values, out):
    got = column(cells, field, out=out)
    assert (got.describe(), got.read().tolist()) == (described, values or cells)


def test_a_cell_far_down_decides_the_type(out):
    assert column(["1"] * 1500 + ["0.5"], out=out).values[-2:].tolist() == [1, 0.5]
    assert column(["1,234"] * 1500 + ["0,5"], out=out).values[-2:].tolist() == [1.234, 0.5]


def test_decimal_settles_an_ambiguous_column():
    assert column(["1.234"], sep=";", decimal=",").values.tolist() == [1234]
    assert column(["1.234"], sep=";", decimal=".").values.tolist() == [1.234]
    assert column(["1.234"]).values.tolist() == [1.234]


def test_typed_columns_keep_their_types(out):
    table = pa.table(
        {
            "id": pa.array([5, 2**63 + 1], pa.uint64()),
            "half": np.float16([1, 2]),
            "code": ["1", "2"],
            "kind": pa.array(["q", "p"]).dictionary_encode(),
            "embedding": pa.array([[1, 2], None], pa.list_(pa.float32())),
            "tokens": [[1], [2]],
            "tags": [["a"], None],
            "at": pa.array([0, 1], pa.timestamp("s", "Asia/Tokyo")),
            "day": [dt.date(2020, 1, 1), None],
        }
    )
    nodes = gf.from_tables({"node": gf.NodeTable(table, "id")}, out=out).node
    assert nodes.describe() == {
        "half": "float16",
        "code": "text",
        "kind": "int32 of 2 categories",
        "embedding": "float32[2]",
        "tokens": "list of int64",
        "tags": "list of text with gaps",
        "at": "datetime64[s]",
        "day": "datetime64[D] with gaps",
    }
    assert nodes.keys.tolist() == [5, 2**63 + 1] and nodes["at"].view("i8").tolist() == [0, 1]
    assert np.array_equal(nodes["embedding"], [[1, 2], [np.nan] * 2], equal_nan=True)


def test_stacks_and_files_beside_the_table(out):
    np.save("x.npy", np.asfortranarray(np.arange(6, dtype=np.float16).reshape(3, 2)))
    columns = {
        "both": ["score", "Age"],
        "ints": gf.Field(["age", "age"], dtype="int16"),
        "x": {"file": "x.npy"},
        "y": gf.Field(file=saved("1\n\n0\n", "y.txt")),
    }
    nodes = build(columns=columns, out=out).node
    expected = np.float32([[1.5, 31], [1234.25, np.nan], [np.nan, 5]])
    assert np.array_equal(nodes["both"], expected, equal_nan=True) and nodes["both"].dtype == "f4"
    assert nodes["ints"].tolist() == [[31, 31], [None, None], [5, 5]]
    assert (nodes["x"].tolist(), nodes["x"].dtype) == ([[0, 1], [2, 3], [4, 5]], np.float16)
    assert nodes["y"].tolist() == [1, None, 0]


def test_integer_keys_meet_text_keys_as_written():
    nodes = {"node": gf.NodeTable({"id": [7, 8]}, "id")}
    graph = gf.from_tables(nodes, {"edge": gf.EdgeTable(saved("a,b\n8,7\n"), "a", "b")})
    assert (graph.node.keys.tolist(), graph.edge.src.tolist()) == (["7", "8"], [1])
    with pytest.raises(ValueError, match="'007' is not a key"):
        gf.from_tables(nodes, {"edge": gf.EdgeTable(saved("a,b\n8,007\n"), "a", "b")})


def test_relations_and_several_keys_a_cell(out):
    table = saved("x\tlikes\ty|z\t1\ny\thates\tx\t2\nz\tlikes\t\t3\nz\tlikes\tx\t4\n")
    edges = gf.EdgeTable(table, 0, 2, relation=1, dst_sep="|", reverse="rev_{}")
    graph = gf.from_tables(edges={"triples": edges}, out=out)
    assert list(graph.edges) == ["hates", "rev_hates", "likes", "rev_likes"]
    likes, keys = graph.edges["likes"], graph.node.keys
    assert (keys[likes.src].tolist(), keys[likes.dst].tolist()) == (list("xxz"), list("yzx"))
    assert likes["column3"].tolist() == [1, 1, 4]


def test_dropping_is_explicit_and_counted(out):
    edges = "a,b,at,w\nc,7,1,1\nc,nobody,2,2\n,7,3,3\nc,7,,4\n7,c,5,5\nghost,7,6,oops\n"
    with pytest.warns(gf.DroppedEdgesWarning, match="dropped 4 rows of 'edge'.*nobody") as caught:
        graph = build(edges=edges, out=out, edge_options={"time": "at", "bad_rows": "drop"})
    assert caught[0].message.count == 4
    assert graph.edge["w"].tolist() == graph.edge["at"].tolist() == [1, 5]
    assert graph.edge.src.tolist() == [2, 1] and graph.edge["w"].dtype == np.int64


def test_tabs_without_quoting_and_names_that_differ_in_case():
    table = gf.NodeTable(saved('id\tT\tt\na\t"Heroes" of x\t2\nb\t12"\t3\n'), "id", quote="")
    nodes = gf.from_tables({"node": table}).node
    assert (nodes["T"].tolist(), nodes["t"].tolist()) == (['"Heroes" of x', '12"'], [2, 3])


def test_frames_as_people_have_them():
    level = pd.Categorical(["high", "low", "low"], ["low", "mid", "high"], ordered=True)
    people = pd.DataFrame({"id": [1, 2, 3], "level": level, "junk": [1, "a", None]}).iloc[[2, 0, 1]]
    for table in (
        gf.NodeTable(people, "id", columns=["level"]),
        gf.NodeTable(people[["id", "level"]], "id"),
    ):
        (got,) = gf.from_tables({"node": table}).node.columns.values()
        assert (got.values.tolist(), got.vocabulary.tolist()) == ([0, 2, 0], ["low", "mid", "high"])
    nodes = gf.from_tables({"node": gf.NodeTable({"id": [1, 2], "x": np.eye(2)}, "id")}).node
    assert np.array_equal(nodes["x"], np.eye(2))


@pytest.mark.parametrize(
    ("values", "make"),
    [
        ([2**53 + 1, None], lambda v: pd.Series(v, dtype="Int64")),
        ([2**53 + 1, None], pl.Series),
        ([2**53 + 1, None], pa.array),
        ([True, None], lambda v: pd.Series(v, dtype="boolean")),
        ([dt.datetime(2020, 1, 2), None], list),
        ([dt.datetime(2020, 1, 2), None], lambda v: pd.Series(v).dt.tz_localize("UTC")),
    ],
)
def test_frame_columns_with_gaps_are_graph_columns_too(values, make):
    assert gf.NodeSet(2, {"v": make(values)})["v"].tolist() == values


def test_a_table_without_rows(out):
    graph = build(edges="a,b,w,at\n", out=out, edge_options={"time": "at"})
    assert graph.edge.size == 0 and graph.node.size == 3


def test_names_and_paths_stay_text(folder):
    name = "x'); DROP TABLE t; -- \"[1]*$a?"
    (folder / name).mkdir()
    (folder / "k=v").mkdir()
    quoted = '"' + name.replace('"', '""') + '"'
    for path, text in {
        f"{name}/{name}.csv": f"{quoted},v\nk,1\n",
        f"k=v/{name}.jsonl": json.dumps({name: "k", "v": 1}),
    }.items():
        nodes = gf.from_tables({name: gf.NodeTable(saved(text, path), name)}, out=f"{name}.gf").node
        assert (nodes.keys.tolist(), list(nodes)) == (["k"], ["v"])


@settings(max_examples=30)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=300, unique=True), st.randoms())
def test_any_keys_join(keys, random):
    pairs = {"a": random.choices(keys, k=400), "b": random.choices(keys, k=400)}
    for nodes in (None, {"node": gf.NodeTable({"id": keys}, "id")}):
        graph = gf.from_tables(nodes, {"edge": gf.EdgeTable(pairs, "a", "b")})
        assert graph.node.keys[graph.edge.src].tolist() == pairs["a"]
        assert graph.node.keys[graph.edge.dst].tolist() == pairs["b"]
        assert graph.node.keys.tolist() == (
            keys if nodes else list(dict.fromkeys(pairs["a"] + pairs["b"]))
        )


BAD_TABLES = {
    "n.csv, row 4, column 'id': '7' is a duplicate key (2 in all); give each node one row (the first is at n.csv, row 2)": lambda o: build(NODES + "7,,,,\nc,,,,\n", out=o),
    "n.csv, row 4, column 'id': an empty cell is not a key (1 in all)": lambda o: build(NODES + ",Di,,,\n", out=o),
    "e.csv, row 4, column 'b': '07' is not a key of 'node' (2 in all)": lambda o: build(edges=EDGES + "c,07,1\nc,d,1\n", out=o),
    "n.csv, row 4, column 'at': an empty cell is not a time (1 in all)": lambda o: build(NODES + "d,,,,\n", time="at", out=o),
    "n.csv, row 3, column 'at': '2021-02-30' is not a time": lambda o: build(NODES.replace("03-04", "02-30"), time="at", out=o),
    "n.csv, row 1, column 'score': '#DIV/0!' is not a number (1 in all)": lambda o: build(NODES.replace("1.5", "#DIV/0!"), out=o),
    "row 1,501, column 'v': 'x' is not a number": lambda o: column(["1"] * 1500 + ["x"], out=o),
    "looks like several rows": lambda o: build('id\tv\na\t"Al\nb\tx\nc\t12"\n', out=o),
    "could be cut at ',' or at 'whitespace'": lambda o: gf.from_tables(edges={"e": gf.EdgeTable(saved("1 2 0,5\n2 3 0,7"), 0, 1)}, out=o),
    "t.csv could be cut at": lambda o: gf.from_tables(edges={"e": gf.EdgeTable(saved("1 2 {'w': 1, 'c': 2}"), 0, 1)}, out=o),
    "could be cut at '::'": lambda o: gf.from_tables(edges={"e": gf.EdgeTable(saved("Gene::1 Gene::2"), 0, 1)}, out=o),
    "'24/01/31' could be 2031-01-24 00:00:00 or 2024-01-31": lambda o: column(["24/01/31"], out=o),
    "'2024-07-01 10:00:00 BST' is not a time": lambda o: column(["2024-07-01 10:00:00 BST"], "time", out=o),
    "holds 1700000001, which a float32 stack would change": lambda o: build("id,p,q\nc,1700000001,.5", columns={"x": ["p", "q"]}, out=o),
    "'9007199254740993' is not a number": lambda o: column(["1.0", "2.0", "9007199254740993"], "int64", out=o),
    "n.jsonl, row 2, column 'v': 'oops' is not": lambda o: build('{"id":1,"v":1}\n{"id":2,"v":"oops"}', name="n.jsonl", out=o),
    "column 'v' of the table of 'node' cannot be converted": lambda o: build(pd.DataFrame({"id": ["c"], "v": pd.cut([1], 2)}), out=o),
    "the time format is not valid": lambda o: column(["1"], {"format": "%Q"}, out=o),
    "encoding is 'ansi'": lambda o: build(encoding="ansi", out=o),
    "edges name the node set 'Node'": lambda o: gf.from_tables({"node": gf.NodeTable(size=1)}, {"e": gf.EdgeTable(saved(EDGES), "a", ("Node", "b"))}, o),
    "n.csv, line 5: 'd,Di' is not a row of 5 cells": lambda o: build(NODES + "d,Di\n", out=o),
    "n.csv, line 5: 'd,D,i,1,2,3' is not a row": lambda o: build(NODES + "d,D,i,1,2,3\n", out=o),
    "unterminated quote": lambda o: build(NODES.replace("Cy", '"Cy') + "d,,,,\n", out=o),
    "n.csv is not utf-8 text": lambda o: build(NODES.replace("Ann", "Zoë").encode("cp1252"), out=o),
    "n.csv is empty": lambda o: build("", out=o),
    "n.csv has no column 'id'; its header reads: 'key', 'v'": lambda o: build("key,v\n1,2\n", out=o),
    "2 columns called 'id'": lambda o: build("ID,Id\n1,2\n", out=o),
    "n.csv.gz cannot be read": lambda o: build(gzip.compress(NODES.encode())[:-20], name="n.csv.gz", out=o),
    "n.parquet cannot be read": lambda o: build(name="n.parquet", out=o),
    "n.jsonl cannot be read": lambda o: build('{"id": 1}\n{"id": ', name="n.jsonl", out=o),
    "give CSV, Parquet or JSON Lines": lambda o: build(name="n.zip", out=o),
    "'01/02/2024' could be 2024-02-01 00:00:00 or 2024-01-02": lambda o: column(["01/02/2024"], out=o),
    "'1,234' could be 1234.0 or 1.234": lambda o: column(["1,234"], out=o),
    "'1.234' could be 1.234 or 1234.0": lambda o: column(["1.234"], sep=";", out=o),
    "'300' does not fit int8": lambda o: column(["1", "300"], "int8", out=o),
    "'1.5' does not fit int32": lambda o: column(["1.5"], "int32", out=o),
    "'1e9' does not fit float16": lambda o: column(["1e9"], "float16", out=o),
    "row 3, column 'v': '5' does not hold 2 values": lambda o: column(["1 2", "3 4", "5"], "vector", out=o),
    "column 'name': 'Ann' is not": lambda o: build(columns={"x": ["name", "age"]}, out=o),
    "has 2 rows for a table of 3": lambda o: build(columns={"y": {"file": saved("1\n2\n")}}, out=o),
    "1.5 is not an exact whole number": lambda o: build({"id": [1.5]}, out=o),
    "both by name and by position": lambda o: build(columns={"x": 2}, out=o),
    "t.csv, line 2: '1,2' is not a row of 1": lambda o: gf.from_tables({"n": gf.NodeTable(saved("Title\n1,2\n"), 0, sep=",")}, out=o),
    "needs at least 2 columns": lambda o: gf.from_tables(edges={"e": gf.EdgeTable(saved("Title\n1,2\n"), 0, 1)}, out=o),
    "there is no file at nowhere*.csv": lambda o: gf.from_tables({"n": gf.NodeTable("nowhere*.csv", 0)}, out=o),
    "give src and dst as ('user', column)": lambda o: gf.from_tables(
        {"user": gf.NodeTable(saved(NODES, "n.csv"), "id")}, {"e": gf.EdgeTable(saved(EDGES), ("users", "a"), ("users", "b"))}, o
    ),
    "at least 750MB": lambda o: gf.from_tables({"n": gf.NodeTable(size=1)}, out=o, memory="100MB"),
    "unknown key 'knd'; did you mean 'kind'?": lambda o: column(["1"], {"knd": "text"}),
}  # fmt: skip


@pytest.mark.parametrize("message", BAD_TABLES)
def test_bad_tables_name_the_cause_and_leave_nothing(message, out, folder):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=re.escape(message)):
        BAD_TABLES[message](out)
    assert not [path for path in folder.iterdir() if path.is_dir()]


@pytest.mark.parametrize("cells", [[3, 1], [0.5, 2.25]], ids=str)
@pytest.mark.parametrize(
    "field",
    ["vector", {"sep": "|"}, {"sep": "|", "kind": "number"}, {"sep": "|", "kind": "category"}],
    ids=str,
)
def test_single_typed_numbers_split_as_those_of_a_text_file(cells, field):
    table = pa.table({"id": ["a", "b"], "v": cells})
    table.to_pandas().to_csv("t.csv", index=False)
    typed, text = (
        gf.from_tables({"node": gf.NodeTable(source, "id", columns={"v": field})})
        for source in (table, "t.csv")
    )
    assert contents(typed) == contents(text)
    if "category" not in str(field):
        assert typed.node["v"].tolist() == [[cell] for cell in cells]


def test_a_time_field_without_a_source_reads_the_column_time():
    table = gf.NodeTable({"id": [7], "time": [2]}, "id", time=gf.Field(unit="D"))
    nodes = gf.from_tables({"node": table}).node
    assert nodes.time == "time"
    assert nodes["time"] == [np.datetime64("1970-01-03")]


def test_some_files_may_list_destinations_where_others_have_one_a_cell(out):
    pq.write_table(pa.table({"a": [1, 2, 3], "b": [2, 3, 1], "w": [1, 2, 3]}), "e1.parquet")
    pq.write_table(pa.table({"a": [1, 2], "b": [[], [1, 2]], "w": [4, 5]}), "e2.parquet")
    pq.write_table(pa.table({"a": [3], "b": [3], "w": [6]}), "e3.parquet")
    graph = gf.from_tables(edges={"edge": gf.EdgeTable("e*.parquet", "a", "b")}, out=out)
    assert graph.node.keys_of(graph.edge.src).tolist() == [1, 2, 3, 2, 2, 3]
    assert graph.node.keys_of(graph.edge.dst).tolist() == [2, 3, 1, 1, 2, 3]
    assert graph.edge["w"].tolist() == [1, 2, 3, 5, 5, 6]


def test_the_checks_of_a_wide_table_do_not_open_its_file_for_each_column(monkeypatch):
    cells = {f"c{at}": [1, 2, 4] for at in range(100)}
    pq.write_table(pa.table({"id": ["p", "q", "Total"], "by": ["u"] * 3, **cells}), "n.parquet")
    opened = []
    parquet_file = pq.ParquetFile
    monkeypatch.setattr(
        pq, "ParquetFile", lambda *a, **k: opened.append(a) or parquet_file(*a, **k)
    )
    users = gf.NodeTable({"id": ["u"], "joined": [5]}, "id", time="joined")
    posts = gf.NodeTable("n.parquet", "id", links={"by": "user"})
    graph = gf.from_tables({"user": users, "post": posts})
    assert graph.nodes["post"]["time"].tolist() == [5, 5, 5]
    assert len(opened) < 20


def test_a_column_of_words_costs_no_query(monkeypatch):
    monkeypatch.delattr("graphfeed.tables.readings.in_duckdb")
    nodes = gf.from_tables({"node": gf.NodeTable(saved("id,name\n1,Ann\n2,Bo\n"), "id")}).node
    assert nodes["name"].tolist() == ["Ann", "Bo"]
