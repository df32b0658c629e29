"""The loader. A pass is timed whole, with the start of its threads, and divided by its batches."""

from functools import partial

import numpy as np

import graphfeed as gf
from benchmarks.sweep.jobs import Bytes, Job, bytes_of, call, columns_of, one_pass, touch
from benchmarks.sweep.shapes import (
    DENSE,
    FANOUTS,
    GRAPHS,
    PLAIN,
    STEPS,
    STRUCTURES,
    TYPED,
    WHOLE,
    random,
)


def loader_of(inputs, **options):
    return gf.Loader(inputs.task, inputs.batch_size, shuffle=True, **options)


def load(inputs, **options):
    return one_pass(inputs, loader_of(inputs, **options))


call("Loader", GRAPHS + WHOLE)(load)
call("Loader, no threads", STRUCTURES + WHOLE)(partial(load, threads=0))
call("Loader, device", GRAPHS + WHOLE)(partial(load, device="cpu"))


@call("Loader, padded", GRAPHS + WHOLE)
def padded(inputs):
    loader = loader_of(inputs, pad=True)
    size = bytes_of(next(iter(loader)))  # the padding must be written too
    return Job(lambda: sum(1 for _ in loader), size, steps=len(loader))


@call("Loader, weights", STRUCTURES + WHOLE)
def weighted(inputs):
    return load(inputs, weights=random().random(len(inputs.task)))


@call("Loader, devices", ("10x", *TYPED, *WHOLE))
def stacked(inputs):
    loader = loader_of(inputs, devices=2)
    size = bytes_of(next(iter(loader_of(inputs, pad=True))))
    return Job(lambda: sum(1 for _ in loader), size, steps=2 * len(loader))


@call("Budget, packed", WHOLE)
def packed(inputs):
    budget = gf.Budget(nodes=2 * inputs.batch().node.size)
    return load(inputs, pad=budget)


@call("Loader.take", STRUCTURES + WHOLE)
def take(inputs):
    loader = loader_of(inputs)
    examples = np.arange(inputs.batch_size)
    return Job(lambda: touch(loader.take(examples)), bytes_of(inputs.batch()))


@call("Loader.predict", STRUCTURES + WHOLE)
def predict(inputs):
    loader = loader_of(inputs)

    def model(batch):
        return np.zeros(batch.seed.size, np.float32)

    return Job(lambda: loader.predict(model), bytes_of(inputs.batch()), steps=STEPS)


@call("Loader.load_state_dict", STRUCTURES + WHOLE, also="Loader.state_dict")
def resume(inputs):
    def run():
        loader_of(inputs).load_state_dict(loader_of(inputs).state_dict())

    return Job(run, Bytes())  # a state is of one size, whatever the input


@call("infer_layer", PLAIN + TYPED + DENSE)
def infer_layer(inputs):
    def run():
        return gf.infer_layer(inputs.graph, lambda batch: batch.seed["node"], "h")

    return Job(run, bytes_of(inputs.graph))


@call("cache_on_device", ("10x", *TYPED, *DENSE))
def cache_on_device(inputs):
    # Without features there would be nothing to cache.
    graph = inputs.graph.with_columns({inputs.node_set: {"one": np.ones(inputs.nodes.size, "f4")}})

    def run():
        cached = gf.cache_on_device(graph, "cpu", budget=max(columns_of(graph).columns // 2, 1024))
        task = inputs.node_task(gf.Neighbors(FANOUTS), cached)
        return gf.Loader(task, inputs.batch_size, device="cpu").take([0])

    return Job(run, bytes_of(graph))
