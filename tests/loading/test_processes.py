"""Loaders in other processes: under torchrun, and after fork and spawn."""

import multiprocessing
import os
import pickle
import re
import socket

import numpy as np
import pytest
from helpers import ROOT, digest, molecules, random_graph, run_python

import graphfeed as gf

pytestmark = pytest.mark.slow


def torchrun(shared_data, work, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    arguments = ROOT / "examples/cora_torchrun.py", shared_data / "cora", work, *options
    printed = run_python(
        *launch.split(), *arguments, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, timeout=200
    )
    return re.findall(r"epoch (\d+): (\d+) seeds, loss ([\d.]+)", printed)


def test_two_ranks_resume_in_mid_epoch_with_the_same_losses(shared_data, tmp_path):
    whole = torchrun(shared_data, tmp_path / "a", "--epochs", 3)
    assert len(whole) == 12 and sum(int(seeds) for _, seeds, _ in whole) == 3 * 139
    assert float(whole[-1][2]) < float(whole[0][2])
    first = torchrun(shared_data, tmp_path / "b", "--epochs", 3, "--stop-after", 6)
    assert len(first) == 6 and first + torchrun(shared_data, tmp_path / "b", "--epochs", 3) == whole


def test_a_rank_without_seeds_does_not_hang(shared_data, tmp_path):
    assert [
        seeds for _, seeds, _ in torchrun(shared_data, tmp_path, "--epochs", 2, "--seeds", 1)
    ] == ["1", "1"]


def tasks_in(folder):
    random_graph(5000, 100_000).save(folder / "g.gf")
    molecules(3000)[1].save(folder / "m.gf")
    graph, sampler = gf.open(folder / "g.gf"), gf.Neighbors([5, 5], weight="w")
    nodes = gf.NodeTask(graph, np.arange(200), sampler, labels="y", columns=["x"])
    gf.write_tfgnn(nodes, folder / "records")
    gf.write_agl(nodes, folder / "table.csv")
    return [
        nodes,
        nodes.apart(),
        gf.NodeTask(gf.cache_on_device(graph, "cpu"), np.arange(200), sampler),
        gf.LinkTask(graph, (np.arange(200), np.arange(200) + 1), sampler, negatives=1),
        gf.GroupTask(graph, [[1, 2], [3], [4, 5, 6]], sampler),
        gf.GraphTask(gf.open(folder / "m.gf"), np.arange(200), labels="y"),
        gf.read_tfgnn(folder / "records"),
        gf.read_agl(folder / "table.csv"),
    ]


def test_a_task_pickles_without_its_files(tmp_path):
    assert max(len(pickle.dumps(task)) for task in tasks_in(tmp_path)) < 10_000


def second_epochs(loaders, results):
    results.put([digest(loader) for loader in loaders])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_a_loader_in_use_works_in_a_child_process(tmp_path, method):
    loaders = [
        gf.Loader(task, 16, shuffle=True, pad=at % 2 == 0)
        for at, task in enumerate(tasks_in(tmp_path))
    ]
    passes = [iter(loader) for loader in loaders]
    kept = list(map(next, passes))  # their threads are running
    context = multiprocessing.get_context(method)
    results = context.Queue()
    child = context.Process(target=second_epochs, args=(loaders, results), daemon=True)
    child.start()
    assert results.get(timeout=60) == [digest(loader) for loader in loaders] and all(kept)
    child.join()
