"""Builds, batches and records on real Dask clusters."""

import json
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from clusters import local_cluster
from distributed.core import Status
from helpers import digest, molecules
from typer.testing import CliRunner

import graphfeed as gf
from graphfeed.cli.main import app
from graphfeed.cluster import partition

pytestmark = pytest.mark.slow

USERS, ITEMS, BUYS = 20_000, 3000, 120_000


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    users = np.char.add("u", rng.permutation(USERS).astype(str))
    pq.write_table(
        pa.table({"id": users, "y": rng.integers(0, 3, USERS)}), folder / "users.parquet"
    )
    np.save(folder / "x.npy", rng.random((USERS, 8), np.float32))
    for part in range(3):
        size = BUYS // 3
        buys = {
            "user": rng.choice(users, size),
            "item": (ITEMS * rng.random(size) ** 2).astype(int),
        }
        buys |= {"w": rng.integers(0, 9, size), "at": rng.integers(0, 1000, size)}
        pyarrow.csv.write_csv(pa.table(buys), folder / f"buys-{part}.csv")
    friends = {"a": rng.choice(users, 50_000), "b": np.r_[rng.choice(users, 49_999), ["nobody"]]}
    nodes = {
        "user": gf.NodeTable(
            folder / "users.parquet",
            "id",
            columns={"y": "int64", "x": gf.Field(file=folder / "x.npy")},
        )
    }
    edges = {
        "buys": gf.EdgeTable(
            folder / "buys-*.csv", ("user", "user"), ("item", "item"), time="at", reverse="bought"
        ),
        "knows": gf.EdgeTable(
            friends, ("user", "a"), ("user", "b"), undirected=True, bad_rows="drop"
        ),
    }
    return nodes, edges


def build(tables, path, **options):
    with pytest.warns(gf.DroppedEdgesWarning, match="dropped 1 rows"):
        return gf.from_tables(*tables, path, **options)


@pytest.fixture(scope="module")
def whole(tables, tmp_path_factory):
    return build(tables, tmp_path_factory.mktemp("whole") / "g.gf")


def tasks_of(graph):
    users = {"user": graph.nodes["user"].lookup([f"u{at}" for at in range(96)])}
    times, hops = np.arange(96) * 10, [{"knows": 3, "bought": 2}, 2]
    pairs = {"buys": (graph.edges["buys"].src[:96], graph.edges["buys"].dst[:96])}
    return {
        "uniform": gf.NodeTask(
            graph, users, gf.Neighbors([{"knows": 3}] * 2), labels="y", time="all"
        ),
        "weighted": gf.NodeTask(graph, users, gf.Neighbors(hops, weight="w"), time="all"),
        "temporal": gf.NodeTask(graph, users, gf.Neighbors(hops, window=300), time=times),
        "link": gf.LinkTask(graph, pairs, gf.Neighbors([2, 2]), negatives=2, time=times),
        "heterogeneous": gf.NodeTask(
            graph,
            users | {"item": [5, 9]},
            gf.Neighbors([2, 2], direction="out", layered=True),
            time="all",
        ),
    }


def written(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def outputs(graph, folder, client=None):
    found = {}
    for name, task in tasks_of(graph).items():
        batches = list(gf.Loader(task, 32, shuffle=True))
        gf.write_tfgnn(task, folder / name / "records@3", compression="gzip", client=client)
        gf.write_agl(task, folder / name / "table@2", client=client)
        found[name] = (
            digest(batches),
            batches[0].nodes["user"].keys.tolist(),
            written(folder / name),
        )
    return found


@pytest.fixture(scope="module")
def expected(whole, tmp_path_factory):
    return outputs(whole, tmp_path_factory.mktemp("expected"))


def arrays_of(graph):
    return json.loads((graph.path / "manifest.json").read_text())["arrays"]


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_stores_batches_and_records_equal_those_of_one_machine(
    tables, whole, expected, tmp_path, workers
):
    with local_cluster(workers, threads_per_worker=3 if workers == 1 else 1) as client:
        graph = build(tables, tmp_path / "g.gf", partitions=workers + 1, client=client)
        assert arrays_of(graph) == arrays_of(whole)
        assert outputs(graph, tmp_path / "served", client) == expected
        assert graph.backend.traffic["requests"] > 50
    assert outputs(gf.open(tmp_path / "g.gf"), tmp_path / "alone") == expected
    assert sorted(each.name for each in tmp_path.iterdir()) == ["alone", "g.gf", "served"]


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as client:
        yield client


def test_a_hop_takes_one_request_a_partition_and_each_stays_on_its_worker(whole, client):
    graph = gf.open(whole.path, client=client)
    task = gf.NodeTask(
        graph, {"user": np.arange(0, USERS, 5)}, gf.Neighbors([3, 3, 3]), time="all", columns=[]
    )
    graph.backend.traffic.clear()
    assert (
        len(list(gf.Loader(task, 200))) * 3 * 2
        >= graph.backend.traffic["requests"]
        >= 20 * 3 * 2 - 20
    )

    def used(identity):
        return [at for at, each in enumerate(partition._partitions(identity, 2)) if each._kept]

    assert sorted(client.run(used, graph.identity).values()) == [[0], [1]]


def test_threads_of_a_worker_open_a_store_once(whole, monkeypatch):
    opened = []

    def slow_reopen(*_):
        opened.append(True)
        time.sleep(0.1)
        return whole

    monkeypatch.setattr(partition, "reopen", slow_reopen)
    monkeypatch.setattr(partition, "stay_under_limit", lambda: None)
    address = pickle.dumps((whole.identity, 0, 1))
    request = pickle.dumps(("find", "user", whole.nodes["user"].keys[:2]))
    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(partition.answer, [address] * 3, [request] * 3))
    assert [partition.unpacked(each).tolist() for each in answers] == [[0, 1]] * 3
    assert len(opened) == 1


