"""Delivery to a device. Each test runs on the CPU, and on a GPU where there is one."""

import os
from collections import OrderedDict

import fake_gpu
import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import ROOT, each_array, molecules, random_graph, run_python

import graphfeed as gf
from graphfeed.device.contents import arrays_in
from graphfeed.device.streams import calls_for
from graphfeed.interop.dgl import to_minibatch

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    return torch.empty(0, device=request.param).device


def tensors(batch, device):
    """Everything in a moved batch, as plain Python."""
    found = []

    def note(tensor):
        assert tensor.device == device
        raw = tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
        found.append((tensor.dtype, tensor.shape, raw))

    each_array(batch, note)
    return found


def many_dtypes():
    graph, rng = random_graph(), np.random.default_rng(0)
    kinds = [np.float16, ml_dtypes.bfloat16, np.uint16, bool, "M8[s]", np.complex64]
    data = {f"c{at}": rng.integers(0, 3, (200, 3)).astype(kind) for at, kind in enumerate(kinds)}
    return graph.with_columns({"node": data | {"deep": rng.random((200, 2, 3))}})


TASKS = {
    "nodes": lambda g: gf.NodeTask(g, None, gf.Neighbors([3, 2]), labels="y"),
    "layered": lambda g: gf.NodeTask(g, None, gf.Labor([3, 2])),
    "links": lambda g: gf.LinkTask(
        g, (np.arange(90), np.arange(90) + 3), gf.Neighbors([2], disjoint=True), negatives=2
    ),
    "molecules": lambda g: gf.GraphTask(g, labels="y"),
}


@pytest.mark.parametrize("pad", [False, True, gf.Budget(fill={"x": 7})], ids=str)
@pytest.mark.parametrize("budget", [None, 0, 3000, 9000])
@pytest.mark.parametrize("kind", TASKS)
def test_cached_columns_give_the_plain_batches(device, kind, budget, pad):
    graph = molecules(200)[1] if kind == "molecules" else many_dtypes()
    cached = gf.cache_on_device(
        graph, device, {n: list(s) for n, s in graph.sets.items()}, budget=budget
    )
    plain, moved = (
        gf.Loader(TASKS[kind](each), 16, shuffle=True, pad=pad, device=to)
        for each, to in ((graph, None), (cached, device))
    )
    assert tensors(moved.take([4, 2]), device) == tensors(plain.take([4, 2]).to(device), device)
    for got, expected in zip(moved, plain, strict=True):
        assert tensors(got, device) == tensors(expected.to(device), device)
    assert np.array_equal(
        TASKS[kind](cached).take([1]).node["x"], TASKS[kind](graph).take([1]).node["x"]
    )


@pytest.mark.parametrize("kind", TASKS)
def test_cached_columns_give_the_plain_batches_when_copies_are_late(monkeypatch, kind):
    with fake_gpu.installed(monkeypatch):
        test_cached_columns_give_the_plain_batches(fake_gpu.DEVICE, kind, 3000, kind == "links")


@pytest.mark.parametrize("budget", [None, 2000])
def test_a_transforms_result_arrives_on_the_device(device, budget):
    graph = random_graph()
    cached = gf.cache_on_device(graph, device, budget=budget)

    def transform(batch):
        return gf.to_pyg(batch), {"ids": batch.node.ids, "name": "kept"}

    moved = gf.Loader(TASKS["nodes"](cached), 32, device=device, transform=transform)
    for (data, rest), expected in zip(
        moved, gf.Loader(TASKS["nodes"](graph), 32, transform=gf.to_pyg), strict=True
    ):
        assert rest["ids"].device == device and rest["name"] == "kept"
        assert data.keys() == expected.keys()
        for key, value in expected:
            assert (
                torch.equal(data[key], value.to(device))
                if torch.is_tensor(value)
                else data[key] == value
            )


def test_only_ids_and_misses_cross_and_the_budget_holds(device, monkeypatch):
    rng, sent = np.random.default_rng(0), []
    src = (5000 * rng.random(50_000) ** 4).astype(int)
    graph = gf.Graph.from_edges(
        src, rng.integers(0, 5000, 50_000), node_data={"x": rng.random((5000, 128))}
    )
    calls = type(calls_for(device))
    start = calls.start_copy

    def counted(self, value):
        sent.append(value.nbytes * (value.dim() == 2 and value.dtype == torch.int64))
        return start(self, value)

    monkeypatch.setattr(calls, "start_copy", counted)
    hottest = np.argsort(-np.bincount(src, minlength=5000), kind="stable")[:499]
    for budget in (None, "500KiB"):
        task = gf.NodeTask(
            gf.cache_on_device(graph, device, budget=budget), None, gf.Neighbors([5, 5])
        )
        sent.clear()
        ids = gf.Loader(task, 64, device=device).take(np.arange(64)).node.ids.cpu().numpy()
        assert sum(sent) == (
            0 if budget is None else 1024 * np.isin(ids, hottest, invert=True).sum()
        )


def test_bad_arguments():
    graph = random_graph().with_columns({"node": {"name": ["a"] * 200}})
    task = gf.NodeTask(graph, None, gf.Neighbors([1]))
    with pytest.raises(ValueError, match="device is 'abacus'"):
        gf.Loader(task, 4, device="abacus")
    with pytest.raises(ValueError, match="leave device= out"):
        gf.Loader(task, 4, device="cpu", devices=2)
    with pytest.raises(TypeError, match=r"node\['name'\] cannot be cached"):
        gf.cache_on_device(graph, "cpu", ["name"])
    with pytest.raises(ValueError, match="budget is 'lots'"):
        gf.cache_on_device(graph, "cpu", budget="lots")
    with pytest.raises(ValueError, match="hotness has shape"):
        gf.cache_on_device(graph, "cpu", budget=100, hotness={"node": [1]})


@pytest.mark.slow
def test_the_gpu_benchmark_runs(device, tmp_path):
    options = f"--device {device} --workload small --seeds 8 --budget 1MB".split()
    printed = run_python(
        "-m",
        "benchmarks.gpu",
        *options,
        cwd=ROOT,
        env={**os.environ, "GRAPHFEED_CACHE": str(tmp_path)},
    )
    assert printed.count("(target 1.2)") == 3


def test_other_containers_and_deferred_fields(device, monkeypatch):
    graph = random_graph()
    cached, sampler = gf.cache_on_device(graph, device, ["x", "w"]), gf.Neighbors([3], layered=True)
    expected = gf.NodeTask(graph, None, sampler).take([1, 2])
    taken, take = [], gf.Column.take
    monkeypatch.setattr(
        gf.Column,
        "take",
        lambda self, rows: taken.extend([self.values.dtype] * len(rows)) or take(self, rows),
    )

    def transform(batch):
        return OrderedDict(gf.to_dict(batch)), batch.blocks, to_minibatch(batch)

    arrays, blocks, minibatch = gf.Loader(
        gf.NodeTask(cached, None, sampler), 2, device=device, transform=transform
    ).take([1, 2])
    assert set(taken) == {np.dtype(np.int64)}  # only `y` came from the host
    assert np.array_equal(arrays["edge.w"].cpu(), expected.edge["w"])
    assert arrays["node.ids"].device == blocks[0].edge.src.device == device
    found = {id(each) for each in arrays_in(minibatch)}
    assert {
        id(minibatch.node_features["x"]),
        id(minibatch.sampled_subgraphs[0].sampled_csc.indices),
    } <= found
