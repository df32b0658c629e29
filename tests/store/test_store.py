import json
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from helpers import ROOT, SEEDS, contents, digest, random_graph, run_python, typed_graph
from hypothesis import given, settings

import graphfeed as gf
from graphfeed.arrays.mapped_files import map_of
from graphfeed.store import manifest
from graphfeed.store.check import check_store

POSIX = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")


def every_kind():
    """A graph that uses each part of the format."""
    data = {
        "half": np.arange(8, dtype=np.float16).reshape(4, 2),
        "brain": np.arange(4).astype(ml_dtypes.bfloat16),
        "Text / é": ["a", None, "ü", ""],
        "tags": [["x"], [], ["y", "z"], []],
        "sparse": scipy.sparse.csr_array(np.eye(4)),
        "kind": gf.Column([0, 1, -1, 0], valid=[True, True, False, True], vocabulary=["p", "q"]),
        "none": np.zeros((4, 0)),
        "bond": [1, 0, 2, -1],
    }
    times = {"at": np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[s]")}
    return gf.Graph(
        {
            "a": gf.NodeSet(4, data, keys=["k", "l", "m", "n"], sizes=[2, 2], refs={"bond": "aa"}),
            "../b": gf.NodeSet(2, keys=[10, -7], sizes=[1, 1]),
        },
        {
            "aa": gf.EdgeSet("a", [1, 0, 2], "a", [0, 0, 3], undirected=True),
            "ab": gf.EdgeSet("a", [1, 0, 3], "../b", [0, 0, 1], times, time="at", reverse="ba"),
        },
        {"name": ["first", "second"]},
    )


def batches(graph):
    ids, time = (
        dict.fromkeys(graph.nodes),
        "all" if any(s.time for s in graph.sets.values()) else None,
    )
    return digest(gf.Loader(gf.NodeTask(graph, ids, gf.Neighbors([2, 2]), time=time), 3, threads=0))


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    "make",
    [
        every_kind,
        lambda: random_graph(5000, 40_000),
        lambda: gf.Graph.from_csc([0, 2, 3], [1, 0, 0]),
        lambda: gf.Graph.from_edges([], []),
    ],
)
def test_a_store_holds_the_whole_graph(make, tmp_path):
    graph = make()
    graph.save(tmp_path / "g.gf")
    opened = gf.open(tmp_path / "g.gf")
    assert contents(opened) == contents(graph) and batches(opened) == batches(graph)
    opened.save(tmp_path / "copy.gf")
    assert files_of(tmp_path / "copy.gf") == files_of(tmp_path / "g.gf")
    for file in (tmp_path / "g.gf").glob("*.npy"):
        np.load(file, allow_pickle=False)


def test_a_store_of_format_1_0_opens():
    assert contents(gf.open(ROOT / "tests/stores/format-1.0")) == contents(every_kind())


@settings(max_examples=25)
@given(SEEDS)
def test_random_graphs_and_their_batches_round_trip(tmp_path, seed):
    graph = typed_graph(np.random.default_rng(seed))
    task = gf.NodeTask(
        graph, {graph.edges["e0"].dst_set: [0, 0]}, gf.Neighbors([2, 2], disjoint=True)
    )
    for each in (graph, task.take([0, 1])):
        each.save(tmp_path / "g.gf")
        assert contents(gf.open(tmp_path / "g.gf")) == contents(each)


def test_opening_maps_the_files_and_pickles_as_a_path(tmp_path):
    random_graph(50_000).save(tmp_path / "g.gf")
    opened = gf.open(tmp_path / "g.gf")
    assert map_of(opened.node["x"])[0].path.startswith(str(tmp_path / "g.gf"))
    pickled = pickle.dumps(opened)
    assert len(pickled) < 500 and np.array_equal(pickle.loads(pickled).node["x"], opened.node["x"])
    random_graph().save(tmp_path / "g.gf")
    with pytest.raises(ValueError, match="was replaced"):
        pickle.loads(pickled)


def test_replacing_spares_open_graphs_and_other_files(tmp_path):
    path, old = tmp_path / "g.gf", random_graph(50_000)
    old.save(path)
    opened = gf.open(path)
    (path / "notes.npy").write_text("mine")
    every_kind().save(path)
    assert np.array_equal(opened.node["x"], old.node["x"])
    assert contents(gf.open(path)) == contents(every_kind())
    assert set(files_of(path)) == {*manifest.read(path)["arrays"], "manifest.json", "notes.npy"}
    assert [file.name for file in tmp_path.iterdir()] == ["g.gf"]