def test_loader_options_whole_graphs_and_pickling(whole, client, tmp_path):
    molecules(200)[1].save(tmp_path / "m.gf")
    options = {"shuffle": True, "pad": gf.Budget(60, 90, trim=True), "rank": 1, "world_size": 2}
    found = []
    for given in (None, client):
        graphs = gf.GraphTask(gf.open(tmp_path / "m.gf", client=given), labels="y")
        task = pickle.loads(pickle.dumps(tasks_of(gf.open(whole.path, client=given))["uniform"]))
        assert (task.graph.backend is None) == (given is None)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("graphfeed.loading.trials.TRIAL_BATCHES", 8)
            loaders = gf.Loader(graphs, 9, **options), gf.Loader(task, 12, **options)
        found.append([digest(loader) for loader in loaders])
        assert loaders[1].trimmed
    assert found[0] == found[1]


def test_errors_name_the_whole_graphs_rows(client, tmp_path):
    nodes = gf.NodeSet(4, keys=["a", "b", "c", "d"])
    edges = gf.EdgeSet("n", [0, 1, 2], "n", [3, 0, 3], {"w": [1.0, 2.0, -1.0]})
    gf.Graph({"n": nodes}, {"e": edges}).save(tmp_path / "g.gf")
    graph = gf.open(tmp_path / "g.gf", client=client)
    with pytest.raises(ValueError, match=r"e\['w'\]\[2\] is -1"):
        gf.NodeTask(graph, None, gf.Neighbors([1], weight="w"))
    with pytest.raises(KeyError, match="unknown key 'z'"):
        graph.node.lookup(["d", "z"])
    with pytest.raises(TypeError, match=r"give a dask\.distributed\.Client"):
        gf.open(tmp_path / "g.gf", client="tcp://127.0.0.1:1")


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_graph_works_after_a_fork_and_after_a_restart(whole):
    expected = digest([tasks_of(whole)["uniform"].take([1, 2])])
    with local_cluster(1) as client:
        task, context = (
            tasks_of(gf.open(whole.path, client=client))["uniform"],
            multiprocessing.get_context("fork"),
        )
        results = context.Queue()
        child = context.Process(
            target=lambda: results.put(digest([task.take([1, 2])])), daemon=True
        )
        child.start()
        assert results.get(timeout=30) == expected == digest([task.take([1, 2])])
        child.join(10)
        client.restart()
        assert digest([task.take([1, 2])]) == expected and child.exitcode == 0


def test_workers_stop_writing_when_the_job_has_failed(client, tmp_path):
    class Failing(gf.NodeTask):
        def build(self, examples, rng):  # writers call it for one example at a time
            if examples[0] == 1001:
                raise OSError("the disk is full")
            return super().build(examples, rng)

    task = Failing(gf.Graph.from_edges([0], [1]), np.zeros(10**6, int), gf.Neighbors([1]))
    with pytest.raises(OSError, match="the disk is full"):
        gf.write_tfgnn(task, tmp_path / "r@2", client=client)
    deadline = time.monotonic() + 10  # its shard would take minutes
    while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        assert time.monotonic() < deadline
    assert not list(tmp_path.iterdir())


