"""Records at URLs, and the commands with URLs for all their paths."""

import json
import pickle

import numpy as np
import pytest
from commands import outcome_of
from helpers import contents, random_graph
from services import (
    WRITES,
    Bucket,
    empty_bucket,
    held,
    interrupted,
    made,
    put,
    web_server,
)

import graphfeed as gf
from graphfeed.remote.url import as_location

URL = "bucket://data/out"
GRAPH = random_graph(20, 80).with_columns({"edge": {"w": None}})
FORMATS = {"tfgnn": (gf.write_tfgnn, gf.read_tfgnn), "agl": (gf.write_agl, gf.read_agl)}


@pytest.fixture(autouse=True)
def bucket(monkeypatch, cache):
    empty_bucket(monkeypatch)


def task_of(seeds):
    return gf.NodeTask(GRAPH, list(seeds), gf.Neighbors([2]), labels="y")


def everything(records):
    return contents(records.take(range(len(records))))


@pytest.mark.parametrize("name", ["train", "train@3", "train@20"])
@pytest.mark.parametrize("form", FORMATS)
def test_the_files_and_the_task_are_those_of_a_folder(tmp_path, form, name):
    write, read = FORMATS[form]
    Bucket.needed_token = "token"
    write(task_of(range(20)), f"{URL}/{name}", storage_options={"token": "token"})
    write(task_of(range(20)), tmp_path / "out" / name)
    assert held() == {
        f"/data/out/{each.name}": each.read_bytes() for each in tmp_path.glob("out/*")
    }
    records = read(f"{URL}/{name}", storage_options={"token": "token"})
    expected = everything(read(tmp_path / "out" / name))
    assert everything(records) == everything(pickle.loads(pickle.dumps(records))) == expected
    if name == "train@3":
        with web_server(tmp_path) as server:
            assert everything(read(f"{server.url}/out/{name}")) == expected


@pytest.mark.parametrize(
    ("form", "old", "new", "read_as"),
    [
        ("tfgnn", "train@2", "train@2", "train@2"),
        ("tfgnn", "train", "train", "train"),
        ("agl", "train@3", "train@2", "train-*"),
        ("agl", "train@2", "train@2", ""),
    ],
)
def test_a_job_that_stops_at_any_step_is_never_read_in_part(form, old, new, read_as):
    write, read = FORMATS[form]
    write(task_of(range(6)), f"{URL}/{old}")
    start = dict(Bucket.store)
    whole = [read(f"{URL}/{read_as}").checksum]
    made()
    write(task_of(range(6, 14)), f"{URL}/{new}")
    steps = len(made(*WRITES))
    end = held()
    whole.append(read(f"{URL}/{read_as}").checksum)
    outcomes = []
    for step in range(steps):
        Bucket.store = dict(start)
        with interrupted(step, *WRITES):
            write(task_of(range(6, 14)), f"{URL}/{new}")
        try:
            outcomes.append(whole.index(read(f"{URL}/{read_as}").checksum))
        except (ValueError, FileNotFoundError) as error:
            assert "their upload was interrupted" in str(error) or "there is no file" in str(error)
            outcomes.append("refused")
        there = set(held())
        made()
        write(task_of(range(6, 14)), f"{URL}/{new}")
        assert not there & set(made("put_file")) and held() == end
    assert list(dict.fromkeys(outcomes)) == [0, "refused", 1]


@pytest.mark.parametrize("root", ["memory://records", "simplecache::memory://chained", "file://{}"])
def test_where_folders_are_real(tmp_path, root):
    url = f"{root.format(tmp_path)}/new/train"
    for count in (3, 2):
        gf.write_tfgnn(task_of(range(count)), f"{url}@{count}")
        assert len(gf.read_tfgnn(f"{url}@{count}")) == count
    assert len(list(as_location(url).parent.iterdir())) == 2 + 2


@pytest.mark.parametrize("form", FORMATS)
def test_large_records_are_fetched_and_indexed_once(cache, form):
    write, read = FORMATS[form]
    x = np.random.default_rng(0).random((20, 40_000), np.float32)
    graph = GRAPH.with_columns({"node": {"x": x}})
    write(gf.NodeTask(graph, None, gf.Neighbors([0])), f"{URL}/train@2")
    read(f"{URL}/train@2")
    kept = {*cache.glob("entries/*"), *cache.glob("checked/*")}
    made()
    assert (read(f"{URL}/train@2").take([19]).node["x"] == x[19]).all()
    assert [path for path in made("cat_file") if "-of-" in path] == []
    assert {*cache.glob("entries/*"), *cache.glob("checked/*")} == kept


