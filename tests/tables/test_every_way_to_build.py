"""Awkward tables give the same result, or the same stop, in memory, into a store and by command."""

import gzip
import json
import lzma
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import outcome_of

import graphfeed as gf
from graphfeed.cli.build import LAYOUTS


class Way:
    """Builds from tables that are described as in a YAML file."""

    def __init__(self, name, capsys):
        self.name = name
        self._capsys = capsys
        self._out = "g.gf" if name == "store" else None

    def nodes(self, path, key="id", **options):
        if self.name == "command":
            return self._by_yaml({"nodes": {"node": {"path": path, "key": key, **options}}}).node
        return gf.from_tables({"node": gf.NodeTable(path, key, **options)}, out=self._out).node

    def edges(self, text, src="a", dst="b", **options):
        Path("e.csv").write_text(text)
        if self.name == "command":
            table = {"path": "e.csv", "src": src, "dst": dst, **options}
            return self._by_yaml({"edges": {"edge": table}})
        table = gf.EdgeTable("e.csv", src, dst, **options)
        return gf.from_tables(edges={"edge": table}, out=self._out)

    def snap(self, text):
        Path("e.txt").write_text(text)
        return self.layout("snap", "e.txt")

    def layout(self, layout, path):
        if self.name == "command":
            return self._by_command(path, "--layout", layout)
        return LAYOUTS[layout](path, out=self._out)

    def _by_yaml(self, config):
        Path("g.yaml").write_text(json.dumps(config))
        return self._by_command("g.yaml")

    def _by_command(self, *arguments):
        outcome = outcome_of(self._capsys, ["build", *arguments, "-o", "g.gf"])
        if outcome.code:
            raise ValueError(outcome.err)
        return gf.open("g.gf")


@pytest.fixture(params=["memory", "store", "command"])
def way(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)
        yield Way(request.param, capsys)


def flip_byte(path, at):
    data = bytearray(Path(path).read_bytes())
    data[at] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize("suffix", ["zst", "gz", "bz2", "xz"])
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_compressed_file_cut_at_60_percent_stops(way, format, suffix):
    path = f"n.{format}.{suffix}"
    ids = np.random.default_rng(0).permutation(60_000)
    lines = ["id", *map(str, ids)] if format == "csv" else [f'{{"id": {each}}}' for each in ids]
    with lzma.open(path, "wb", preset=0) if suffix == "xz" else pa.output_stream(path) as file:
        file.write("\n".join(lines).encode())
    assert way.nodes(path).size == len(ids)
    os.truncate(path, os.path.getsize(path) * 6 // 10)
    with pytest.raises(ValueError, match=f"{path} cannot be read"):
        way.nodes(path)


@pytest.mark.parametrize("rows", [3, 100_000])
def test_a_wrong_gzip_checksum_stops(way, rows):
    Path("n.csv.gz").write_bytes(gzip.compress("\n".join(["id", *map(str, range(rows))]).encode()))
    flip_byte("n.csv.gz", -8)
    with pytest.raises(ValueError, match=r"cannot be read.*data check"):
        way.nodes("n.csv.gz")


def test_a_wrong_parquet_checksum_stops(way):
    table = pa.table({"id": np.arange(1000), "x": np.ones(1000)})
    plain = {"compression": "none", "use_dictionary": False}
    pq.write_table(table, "n.parquet", write_page_checksum=True, **plain)
    flip_byte("n.parquet", 12_000)
    with pytest.raises(ValueError, match=r"n.parquet cannot be read.*checksum"):
        way.nodes("n.parquet")


def write_int96(path, **columns):
    size = len(next(iter(columns.values())))
    table = pa.table({"id": np.arange(size), **columns})
    plain = {"compression": "none", "use_dictionary": False, "store_schema": False}
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, **plain)


def test_each_int96_column_gets_a_unit_that_holds_it(way):
    fine = np.array(["1960-01-01T00:00:00.000000001", "NaT", "2020-01-01"], "M8[ns]")
    late = np.array(["9999-12-31", "2020-01-01T00:00:00.000001", "0001-01-01"], "M8[us]")
    write_int96("n.parquet", fine=fine, late=late)
    nodes = way.nodes("n.parquet")
    assert nodes["fine"][[0, 2]].tolist() == fine[[0, 2]].tolist()
    assert nodes["late"].tolist() == late.tolist()


def test_int96_times_that_no_unit_holds_stop(way):
    write_int96("n.parquet", t=np.array([1, 86_400 * 10**9], "M8[ns]"))
    julian_1970 = 2_440_588
    second_day, year_9999 = (np.int32(julian_1970 + day).tobytes() for day in (1, 2_932_896))
    Path("n.parquet").write_bytes(Path("n.parquet").read_bytes().replace(second_day, year_9999))
    with pytest.raises(ValueError, match="no unit holds them all"):
        way.nodes("n.parquet")
    assert way.nodes("n.parquet", columns=[]).size == 2


