"""`batch.rng` depends on the seed, the epoch and the batch's examples alone."""

import numpy as np
import pytest
from helpers import digest, molecules, random_graph

import graphfeed as gf

TASKS = {
    "graphs": gf.GraphTask(molecules(200)[1]),
    "nodes": gf.NodeTask(random_graph(), None, gf.Neighbors([3])),
}
each_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


def draw(batch):
    return int(batch.rng.integers(2**62))


def examples_of(batch):
    return batch.seed.example[batch.seed.mask]


@each_task
@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("threads", [0, 3])
def test_a_delivered_batch_draws_as_take_does(task, pad, threads):
    loader = gf.Loader(task, 3, shuffle=True, seed=4, pad=pad, threads=threads)
    loader.set_epoch(2)
    draws = {draw(batch): examples_of(batch) for batch in loader}
    assert len(draws) == len(loader)
    assert all(draw(task.take(own, seed=4, epoch=2)) == value for value, own in draws.items())


def test_the_seed_the_epoch_and_the_examples_each_change_it():
    task = TASKS["graphs"]
    batches = [task.take([1]), task.take([2]), task.take([1], seed=1), task.take([1], epoch=1)]
    assert len(set(map(draw, batches))) == 4


@each_task
def test_transform_has_a_stream_of_its_own(task):
    draws = list(gf.Loader(task, 10, transform=draw, threads=0))
    assert draws == list(gf.Loader(task, 10, transform=draw, threads=3, pad=True))
    assert draws == list(gf.Loader(task, 10, transform=draw, device="cpu"))
    assert not set(draws) & set(map(draw, gf.Loader(task, 10)))
    resumed = gf.Loader(task, 10, transform=draw)
    resumed.load_state_dict({**resumed.state_dict(), "step": 7})
    assert list(resumed) == draws[7:]


@each_task
def test_a_stack_and_each_devices_batch_have_one(task):
    for stack in gf.Loader(task, 30, devices=4):
        for batch in (stack, *stack.devices):
            assert draw(batch) == draw(task.take(examples_of(batch)))


@pytest.mark.parametrize("pad", [False, True])
def test_the_loader_takes_examples_in_any_epoch(pad):
    loader = gf.Loader(TASKS["nodes"], 10, shuffle=True, seed=1, pad=pad)
    loader.set_epoch(2)
    batch = next(iter(loader))
    taken = loader.take(examples_of(batch), epoch=2)
    assert digest([taken]) == digest([batch]) != digest([loader.take(examples_of(batch))])
    assert draw(taken) == draw(batch)
    with pytest.raises(ValueError, match="epoch is -1"):
        loader.take(np.arange(3), epoch=-1)