def test_damage_names_the_url():
    gf.write_tfgnn(task_of(range(6)), f"{URL}/train@2")
    shard = "/data/out/train-00001-of-00002"
    data = held()[shard]
    put(shard, data[:20] + bytes([data[20] ^ 1]) + data[21:])
    records = gf.read_tfgnn(f"{URL}/train@2")
    with pytest.raises(gf.DamagedError, match=f"^bucket:/{shard}, record 0"):
        records.take(range(6))
    put(shard, b"")
    with pytest.raises(
        gf.DamagedError, match=f"^bucket:/{shard} does not hold.*delete {URL}/.train"
    ):
        gf.read_tfgnn(f"{URL}/train@2")
    del Bucket.store[shard]
    with pytest.raises(FileNotFoundError, match=f"the shard bucket:/{shard} is missing"):
        gf.read_tfgnn(f"{URL}/train@2")


def test_others_files_stay_as_they_do_in_a_folder():
    own = {"/data/out/graph_schema.pbtxt": b"other", "/data/out/test-00000-of-00001": b"1"}
    own["/data/out/folder/a"] = b"2"
    for name, content in own.items():
        put(name, content)
    with pytest.raises(FileExistsError, match=f"{URL}/graph_schema.pbtxt differs"):
        gf.write_tfgnn(task_of([0]), f"{URL}/train@2")
    with pytest.raises(IsADirectoryError, match=f"{URL}/folder is a folder"):
        gf.write_agl(task_of([0]), f"{URL}/folder")
    assert held() == own
    gf.write_agl(task_of([0]), f"{URL}/train@2")
    assert own.items() <= held().items()


SCHEMA = """
node_sets { key: "n" value { metadata { filename: "nodes.csv@2" } } }
edge_sets { key: "e" value { source: "n" target: "n" metadata { filename: "bucket://data/in/edges.csv" } } }
"""
SPEC = """
seed_op { op_name: "seed" node_set_name: "n" }
sampling_ops { op_name: "a" input_op_names: "seed" edge_set_name: "e" sample_size: 2 }
"""


def test_every_command_takes_urls(tmp_path, monkeypatch, capsys):
    files = {
        "edges.csv": "source,target\nx,y\ny,z\n",
        "nodes.csv-00000-of-00002": "id\nx\ny\n",
        "nodes.csv-00001-of-00002": "id\nz\n",
        "seeds.csv": "id\nx\nz\n",
        "graph.yaml": "edges: {edge: {path: edges.csv, src: source, dst: target}}",
        "schema.pbtxt": SCHEMA,
        "spec.pbtxt": SPEC,
    }
    for name, text in files.items():
        put(f"data/in/{name}", text.encode())
    monkeypatch.chdir(tmp_path)

    def run(command, code=0):
        words = command.replace("~", "bucket://me:secret@data").split()
        exit_code, out, err = outcome_of(capsys, words)
        assert exit_code == code and "secret" not in out + err, err
        return json.loads(out) if "--json" in command else out + err

    assert "at bucket://***@data/g.gf" in run(
        "build ~/in/edges.csv --src source --dst target -o ~/g.gf"
    )
    assert run("build ~/in/graph.yaml -o ~/g.gf --json")["store"] == "bucket://***@data/g.gf"
    assert run("build ~/in/edges.csv --layout snap -o ~/snap.gf --json")["edges"] == {"edge": 2}
    assert "3 nodes" in run("info ~/g.gf") and run("check ~/g.gf --json")["ok"]
    assert "g.gf.svg" in run("show ~/g.gf") and run("show ~/g.gf -o ~/g.svg")
    assert held()["/data/g.svg"] == (tmp_path / "g.gf.svg").read_bytes()
    assert run("bench ~/g.gf --fanouts 2 --batch-size 2 --json")
    assert "Wrote 2" in run(
        "sample ~/g.gf --fanouts 2 --seeds ~/in/seeds.csv --format agl -o ~/a/t@2"
    )
    assert len(gf.read_agl("bucket://data/a/t@2")) == 2
    run("sample ~/in/schema.pbtxt --spec ~/in/spec.pbtxt --seeds ~/in/seeds.csv -o ~/b/t@2 --json")
    assert gf.read_tfgnn("bucket://data/b/t@2").take([0]).nodes["n"].keys.tolist() == ["x", "y"]
    assert "no store at bucket://***@data/none" in run("info ~/none", code=1)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["cache", "g.gf.svg"]
