"""The options with which commands sample from a store."""

from typing import Annotated, Any, cast

import typer

import graphfeed as gf
from graphfeed.arrays.checks import named, one_of, only
from graphfeed.cli.output import naming_flags
from graphfeed.graph import edges

Fanouts = Annotated[str, typer.Option(help="Edges a node for each hop, such as 15,10; -1 for all.")]
SeedSet = Annotated[
    str | None, typer.Option("--set", help="The seeds' node set, if there are several.")
]
Direction = Annotated[str, typer.Option(help="Follow 'in' edges or 'out' edges.")]
Timeless = Annotated[
    list[str] | None,
    typer.Option(help="A set whose rows hold at all times, despite a datetime column. Repeatable."),
]
Withhold = Annotated[
    list[str] | None, typer.Option(help="A column to keep out of the inputs. Repeatable.")
]

# The flag for each argument of a task that an error may ask for.
FLAGS = {
    "direction=": "--direction",
    "timeless=": "--timeless",
    "withhold=": "--withhold",
}


def as_fanouts(text: str) -> list[int]:
    """The numbers in `15,10,5`."""
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"--fanouts is {text!r}; give whole numbers such as 15,10,5") from None


def as_direction(text: str) -> edges.Direction:
    """The value of `--direction`."""
    return cast(edges.Direction, one_of(text, ("in", "out"), "--direction"))


def seed_set(graph: gf.Graph, name: str | None) -> str:
    """The named node set, or the only one."""
    names = {each: each for each in graph.nodes}
    return only(names, "node set", "give --set") if name is None else named(names, name, "node set")


def node_task(
    graph: gf.Graph, name: str, rows: Any, sampler: gf.Neighbors, **options: Any
) -> gf.NodeTask:
    """A task at the seeds' own times where they have any; else with all of the graph's history.

    The options are those of `NodeTask`. One that is None was not given.
    """
    timed = any(each.time for each in graph.sets.values())
    time = "all" if timed and graph.nodes[name].time is None else None
    given = {option: value for option, value in options.items() if value is not None}
    with naming_flags(FLAGS):
        return gf.NodeTask(graph, {name: rows}, sampler, time=time, **given)
