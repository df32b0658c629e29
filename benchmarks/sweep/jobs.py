"""How a call joins the sweep, and how its bytes are counted.

A function under `@call` gets one shape's `Inputs`. It sets up, untimed, and returns a `Job`.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.sweep.shapes import REFERENCES, SHAPES, STEPS, Inputs

ID_BYTES = 4
OURS = "ours"  # the environment that runs the sweep; any other is a peer's
FAMILIES = (
    "graphs",
    "sampling",
    "loading",
    "features",
    "tables",
    "layouts",
    "records",
    "converters",
    "drop_ins",
    "commands",
    "frameworks",
)


@dataclass(frozen=True)
class Bytes:
    """What a call must read and write."""

    ids: float = 0
    columns: float = 0

    def __add__(self, other):
        return Bytes(self.ids + other.ids, self.columns + other.columns)

    def __mul__(self, factor):
        return Bytes(self.ids * factor, self.columns * factor)


@dataclass(frozen=True)
class Job:
    """The timed part of a cell."""

    run: Callable[..., Any]
    size: Bytes  # of one step
    fresh: Callable[[], Any] | None = None  # makes an argument for each run, untimed
    steps: int = 1  # the batches in one run
    constructors: Callable[[], Any] | None = None  # the framework's own part, to subtract


@dataclass(frozen=True)
class Call:
    name: str
    family: str
    environment: str
    odd_shapes: tuple[str, ...]
    public_names: tuple[str, ...]
    job: Callable[[Inputs], Job]


CALLS: dict[str, Call] = {}


def call(name, odd_shapes, also="", environment=OURS):
    """Add a call. Its name starts with the public name that it times; `also` lists any others."""

    def add(job):
        family = getattr(job, "func", job).__module__.rpartition(".")[2]
        public_names = name.split(",")[0], *also.split()
        CALLS[name] = Call(name, family, environment, odd_shapes, public_names, job)
        return job

    return add


def load_calls(environment=OURS):
    """A peer's environment lacks what the other families import."""
    for family in FAMILIES if environment == OURS else ["frameworks"]:
        importlib.import_module(f"benchmarks.sweep.calls.{family}")
    return CALLS


def with_references(odd_shapes):
    """These shapes, and those that their predictions need."""
    shapes = set(odd_shapes)
    for name in odd_shapes:
        references = REFERENCES[SHAPES[name].kind]
        shapes |= {references.tiny, references.usual, references.bare}
        if name == references.many:
            shapes.add(references.tiny_of_many)
    return shapes - {None}


def ids(count):
    return Bytes(ids=ID_BYTES * int(count))


def ids_of(graph):
    return ids(sum(rows.size for rows in graph.nodes.values()) + 2 * edges_of(graph))


def edges_of(graph):
    return sum(rows.size for rows in graph.edges.values())


def columns_of(graph):
    columns = [each for rows in graph.sets.values() for each in rows.columns.values()]
    return Bytes(columns=int(sum(each.nbytes for each in columns)))


def bytes_of(graph):
    return ids_of(graph) + columns_of(graph)


def touch(graph):
    """Read the graph's ends and columns, so that no work is put off past the clock."""
    for rows in graph.edges.values():
        _ = rows.src, rows.dst
    for rows in graph.sets.values():
        for name in rows:
            _ = rows[name]
    return graph


def drain(batches):
    for _ in batches:
        pass


def on_batch(inputs, function, task=None):
    """The job of a function that takes a batch."""
    return Job(function, bytes_of(inputs.batch(task)), fresh=lambda: touch(inputs.batch(task)))


def one_pass(inputs, batches, task=None):
    """The job of a pass over a loader, whose batches are like those of this task."""
    return Job(lambda: drain(batches), bytes_of(inputs.batch(task)), steps=STEPS)


def degrees_in(graph, batch):
    """For each edge set: the set, and the degrees that the batch's nodes have in the graph."""
    for name, edges in graph.edges.items():
        if edges.dst_set in batch.nodes:
            yield edges, graph.degrees(name)[batch.nodes[edges.dst_set].ids]


def scanned(graph, batch, blocks):
    """The in-edges of the nodes that these blocks expand. Labor and weights must read them all."""
    total = 0
    for edges, degrees in degrees_in(graph, batch):
        total += sum(degrees[: block.num_dst.get(edges.dst_set, 0)].sum() for block in blocks)
    return ids(total)


def searched(graph, batch):
    """What it takes to find the edges among a batch's nodes.

    Each node reads its own edges, or else looks for each node of its component: whichever is less.
    """
    most = sum(rows.size for rows in batch.nodes.values()) // batch.num_components
    return ids(sum(np.minimum(degrees, most).sum() for _, degrees in degrees_in(graph, batch)))