@pytest.mark.parametrize("source", ["parts", "parts/part.*"])
def test_numbered_parts_line_up_with_an_array_and_their_index_is_no_column(way, source):
    os.mkdir("parts")
    for at in range(12):
        pd.DataFrame({"id": [at], "v": [at]}, [at % 3]).to_csv(f"parts/part.{at}")
    np.save("x.npy", np.arange(12))
    nodes = way.nodes(source, columns={"x": {"file": "x.npy"}})
    assert nodes.keys.tolist() == [str(x) for x in nodes["x"]]
    assert list(way.nodes(source)) == ["v"]


def test_an_index_that_was_read_back_is_no_column_but_labels_are(way):
    pd.DataFrame({"id": ["a", "b"]}).to_csv("n.csv")
    pd.read_csv("n.csv").to_csv("n.csv")
    assert list(way.nodes("n.csv")) == []
    pd.DataFrame({"id": ["a", "b"]}, ["red", "blue"]).to_csv("n.csv")
    assert way.nodes("n.csv")["column0"].tolist() == ["red", "blue"]


def test_a_named_range_index_in_parquet_is_a_column(way):
    frame = pd.DataFrame({"v": [1.5, 2, 3]}, pd.RangeIndex(10, 4, -2, name="id"))
    frame.to_parquet("n.parquet")
    nodes = way.nodes("n.parquet")
    assert (nodes.keys.tolist(), nodes["v"].tolist()) == ([10, 8, 6], [1.5, 2, 3])


@pytest.mark.parametrize("source", ["run=1/t", "run=1/t/*/*/*", "run=1/t/**/*.parquet"])
def test_folders_with_one_value_give_columns(way, source):
    table = pa.table({"id": [1, 2], "day": [5, 5], "shop": ["007", "a/b"]})
    pq.write_to_dataset(table, "run=1/t", ["day", "shop"])
    Path("run=1/t/_SUCCESS").touch()
    nodes = way.nodes(source)
    assert {name: nodes[name].tolist() for name in nodes} == {"day": [5, 5], "shop": ["007", "a/b"]}


def test_folders_of_text_files_give_columns_and_empty_parts_are_skipped(way):
    os.makedirs("t/day=5")
    Path("t/day=5/0.csv").write_text("id\n")
    Path("t/day=5/1.csv").write_text("id\na\n")
    Path("t/day=5/2.csv").touch()
    assert way.nodes("t")["day"].tolist() == [5]


def test_delta_lake_gives_live_rows(way):
    import deltalake

    deltalake.write_deltalake(
        "t", pa.table({"id": [1, 2, 3], "day": [5, 5, 5]}), partition_by="day"
    )
    deltalake.DeltaTable("t").delete("id = 2")
    nodes = way.nodes("t")
    assert (nodes.keys.tolist(), nodes["day"].tolist()) == ([1, 3], [5, 5])


def test_a_spreadsheet(way):
    pd.DataFrame({"id": [1, 2], "v": [0.5, 2]}).to_excel("n.xlsx")
    nodes = way.nodes("n.xlsx")
    assert (nodes.keys.tolist(), list(nodes), nodes["v"].tolist()) == (["1", "2"], ["v"], [0.5, 2])


def test_a_json_object_keyed_by_id_stops(way):
    Path("n.json").write_text(json.dumps({str(at): [at] for at in range(30_000)}))
    with pytest.raises(ValueError, match="one JSON object"):
        way.nodes("n.json")


def test_a_totals_row_stops(way):
    Path("n.csv").write_text("id,spend\nann,1\nbo,2\nTotal,3\n")
    with pytest.raises(ValueError, match="totals row"):
        way.nodes("n.csv")


@pytest.mark.parametrize("word", ["NULL", "null", "\\N", "NA"])
def test_a_null_end(way, word):
    text = f"a,b\n1,{word}\n2,1\n"
    with pytest.raises(ValueError, match="null="):
        way.edges(text)
    graph = way.edges(text, null=word)
    assert (graph.node.keys.tolist(), graph.edge.size) == (["1", "2"], 1)


def test_keys_as_pandas_and_r_write_them_and_a_repeated_header(way):
    with pytest.raises(ValueError, match=r"'2' and '2\.0'"):
        way.edges("a,b\n1,2.0\n2,3.0\n")
    assert way.edges("a,b\n1,2\na,b\n2,3\n").node.keys.tolist() == ["1", "2", "3"]
    assert way.edges('"a" "b"\n"1" "2"\n', 0, 1).node.keys.tolist() == ["a", "1", "b", "2"]
    assert way.snap('"from" "to"\n"x" "y"\n').node.keys.tolist() == ["x", "y"]
    assert way.snap("from,to\n0,1\nfrom,to\n1,2\n").node.size == 3


