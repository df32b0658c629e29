import json
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from helpers import ROOT, digest, random_graph
from hypothesis import given
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.arrays import buffers
from graphfeed.loading import prefetch

GRAPH = random_graph()


def task_of(size=22):
    return gf.NodeTask(GRAPH, range(size), gf.Neighbors([3, 2]), labels="y")


def loader_of(**options):
    return gf.Loader(task_of(), 4, **{"shuffle": True, "seed": 3, **options})


def examples(batches):
    return [batch.seed.example[batch.seed.mask].tolist() for batch in batches]


def workers_end():
    deadline = time.monotonic() + 10
    while any(thread.name.startswith("graphfeed") for thread in threading.enumerate()):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def test_threads_change_no_byte():
    assert len({digest(loader_of(threads=threads)) for threads in (0, 1, 2, 8)}) == 1


def test_each_pass_is_the_next_epoch():
    loader = loader_of()
    epochs = [digest(loader) for _ in range(3)]
    assert len(set(epochs)) == 3
    loader.set_epoch(1)
    assert [digest(loader), digest(loader)] == epochs[1:]
    assert digest(loader_of(seed=4)) not in epochs  # as it would be if seed and epoch were added


def test_draws_change_with_the_epoch_without_shuffle():
    loader = loader_of(shuffle=False)
    assert digest(loader) != digest(loader)


def test_take_builds_the_loaders_batch():
    for batch in loader_of():
        assert digest([task_of().take(batch.seed.example, seed=3)]) == digest([batch])


@pytest.mark.parametrize("name_epoch", [False, True])
@pytest.mark.parametrize("delivered", range(7))
def test_resume_from_every_step(delivered, name_epoch):
    whole = loader_of()
    whole.set_epoch(2)
    expected = [*whole, *whole, *whole][delivered:]
    first = loader_of(threads=3)
    first.set_epoch(2)
    batches = iter(first)
    for _ in range(delivered):
        next(batches)
    resumed = loader_of(threads=1)
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert resumed.state_dict() == first.state_dict()
    if name_epoch:
        resumed.set_epoch(2)
    got = [*resumed, *resumed]
    assert len(got) == (12 if delivered == 6 else 12 - delivered)
    assert digest(got) == digest(expected[: len(got)])


def test_naming_another_epoch_drops_the_loaded_place():
    loader = loader_of()
    loader.load_state_dict({**loader.state_dict(), "step": 4})
    loader.set_epoch(1)
    assert len(list(loader)) == 6


@pytest.mark.parametrize("other", [{"seed": 4}, {"world_size": 2}, {"shuffle": False}], ids=str)
def test_a_state_of_other_settings_is_refused(other):
    with pytest.raises(ValueError, match=f"saved with {next(iter(other))}="):
        loader_of(**other).load_state_dict(loader_of().state_dict())


@given(st.integers(0, 40), st.integers(1, 6), st.integers(1, 5), st.booleans(), st.booleans())
def test_ranks_share_every_example_once(size, batch_size, world, shuffle, drop_last):
    options = {"shuffle": shuffle, "threads": 0}
    task = task_of(size)
    drop_last = drop_last and size >= batch_size * world
    loaders = [
        gf.Loader(task, batch_size, rank=rank, world_size=world, drop_last=drop_last, **options)
        for rank in range(world)
    ]
    ranks = [examples(loader) for loader in loaders]
    assert {len(steps) for steps in ranks} == {len(loaders[0])}
    order = [example for batch in examples(gf.Loader(task, 7, **options)) for example in batch]
    batches = [batch for step in zip(*ranks, strict=True) for batch in step]
    kept = size - size % (batch_size * world) * drop_last
    assert [example for batch in batches for example in batch] == order[:kept]
    assert sorted(order) == list(range(size))
    assert all(len(batch) <= batch_size for batch in batches)
    assert sum(not batch for batch in batches) == max(len(batches) - kept, 0)


def test_a_step_without_examples_is_masked_filler():
    (batch,) = gf.Loader(task_of(1), 4, rank=1, world_size=2)
    assert (batch.seed.example.tolist(), batch.seed.mask.tolist()) == ([-1], [False])
    assert len(gf.to_pyg(batch).seed_index) == len(gf.to_pyg(batch).seed_label) == 0


@pytest.mark.parametrize("kind", [ZeroDivisionError, StopIteration])
@pytest.mark.parametrize("threads", [0, 3])
def test_an_error_surfaces_at_its_step(threads, kind):
    def fail_at_150(batch):
        if batch.seed.example[0] == 150:
            raise kind("boom")
        return batch

    got = []
    with pytest.raises((ZeroDivisionError, RuntimeError)):
        got.extend(gf.Loader(task_of(200), 1, threads=threads, transform=fail_at_150))
    assert len(got) == 150 and workers_end()