def test_the_commands_take_a_scheduler(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.csv").write_text("a,b\n" + "".join(f"{at},{at * 7 % 50}\n" for at in range(50)))
    for name, more in (("one", []), ("many", ["--scheduler", client.scheduler.address])):
        for line in (
            f"build e.csv --src a --dst b -o {name}.gf",
            f"sample {name}.gf --fanouts 2,2 -o {name}/r@4",
        ):
            result = CliRunner().invoke(app, [*line.split(), *more])
            assert result.exit_code == 0, result.exception
    assert gf.open("many.gf").partitions == 2 and written(tmp_path / "one") == written(
        tmp_path / "many"
    )


def kill_a_worker(client):
    pid = min(client.run(os.getpid).values())
    os.kill(pid, signal.SIGKILL)


def killing_when(client, folder, pattern):
    """A thread that kills a worker once such a file appears."""

    def watch():
        deadline = time.monotonic() + 60
        while not any(folder.glob(pattern)) and time.monotonic() < deadline:
            time.sleep(0.002)
        thread.in_time = any(folder.glob(pattern))
        os.kill(pid, signal.SIGKILL)

    client.wait_for_workers(2)
    pid, thread = min(client.run(os.getpid).values()), threading.Thread(target=watch)
    thread.start()
    return thread


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGKILL")
def test_killing_a_worker_loses_and_repeats_nothing(tables, whole, tmp_path):
    def task_of(graph):
        return gf.NodeTask(graph, {"user": None}, gf.Neighbors([3, 3]), time="all")

    with local_cluster(2) as client:
        killer = killing_when(client, tmp_path, ".g.gf.partial-*/tmp*")
        graph = build(tables, tmp_path / "g.gf", client=client)
        killer.join()
        assert killer.in_time and arrays_of(graph) == arrays_of(whole)

        killer = killing_when(client, tmp_path, "many/.*/r-00001-*")
        gf.write_tfgnn(task_of(whole), tmp_path / "many/r@16", client=client)
        killer.join()
        gf.write_tfgnn(task_of(whole), tmp_path / "one/r@16")
        assert killer.in_time and written(tmp_path / "many") == written(tmp_path / "one")

        client.wait_for_workers(2)
        batches = []
        for batch in gf.Loader(task_of(graph), 500):
            batches.append(batch)
            if len(batches) == 5:
                kill_a_worker(client)
            if len(batches) == 20:  # and one that does not come back
                client.wait_for_workers(2)
                client.cluster.scale(1)
        assert digest(batches) == digest(gf.Loader(task_of(whole), 500))


@pytest.mark.parametrize("lost", ["workers", "paused", "scheduler", "client"])
def test_losing_the_cluster_is_an_error(whole, lost, monkeypatch):
    with local_cluster(1) as client:
        monkeypatch.setitem(dask.config.get("distributed.comm.timeouts"), "connect", "1s")
        task = gf.NodeTask(
            gf.open(whole.path, client=client), {"user": None}, gf.Neighbors([3]), time="all"
        )
        cluster, loader = client.cluster, gf.Loader(task, 10)
        lose = {
            "workers": lambda: cluster.scale(0),
            "scheduler": lambda: cluster.sync(cluster.scheduler.close),
            "client": client.close,
            "paused": lambda: client.run(
                lambda dask_worker: setattr(dask_worker, "status", Status.paused)
            ),
        }
        with pytest.raises(ConnectionError, match="the cluster was lost"):
            for step, _ in enumerate(loader):
                if step == 2:
                    lose[lost]()
        assert loader.state_dict()["step"] == step + 1


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA binds on Linux only")
def test_workers_capped_below_the_graphs_size_build_and_sample(tmp_path):
    cap, nodes, edges, width = 800_000_000, 2_000_000, 20_000_000, 176
    ids = np.arange(nodes)[::-1]
    x = pa.FixedSizeListArray.from_arrays(np.repeat(ids.astype(np.float32), width), width)
    plain = {"compression": "none", "use_dictionary": False}
    pq.write_table(pa.table({"id": ids, "x": x}), tmp_path / "nodes.parquet", **plain)
    rows = np.arange(edges)
    pq.write_table(
        pa.table({"a": rows * 7 % nodes, "b": rows * rows % 1_999_993}),
        tmp_path / "edges.parquet",
        **plain,
    )
    del x, rows
    try:
        with local_cluster(2, memory_limit=cap) as client:
            before = client.run(os.getpid)
            graph = gf.from_tables(
                {"node": gf.NodeTable(tmp_path / "nodes.parquet", "id")},
                {"edge": gf.EdgeTable(tmp_path / "edges.parquet", "a", "b")},
                tmp_path / "g.gf",
                partitions=4,
                client=client,
            )
            assert sum(array.nbytes for array in graph.files.arrays.values()) > 2 * cap
            task = gf.NodeTask(graph, np.arange(0, nodes, 200), gf.Neighbors([3, 3]))
            for batch in gf.Loader(task, 256, shuffle=True):
                keys = batch.node.keys
                assert np.array_equal(batch.node["x"][:, 7], keys)
                assert np.array_equal(keys[batch.edge.src], batch.edge.ids.astype(int) * 7 % nodes)
            assert client.run(os.getpid) == before  # none was restarted for its memory
    finally:
        shutil.rmtree(tmp_path)