def test_times_with_fractions_and_whole_floats(way):
    times = way.edges("a,b,t\n1,2,1289241911.72836\n2,3,1289241912\n", time="t").edge["t"]
    assert times.astype(str).tolist() == [
        "2010-11-08T18:45:11.728360",
        "2010-11-08T18:45:12.000000",
    ]
    assert way.edges("a,b,t\n1,2,5.0\n2,3,1e3\n", time="t").edge["t"].tolist() == [5, 1000]


@pytest.mark.parametrize("bad_rows", ["error", "drop"])
@pytest.mark.parametrize("code", ["SW1 8JR", "98122-1234", "1012 AB"])
def test_postcodes_that_nobody_named_cost_no_edge(way, code, bad_rows):
    graph = way.edges(f"a,b,zip\n1,2,98122\n2,3,98401\n3,1,{code}\n", bad_rows=bad_rows)
    assert graph.edge["zip"].tolist() == ["98122", "98401", code]


def test_no_column_that_nobody_named_drops_a_row(way):
    text = "a,b,x,on\n1,2,0.5,2020-01-01\n2,3,1.5,2020-01-02\n3,1,two,never\n"
    edges = way.edges(text, bad_rows="drop").edge
    assert (edges["x"].tolist(), edges["on"].tolist()[2]) == (["0.5", "1.5", "two"], "never")


def test_edge_lists(way):
    assert way.snap("from,to\n0,1\n1,2\n").node.size == 3
    assert way.snap("0, 1\n1, 0\n").node.keys.tolist() == ["0", "1"]
    assert way.snap("# Undirected graph\n0 1\n").edge.undirected
    assert list(way.snap("% bip unweighted\n1 1\n").nodes) == ["left", "right"]
    with pytest.raises(ValueError, match="check_count=False"):
        way.snap("# Nodes: 3 Edges: 5\n0 1\n1 2\n")


@pytest.mark.parametrize(
    ("name", "rows", "count"), [("bace", "0,1\n1,2\n", 4), ("collab", "0,1\n1,0\n", 4)]
)
def test_ogb_rows_go_both_ways(way, name, rows, count):
    os.makedirs(f"{name}/raw")
    files = {"edge": rows, "edge_year": "2001\n2015\n", "num-node-list": "3", "num-edge-list": "2"}
    for file, text in files.items():
        Path(f"{name}/raw/{file}.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert way.layout("ogb", name).edge.directed().size == count
    os.rename(name, "mine")
    with pytest.raises(ValueError, match="undirected=True"):
        way.layout("ogb", "mine")


def test_matrix_market_with_one_percent_sign_in_an_xz_file(way):
    text = b"%MatrixMarket matrix coordinate real general\n2 2 1\n2 1 0.5\n"
    Path("m.mtx.xz").write_bytes(lzma.compress(text))
    edges = way.layout("mtx", "m.mtx.xz").edge
    assert (edges.src.tolist(), edges.dst.tolist(), edges["weight"].tolist()) == ([1], [0], [0.5])


@pytest.mark.parametrize(("weights", "count"), [("positive", 4), ("multisigned", 4), ("signed", 2)])
def test_both_orders_of_a_pair_are_two_edges_in_a_multigraph(way, weights, count):
    edges = way.snap(f"% sym {weights}\n1 2 1\n2 1 1\n").edge
    assert (edges.size, edges.directed().size) == (2, count)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_wide_table_takes_no_longer_a_column_than_a_narrow_one(way, format):
    def seconds_a_column(width):
        values = np.random.default_rng(0).normal(size=(300, width)).round(4)
        frame = pd.DataFrame(values).add_prefix("c").rename_axis("id").reset_index()
        getattr(frame, f"to_{format}")(f"n.{format}", index=False)
        began = os.times().user
        nodes = way.nodes(f"n.{format}")
        seconds = os.times().user - began
        assert np.array_equal(np.stack([nodes[name] for name in nodes], 1), values)
        return seconds / width

    assert seconds_a_column(2000) < 3 * seconds_a_column(200) + 1e-3


def test_a_wide_text_file_is_read_by_the_rules_of_a_narrow_one(way):
    header = ";".join(["id", *(f"c{at}" for at in range(500))])
    row = ";1,5" * 500
    text = f'A title\r\n\r\n{header}\r\n"é;1"{row}\r\n\r\n;;\r\n{header}\r\nb{row}\r\n'
    Path("n.csv").write_text(text, "utf-8-sig", newline="")
    nodes = way.nodes("n.csv")
    assert (nodes.keys.tolist(), nodes["c499"].tolist()) == (["é;1", "b"], [1.5, 1.5])
    Path("n.csv").write_text(f"{text}c;1\r\n", newline="")
    with pytest.raises(ValueError, match=r"n.csv.*Expected 501 columns, got 2"):
        way.nodes("n.csv")