def test_prefetch_is_bounded_and_stops_with_the_pass():
    built = []

    def slow(batch):
        time.sleep(0.005)
        built.append(threading.current_thread().name)

    batches = iter(gf.Loader(task_of(200), 1, threads=2, transform=slow))
    next(batches)
    time.sleep(0.3)
    assert 2 <= len(built) <= 4 and all(name.startswith("graphfeed") for name in built)
    del batches
    assert workers_end()


def test_a_kept_batch_is_never_overwritten_and_others_are_recycled():
    x = np.random.default_rng(0).random((200, 2000))
    graph = gf.Graph.from_edges(GRAPH.edge.src, GRAPH.edge.dst, node_data={"x": x})
    task = gf.NodeTask(graph, np.arange(2000) % 200, gf.Neighbors([5, 5]))
    kept, addresses = [], set()
    for step, batch in enumerate(gf.Loader(task, 10, threads=2)):
        addresses.add(batch.node["x"].ctypes.data)
        if step % 20 == 0:
            kept.append((batch.node.ids.copy(), batch.to("cpu").node["x"][:, 1:]))
    assert all(np.array_equal(part, x[ids, 1:]) for ids, part in kept)
    assert len(addresses) < 100


def test_ctrl_c_in_the_callers_own_thread_does_not_wait_its_turn():
    def transform(batch):
        if batch.seed.example[0] == 3:
            raise KeyboardInterrupt

    loader, delivered = gf.Loader(task_of(200), 1, transform=transform), []
    loader._prefetcher._pace.threads, loader._prefetcher._step_seconds = 0, 1e-6
    with pytest.raises(KeyboardInterrupt):
        delivered.extend(loader)
    assert not delivered


def test_ctrl_c_stops_the_threads():
    script = (
        "import loading.test_loader as t, graphfeed as gf\n"
        "task = gf.NodeTask(t.GRAPH, [0] * 10**6, gf.Neighbors([9, 9]))\n"
        "for step, _ in enumerate(gf.Loader(task, 1, transform=lambda b: t.time.sleep(0.05))):\n"
        "    print(step, flush=True)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT / "tests", **pipes) as process:
        assert process.stdout.readline() == "0\n"
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size is 0"),
        ({"batch_size": 2.0}, "batch_size is 2.0"),
        ({"rank": 2, "world_size": 2}, "rank is 2"),
        ({"threads": -1}, "threads is -1"),
        ({"seed": None}, "seed is None"),
        ({"transform": "pyg"}, "transform is 'pyg'"),
        ({"task": GRAPH}, "task is a Graph"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gf.Loader(**{"task": task_of(), "batch_size": 2, **options})


def test_a_short_pass_is_cut_up_for_all_threads():
    prefetcher = prefetch.Prefetcher(2, 1, buffers.plain_bytes, 1)
    prefetcher._step_seconds = prefetch.JOB_SECONDS / 8
    assert [len(steps) for steps in prefetcher._groups(range(7))] == [2, 2, 2, 1]
    assert [len(steps) for steps in prefetcher._groups(range(40))] == [8] * 5


def test_quick_steps_are_not_grouped_when_they_are_large(monkeypatch):
    monkeypatch.setattr(prefetch, "JOB_SECONDS", 1000)  # as on a very fast machine
    graph = gf.Graph.from_edges([0], [1], node_data={"x": np.zeros((40, 10 << 20), np.uint8)})
    built = []
    task = gf.NodeTask(graph, range(2, 40), gf.Neighbors([1]))
    loader = gf.Loader(task, 1, threads=2, transform=lambda batch: built.append(1))
    for delivered, _ in enumerate(loader, 1):
        time.sleep(0.005)
        assert len(built) <= delivered + 3


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 2}, {"devices": 2}], ids=str)
def test_the_loader_keeps_no_delivered_batch_alive(options):
    batches = iter(loader_of(**options))
    delivered = weakref.ref(next(batches))
    assert delivered() is None


def test_a_loader_prints_its_task_and_options():
    task = task_of()
    assert repr(gf.Loader(task, 4)) == f"Loader({task!r}, 6 steps, batch_size=4)"
    loader = loader_of(pad=gf.Budget(90, 80), world_size=2, transform=gf.to_pyg)
    assert repr(loader).endswith(
        "3 steps, batch_size=4, shuffled, seed=3, rank 0 of 2, "
        "pad=Budget(nodes={'node': 90}, edges={'edge': 80}), transform=to_pyg)"
    )
