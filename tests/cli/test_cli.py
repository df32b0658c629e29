import os
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import run_command

import graphfeed as gf
from graphfeed.store import manifest

YAML = """
nodes:
  movie: {path: movies.csv, key: movie_id, columns: {genres: {kind: category, sep: "|"}, x: {file: x.npy}}}
edges:
  rated: {path: ratings.csv, src: [user, user_id], dst: [movie, movie_id], time: on, reverse: rated_by}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    os.mkdir("data")
    Path("data/graph.yaml").write_text(YAML)
    Path("data/movies.csv").write_text("movie_id,genres\n01,a|b\n<b>[red],b\n")
    Path("data/ratings.csv").write_text(
        "user_id,movie_id,stars,on\nann,01,5,2020-01-01\nbo,01,3,2020-05-06\nbo,<b>[red],4,2020-03-01\n"
    )
    np.save("data/x.npy", np.eye(2))

    run = partial(run_command, capsys)
    run("build data/graph.yaml -o g.gf")
    return run


def test_build_from_yaml(run):
    result = run("build data/graph.yaml -o g.gf --json")
    assert (result["nodes"], result["edges"]) == (
        {"movie": 2, "user": 2},
        {"rated": 3, "rated_by": 3},
    )
    assert gf.open("g.gf").nodes["movie"]["genres"].tolist() == [[0, 1], [1]]


def test_build_from_one_table(run):
    assert "stars: int64" in run(
        "build data/ratings.csv --src USER_ID --dst movie_id --time on -o e.gf"
    )
    Path("e.txt").write_text("a b\nb c\n")
    run("build e.txt --no-header --src 0 --dst 1 --undirected -o e.gf")
    assert gf.open("e.gf").node.keys.tolist() == ["a", "b", "c"] and gf.open("e.gf").edge.undirected
    assert run("build e.txt --layout snap -o e.gf --json")["edges"] == {"edge": 2}
    Path("e.csv").write_text("a,b\nx,y\nx,\n")
    assert run("build e.csv --src a --dst b --drop-bad-rows -o e.gf --json")["dropped"] == {
        "edge": 1
    }


def test_info(run):
    rated = run("info g.gf --json")["edges"]["rated"]
    assert rated["time"] == {"column": "on", "first": "2020-01-01", "last": "2020-05-06"}
    assert [each["nodes"] for each in rated["in_degree"]["histogram"]] == [0, 1, 1]
    printed = run("info g.gf")
    assert all(text in printed for text in ("movie: 2 nodes", "float64[2]", "2-3", "max 2"))


def test_check_finds_a_changed_value(run):
    assert run("check g.gf --json")["ok"] and "is whole" in run("check g.gf")
    (file,) = Path("g.gf").glob("*stars*")
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    assert file.name in run("check g.gf", code=1)


@pytest.mark.parametrize(
    "part", ["in.neighbors", "in.ids", "in.indptr", "keys.offsets", "genres.values"]
)
def test_check_finds_a_wrong_structure_behind_right_checksums(run, part):
    entries = manifest.read(Path("g.gf"))
    name = next(name for name in entries["arrays"] if part in name)
    array = np.load(f"g.gf/{name}")
    array[1] += 7 if "genres" in part or "keys" in part else -1
    array[1] *= 3 if "keys" in part else 1
    np.save(f"g.gf/{name}", array)
    entries["arrays"][name]["xxh3"] = manifest.checksum(array)
    Path("g.gf/manifest.json").write_bytes(manifest.encode(entries))
    assert "is damaged in" in run("check g.gf", code=1)


def test_show(run):
    printed = run("show g.gf --set user --seed bo --fanouts -1,-1")
    assert "movie <b>[red]  hop 1, rated_by" in printed and "user ann  hop 2, rated" in printed
    words = {element.text for element in ElementTree.parse("g.gf.svg").iter()}
    assert {"bo", "ann", "<b>[red]", "movie", "rated_by", "hop 2"} <= words
    assert (
        run("show g.gf --set movie --seed 01 -o m.svg --json")["seed"]["reached"][0]["key"] == "ann"
    )


def test_a_small_batch_draws_itself_in_a_notebook(run):
    batch = gf.NodeTask(gf.open("g.gf"), {"user": [1]}, gf.Neighbors([2]), time="all").take([0])
    page = ElementTree.fromstring(f"<div>{batch._repr_html_()}</div>")
    assert [part.tag.split("}")[-1] for part in page] == ["table", "svg"]


def test_bench(run):
    result = run("bench g.gf --set user --fanouts -1 --seconds 0.05 --json")
    assert result["rows"]["rated_by"] == {"mean": 3, "max": 3} and result["seconds"]["sample"] > 0
    assert "gathering columns" in run("bench g.gf --set user --seconds 0.05")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("info nowhere", "there is no store at"),
        ("info data", "is not a graphfeed store"),
        ("build data/graph.yaml -o data", "left as it is"),
        ("build data/graph.yaml --src a -o g.gf", "do not apply: src"),
        ("build data/ratings.csv -o g.gf", "give --src and --dst"),
        ("build data/ratings.csv --src a --dst stars -o g.gf", "has no column 'a'"),
        ("build nowhere.yaml -o g.gf", "nowhere.yaml"),
        ("build data --layout tux -o g.gf", "no layout 'tux'"),
        ("show g.gf", "give --set"),
        ("show g.gf --set user --seed zed", "unknown key 'zed'"),
        ("bench g.gf --set user --fanouts a", "--fanouts is 'a'"),
    ],
)
def test_errors_have_no_traceback(run, command, message):
    printed = run(command, code=1)
    assert printed.startswith("error: ") and message in printed
    assert message in run(f"{command} --json", code=1)["error"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("time:", "tim:"), "edges.rated has the unknown key 'tim'; did you mean 'time'?"),
        (("nodes:", "node:"), "unknown key 'node'"),
        (("key: movie_id", "key: a, key: b"), "duplicate key"),
        (("[user, user_id]", "[user]"), "give (node set, column)"),
    ],
)
def test_bad_yaml(run, change, message):
    Path("data/graph.yaml").write_text(YAML.replace(*change))
    assert message in run("build data/graph.yaml -o g.gf", code=1)


@pytest.mark.parametrize("command", ["demo", "build", "info", "check", "show", "bench"])
def test_help_has_examples(run, command):
    assert f"graphfeed {command}" in run(f"{command} --help").split("Examples:")[1]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_seed_table_may_be_of_any_kind(run, suffix):
    graph = gf.Graph({"node": gf.NodeSet(3, keys=["a", "b", "c"])})
    graph.save("keyed.gf")
    table = pl.DataFrame({"ID": ["c", "a"], "Node_id": ["c", "a"], "label": [1, 0]})
    getattr(table, f"write_{suffix.replace('jsonl', 'ndjson')}")(f"s.{suffix}")
    run(f"sample keyed.gf --fanouts 2 --seeds s.{suffix} -o out/r")
    assert gf.read_tfgnn("out/r").take([0, 1]).seed.keys.tolist() == ["c", "a"]
    seed = gf.agl_task(graph, f"s.{suffix}", gf.Neighbors([])).take([0, 1]).seed
    assert (seed.keys.tolist(), seed["label"].tolist()) == (["c", "a"], [1, 0])
    Path("s.xlsx").write_bytes(b"PK\x03\x04\x80")
    assert "as a spreadsheet" in " ".join(
        run("sample keyed.gf --fanouts 2 --seeds s.xlsx -o o", 1).split()
    )


def test_the_ends_of_one_table_may_be_two_node_sets(run):
    Path("r.csv").write_text("user_id,movie_id\n1,1\n1,2\n2,1\n3,1\n")
    ends = "--src user:user_id --dst movie:movie_id"
    result = run(f"build r.csv {ends} --reverse seen_by -o r.gf --json")
    assert (result["nodes"], result["shared_keys"]) == ({"user": 3, "movie": 2}, None)
    assert result["edges"] == {"edge": 4, "seen_by": 4}
    assert "reverse= is --reverse" in run(f"build r.csv {ends} --undirected -o r.gf", code=1)
    assert "no column 'usr'" in run("build r.csv --src a:usr --dst b:movie_id -o r.gf", code=1)
    assert "share 2 of 3 keys" in run("build r.csv --src user_id --dst movie_id -o r.gf")
    by_position = "build r.csv --no-header --skip 1 --src a:0 --dst b:1 -o r.gf --json"
    assert run(by_position)["nodes"] == {"a": 3, "b": 2}


def test_a_columns_own_name_may_hold_a_colon(run):
    Path("e.csv").write_text("from:id,:END_ID\n1,2\n")
    assert run("build e.csv --src from:id --dst :END_ID -o e.gf --json")["nodes"] == {"node": 2}


def test_columns_can_be_chosen_and_typed(run):
    Path("e.csv").write_text("s,d,zip,w,junk\na,b,98122,1,x\nb,c,98401,2,y\nc,a,SW1 8JR,3,z\n")
    build = "build e.csv --src s --dst d -o e.gf"
    run(f"{build} --columns zip:text,w:float32")
    edges = gf.open("e.gf").edge
    assert (list(edges), edges["w"].dtype) == (["zip", "w"], np.float32)
    assert edges["zip"].tolist() == ["98122", "98401", "SW1 8JR"]
    run(f"{build} --columns=")
    assert list(gf.open("e.gf").edge) == []
    run("build e.csv --no-header --skip 1 --src 0 --dst 1 --columns 3 -o e.gf")
    assert gf.open("e.gf").edge["column3"].tolist() == [1, 2, 3]
    assert "give a dtype or one of" in run(f"{build} --columns zip:txt", code=1)


def test_a_layouts_errors_name_their_flags(run):
    Path("e.txt").write_text("# Undirected graph\n# Nodes: 3 Edges: 5\n0 1\n1 2\n")
    assert "is --no-check-count" in run("build e.txt --layout snap -o e.gf", code=1)
    run("build e.txt --layout snap --no-check-count -o e.gf")
    assert gf.open("e.gf").edge.undirected
    run("build e.txt --layout snap --no-check-count --directed -o e.gf")
    assert not gf.open("e.gf").edge.undirected
    os.makedirs("mine/raw")
    for name, text in {"edge": "0,1", "num-node-list": "2", "num-edge-list": "1"}.items():
        Path(f"mine/raw/{name}.csv").write_text(text)
    assert "undirected=False is --directed" in run("build mine --layout ogb -o e.gf", code=1)
    assert run("build mine --layout ogb --directed -o e.gf --json")["edges"] == {"edge": 1}


def aliases(levels, copies):
    lines = [f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * copies)}]" for n in range(levels)]
    return "\n".join(["nodes:", "  a0: &a0 text", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("nodes: " + "[" * 100_000, "line 1: values are nested over", id="lists"),
        pytest.param("- " * 100_000, "nested over", id="dashes"),
        pytest.param(aliases(2000, 1), "nested over", id="a chain of aliases"),
        pytest.param(aliases(12, 9), "aliases repeat over", id="aliases of aliases"),
        pytest.param("nodes: &a [*a]", "names no value that ends above", id="a cycle"),
        pytest.param("? [[a]]\n: 1", "is not valid YAML", id="a list as a key"),
    ],
)
def test_runaway_yaml_stops_with_a_short_message(run, text, message):
    Path("bad.yaml").write_text(text)
    for layout in ("", "--layout graphbolt"):
        printed = run(f"build bad.yaml {layout} -o g.gf", code=1)
        assert message in printed and len(printed) < 300


def test_yaml_may_share_options_by_an_alias(run):
    Path("data/two.yaml").write_text(
        "edges:\n  a: &a {path: ratings.csv, src: user_id, dst: movie_id}\n"
        "  b: {<<: *a, undirected: true}\n"
    )
    assert run("build data/two.yaml -o g.gf --json")["edges"] == {"a": 3, "b": 3}


@pytest.mark.parametrize(
    "command",
    ["show t.gf --fanouts 2", "bench t.gf --seconds 0.01", "sample t.gf --fanouts 2 -o out/r"],
)
def test_a_set_can_be_called_timeless(run, command):
    days = np.array(["2020-01-01", "2030-01-01"], "M8[D]")
    nodes = gf.NodeSet(2, {"born": days[0] - np.array([0, 1])}, time="born")
    edges = gf.EdgeSet("node", [0, 1], "node", [1, 0], {"checked": days})
    gf.Graph({"node": nodes}, {"edge": edges}).save("t.gf")
    assert "timeless= is --timeless" in run(command, code=1)
    result = run(f"{command} --timeless edge --json")
    assert result.get("edges") == 1 or result.get("records") == 2 or result["rows"]["edge"]["max"]


def test_sample_withholds_columns(run):
    gf.Graph({"node": gf.NodeSet(2, {"x": [1, 2], "y": [0, 1]})}).save("t.gf")
    run("sample t.gf --fanouts 2 --withhold y -o out/r")
    assert list(gf.read_tfgnn("out/r").take([0]).nodes["node"]) == ["x"]


def test_a_build_of_only_bad_rows_leaves_no_store(run):
    Path("e.csv").write_text("a,b\nx,\ny,\n")
    assert "error: " in run("build e.csv --src a --dst b --drop-bad-rows -o e.gf", code=1)
    assert not list(Path().glob("*e.gf*"))


def test_one_of_several_sheets(run):
    with pd.ExcelWriter("e.xlsx") as book:
        pd.DataFrame({"a": [1], "b": [2]}).to_excel(book, sheet_name="old")
        pd.DataFrame({"a": [3], "b": [4]}).to_excel(book, sheet_name="new")
    assert "--sheet" in run("build e.xlsx --src a --dst b -o e.gf", code=1)
    run("build e.xlsx --src a --dst b --sheet new -o e.gf")
    assert gf.open("e.gf").node.keys.tolist() == ["3", "4"]


def test_null_ends_and_time_units(run):
    Path("e.csv").write_text("exported today\nid,boss,at\n1,NULL,0\n2,1,86400\n")
    build = "build e.csv --src id --dst boss --skip 1 --time at --time-unit s -o e.gf"
    assert "is --null" in run(build, code=1)
    assert run(f"{build} --no-null --json")["edges"] == {"edge": 2}
    table = "path: e.csv, src: id, dst: boss, skip: 1, time: at, time_unit: s"
    Path("one.yaml").write_text(f"edges: {{edge: {{{table}, null: NULL}}}}")
    Path("list.yaml").write_text(f"edges: {{edge: {{{table}, null: [NULL, -1]}}}}")
    for command in (f"{build} --null NULL", "build one.yaml -o e.gf", "build list.yaml -o e.gf"):
        run(command)
        graph = gf.open("e.gf")
        assert graph.node.keys.tolist() == ["1", "2"]
        assert list(graph.edge["at"]) == [np.datetime64("1970-01-02")]


def test_a_flag_that_would_do_nothing_is_refused(run):
    Path("water.xyz").write_text("2\n\nO 0 0 0\nH 0 0 1\n")
    assert "--memory can bound only" in run("build water.xyz --memory 1GB -o w.gf", code=1)
    for source in ("water.xyz", "data/graph.yaml", "data --layout tu"):
        assert "do not apply: no_header" in run(f"build {source} --no-header -o w.gf", code=1)
    assert not Path("w.gf").exists()


def test_memory_reaches_a_build_from_tables(run):
    assert "'lots'; give a size" in run("build data/graph.yaml --memory lots -o w.gf", code=1)
