"""Two real ranks on loopback, under Lightning and under Accelerate. Each tool is launched once."""

import json
import os
import socket
from pathlib import Path

import pytest
from helpers import run_python

import graphfeed as gf

pytestmark = pytest.mark.slow

PROGRAM = Path(__file__).with_name("two_ranks.py")
SIZE = 32
STEPS = 4  # of an epoch
EPOCHS = 3
LOADERS = ["Loader", "DataLoader", "NeighborLoader", "LinkNeighborLoader"]


def launch(tool, folder):
    """What each rank recorded."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    launcher = torchrun.split() if tool == "accelerate" else []
    run_python(*launcher, PROGRAM, tool, folder, env=environment, timeout=280)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def check_each_example_comes_once_in_new_orders(ranks, name):
    orders = set()
    for epoch in range(EPOCHS):
        steps = [
            step
            for results in ranks
            for step in results["steps"][name][epoch * STEPS : (epoch + 1) * STEPS]
        ]
        order = tuple(example for step in steps for example in step)
        assert sorted(order) == list(range(SIZE)), (name, epoch)
        orders.add(order)
    assert len(orders) == EPOCHS, name


def plain_steps(rank):
    """Those of a loop that is told its rank."""
    task = gf.NodeTask(gf.Graph.from_edges([0], [SIZE - 1]), None, gf.Neighbors([2]))
    loader = gf.Loader(task, 4, shuffle=True, rank=rank, world_size=2)
    return [batch.seed.example.tolist() for _ in range(EPOCHS) for batch in loader]


def check_loaders(ranks):
    for name in LOADERS:
        check_each_example_comes_once_in_new_orders(ranks, name)
    for rank, results in enumerate(ranks):
        assert results["steps"]["Loader"] == plain_steps(rank)
        assert f"rank {rank} of 2" in results["error"]


def test_lightning_shares_the_examples_and_resumes(tmp_path):
    ranks = launch("lightning", tmp_path)
    check_loaders(ranks)
    for rank, results in enumerate(ranks):
        whole = plain_steps(rank)
        assert results["steps"]["validation"] == whole
        for checkpoint, steps in results["resumed"].items():
            done = int(checkpoint.split("-")[1])
            assert steps["Loader"] == whole[done:], checkpoint
            assert steps["validation"][-STEPS:] == whole[-STEPS:], checkpoint
        by_steps = results["resumed by steps"]
        assert by_steps["stopped-6"]["Loader"] == whole[6:8]
        assert by_steps["step-6"]["Loader"] == whole[6:]
        # With max_steps, Lightning counts an empty epoch after the one that was finished.
        assert by_steps["epoch-4"]["Loader"] == whole[8:]


def test_accelerate_shares_the_examples_and_resumes(tmp_path):
    ranks = launch("accelerate", tmp_path)
    check_loaders(ranks)
    for rank, results in enumerate(ranks):
        assert results["resumed"] == plain_steps(rank)[6:]
