"""Long runs leave nothing behind, Ctrl-C is heard at once, and loaders do not disturb each other."""

import gc
import itertools
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from helpers import digest, molecules, random_graph

import graphfeed as gf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="it counts and signals as POSIX does"),
]


def held():
    gc.collect()
    deadline = time.monotonic() + 2  # an abandoned pass's threads finish their step first
    while (
        any(t.name.startswith("graphfeed") for t in threading.enumerate())
        and time.monotonic() < deadline
    ):
        time.sleep(0.01)
    process = psutil.Process()
    return np.array([process.memory_info().rss, threading.active_count(), process.num_fds()])


def loader_of(kind, folder):
    x = np.zeros((500, 400), np.float32)  # a batch's is large enough for the pool
    random_graph(500, 5000).with_columns({"node": {"x": x}}).save(folder / "g.gf")
    nodes = gf.NodeTask(
        gf.open(folder / "g.gf"), np.arange(64), gf.Neighbors([5, 5]), columns=["x"]
    )
    if kind == "records":
        gf.write_tfgnn(nodes, folder / "records", compression="gzip")
        return gf.Loader(gf.read_tfgnn(folder / "records"), 16, shuffle=True)
    if kind == "molecules":
        return gf.Loader(gf.GraphTask(molecules(64)[1]), 16, shuffle=True, pad=True)
    return gf.Loader(nodes, 16, shuffle=True)


@pytest.mark.parametrize("steps", [None, 1], ids=["whole", "abandoned"])
@pytest.mark.parametrize("kind", ["nodes", "molecules", "records"])
def test_a_thousand_passes_leave_memory_threads_and_files_flat(tmp_path, kind, steps):
    loader, marks = loader_of(kind, tmp_path), []
    for passes in (200, 1000):
        assert sum(1 for _ in range(passes) for _ in itertools.islice(loader, steps)) == passes * (
            steps or len(loader)
        )
        marks.append(held())
    memory, threads, files = marks[1] - marks[0]
    assert memory < 20e6 and threads <= 0 and files <= 0  # one batch kept a pass would be 400 MB


def test_loaders_on_one_graph_do_not_disturb_each_other():
    def loaders():
        graph, pairs = random_graph(2000, 40_000), (np.arange(900), np.arange(900) + 5)
        nodes = gf.NodeTask(graph, None, gf.Neighbors([5, 5], weight="w"))
        links = gf.LinkTask(graph, pairs, gf.Neighbors([5, 5]), negatives=1)
        return [
            gf.Loader(task, 100, shuffle=True, seed=seed)
            for seed, task in enumerate([nodes, nodes, links])
        ]

    alone = [digest(loader) for loader in loaders()]
    in_turn = zip(*itertools.zip_longest(*loaders()), strict=True)
    assert [digest(filter(None, batches)) for batches in in_turn] == alone
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(digest, loaders())) == alone


WORK = {
    "loading": "for _ in gf.Loader(gf.NodeTask(graph, None, gf.Neighbors([9, 9])), 1024): pass",
    "preparing": "gf.NodeTask(graph, None, gf.Neighbors([9], strategy='top', weight='w')); graph.edge.prepared.clear()",
    "splitting": "gf.split_links(graph)",
    "writing": "gf.write_agl(gf.NodeTask(graph, range(min(graph.node.size, 10**5)), gf.Neighbors([9, 9])), 'out')",
}
SCRIPT = """
import time, numpy as np, graphfeed as gf
def graph_of(nodes, edges):
    rng = np.random.default_rng(0)
    indptr = np.minimum(np.arange(nodes + 1) * (edges // 4), edges)  # four hubs
    return gf.Graph.from_csc(indptr, rng.integers(0, nodes, edges, np.int32), edge_data={{"w": rng.random(edges, np.float32)}})
graph = graph_of(10, 400)
{work}
graph = graph_of(10**6, 3 * 10**7)
try:
    print(flush=True)
    while True:
        {work}
except KeyboardInterrupt:
    print(flush=True)
"""


@pytest.mark.parametrize("work", WORK)
def test_ctrl_c_returns_within_a_second(tmp_path, work):
    command = [sys.executable, "-c", SCRIPT.format(work=WORK[work])]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        time.sleep(0.7)
        began = time.monotonic()
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() and time.monotonic() - began < 1
    hidden = {path.name for path in tmp_path.glob(".*")}
    assert process.returncode == 0 and hidden <= {".out.checksums.json"}  # of the finished write