@pytest.mark.parametrize("name", ["", "thesis.txt", "manifest.json"])
def test_save_replaces_only_a_store(name, tmp_path):
    file = tmp_path / "target" / name
    file.parent.mkdir(exist_ok=True)
    file.write_text('{"mine": 1}')
    with pytest.raises(FileExistsError, match="left as it is"):
        every_kind().save(tmp_path / "target")
    assert file.read_text() == '{"mine": 1}' and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("path", [".", "", "../work", "../link", "..", "../.."])
@pytest.mark.parametrize("way", ["save", "out"])
def test_the_working_folder_is_never_replaced(path, way, tmp_path, monkeypatch):
    work = tmp_path / "project/work"
    work.mkdir(parents=True)
    work.with_name("link").symlink_to(work)
    monkeypatch.chdir(work)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(FileExistsError, match=r"working folder.*graph\.gf"):
        if way == "save":
            every_kind().save(path)
        else:
            gf.from_tables(edges={"edge": gf.EdgeTable("never-read.csv", "a", "b")}, out=path)
    assert work.samefile(".") and sorted(tmp_path.rglob("*")) == before


def test_a_store_is_replaced_from_inside_it(tmp_path, monkeypatch):
    random_graph().save(tmp_path / "g.gf")
    monkeypatch.chdir(tmp_path / "g.gf")
    every_kind().save(".")
    assert contents(gf.open(".")) == contents(every_kind())


def test_writers_and_readers_at_once(tmp_path):
    graphs = [random_graph(seed=seed) for seed in range(3)]
    graphs[0].save(tmp_path / "g.gf")

    def save_and_open(turn):
        graphs[turn % 3].save(tmp_path / "g.gf")
        return gf.open(tmp_path / "g.gf").edge["w"][0]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_open, range(40))) <= {graph.edge["w"][0] for graph in graphs}


KILLED = """
import itertools, os, shutil, sys
import graphfeed as gf
from helpers import contents, random_graph
path, old, new = sys.argv[1], random_graph(seed=1), random_graph(seed=2)
new.save(path)
for replacing in (False, True):
    for last in itertools.count():
        shutil.rmtree(path, ignore_errors=True)
        if replacing:
            old.save(path)
        if not os.fork():
            calls = itertools.count()
            sys.addaudithook(lambda event, _: event.startswith(("open", "os.")) and next(calls) == last and os._exit(9))
            new.save(path)
            os._exit(0)
        killed = os.wait()[1]
        if replacing or os.path.exists(path):
            assert contents(gf.open(path)) in [contents(new)] + [contents(old)] * replacing
        if not killed:
            break
    assert last > 10 and os.listdir(os.path.dirname(path)) == ["g.gf"]
"""


@pytest.mark.slow
@POSIX
def test_a_kill_at_any_file_operation_leaves_a_whole_store_or_none(tmp_path):
    run_python("-c", KILLED, tmp_path / "g.gf")
    assert contents(gf.open(tmp_path / "g.gf")) == contents(random_graph(seed=2))


@POSIX
def test_a_full_disk_leaves_the_old_store(tmp_path):
    import resource

    every_kind().save(tmp_path / "g.gf")
    big, limits = random_graph(50_000), resource.getrlimit(resource.RLIMIT_FSIZE)
    big.edge.adjacency()
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            big.save(tmp_path / "g.gf")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(gf.open(tmp_path / "g.gf")) == contents(every_kind())
    assert [file.name for file in tmp_path.iterdir()] == ["g.gf"]


DAMAGE = {
    "cut": lambda data: data[:-1],
    "emptied": lambda data: b"",
    "grown": lambda data: data + b"x",
    "header": lambda data: data[:20] + b"\xff" + data[21:],
    "flipped": lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:],
}


def use_all(graph):
    for edges in graph.edges.values():
        edges.adjacency()
    return contents(graph), batches(graph)


@pytest.mark.parametrize("damage", [*DAMAGE, "missing"])
def test_damage_to_any_file_is_reported_by_name(damage, tmp_path):
    every_kind().save(tmp_path)
    for name, data in files_of(tmp_path).items():
        if damage == "flipped" and ".none." in name:
            continue  # it has no values, only the blanks after its header
        (tmp_path / name).unlink()
        if damage != "missing":
            (tmp_path / name).write_bytes(DAMAGE[damage](data))
        with pytest.raises(ValueError, match=name):
            use_all(gf.open(tmp_path))
        (tmp_path / name).write_bytes(data)


def test_unverified_garbage_gives_errors_and_no_crash(tmp_path):
    every_kind().save(tmp_path)
    rng, refused = np.random.default_rng(0), 0
    for file in sorted(tmp_path.glob("*.npy")):
        original = np.load(file)
        if original.dtype.kind == "i":
            for value in (-1, 5, np.iinfo(original.dtype).max, np.iinfo(original.dtype).min):
                garbled = original.copy()
                garbled[rng.integers(len(garbled))] = value
                np.save(file, garbled)
                try:
                    graph = gf.open(tmp_path, verify=False)
                    batches(graph), graph.nodes["a"].lookup("k")
                    for edges in graph.edges.values():
                        edges.adjacency("out")
                except (ValueError, IndexError):
                    refused += 1
            np.save(file, original)
    assert refused > 50


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(version=[2, 0]), "version 2.0, newer"),
        (lambda m: m["nodes"]["a"].update(size=5), "is not valid"),
        (lambda m: m["edges"]["ab"].update(src_set="c"), "is not valid"),
        (lambda m: m["edges"]["ab"].update(dst_set="a"), "is not valid"),
        (lambda m: m.pop("nodes"), "is not valid"),
        (lambda m: m["arrays"].update({"../x.npy": {}}), "not the name of an array"),
    ],
)
def test_a_wrong_manifest_is_refused(edit, message, tmp_path):
    every_kind().save(tmp_path)
    entries = json.loads((tmp_path / "manifest.json").read_text())
    edit(entries)
    (tmp_path / "manifest.json").write_bytes(manifest.encode(entries))
    with pytest.raises(ValueError, match=message):
        gf.open(tmp_path)


def test_a_newer_minor_version_opens_and_no_store_is_named(tmp_path):
    every_kind().save(tmp_path)
    entries = {**manifest.read(tmp_path), "version": [1, 9], "more": 1}
    (tmp_path / "manifest.json").write_bytes(manifest.encode(entries))
    assert contents(gf.open(tmp_path)) == contents(every_kind())
    shutil.rmtree(tmp_path)
    with pytest.raises(FileNotFoundError, match="no store at"):
        gf.open(tmp_path)


def test_a_store_with_more_columns_pickles_as_its_path_and_those(tmp_path):
    random_graph(2000, 20_000).save(tmp_path / "g.gf")
    graph = gf.open(tmp_path / "g.gf").with_columns({"node": {"a": np.zeros(2000, np.int8)}})
    graph = graph.with_columns({"node": {"y": np.ones(2000, np.int8)}})
    data = pickle.dumps(graph)
    assert len(data) < 6000 and contents(pickle.loads(data)) == contents(graph)


def test_a_column_under_a_dropped_ones_name_pickles_without_its_roles(tmp_path):
    nodes = gf.NodeSet(3, {"at": [5, 6, 7], "to": [1, 2, 0], "x": [0, 0, 1]}, refs={"to": "node"})
    gf.Graph({"node": nodes}).save(tmp_path / "g.gf")
    graph = gf.open(tmp_path / "g.gf").with_columns({"node": {"at": None, "to": None}})
    graph = graph.with_columns({"node": {"at": [9, 9, 9], "to": [7, 8, 9]}})
    copy = pickle.loads(pickle.dumps(graph.with_columns({"node": {"y": [1, 2, 3]}})))
    assert list(copy.node) == ["x", "at", "to", "y"] and copy.node["to"].tolist() == [7, 8, 9]
    assert not copy.node.refs


def test_the_context_is_checked_beside_a_set_of_that_name(tmp_path):
    store = tmp_path / "g.gf"
    gf.Graph({"context": gf.NodeSet(2)}, {}, {"title": ["abc"]}).save(store)
    entries = manifest.read(store)
    name = entries["context"]["title"]["values"]["offsets"]
    offsets = np.array([0, 9])
    np.save(store / name, offsets)
    entries["arrays"][name]["xxh3"] = manifest.checksum(offsets)
    (store / "manifest.json").write_bytes(manifest.encode(entries))
    with pytest.raises(gf.DamagedError, match="is damaged in context"):
        list(check_store(store))
