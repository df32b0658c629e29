"""The options with which commands sample from a store."""

from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.graph.checks import named, only

Fanouts = Annotated[str, typer.Option(help="Edges a node for each hop, such as 15,10; -1 for all.")]
SeedSet = Annotated[
    str | None, typer.Option("--set", help="The seeds' node set, if there are several.")
]
Direction = Annotated[str, typer.Option(help="Follow 'in' edges or 'out' edges.")]


def as_fanouts(text: str) -> list[int]:
    """The numbers in `15,10,5`."""
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"--fanouts is {text!r}; give whole numbers such as 15,10,5") from None


def seed_set(graph: gf.Graph, name: str | None) -> str:
    """The named node set, or the only one."""
    names = {each: each for each in graph.nodes}
    return only(names, "node set", "give --set") if name is None else named(names, name, "node set")


def default_time(graph: gf.Graph, name: str) -> Any:
    """The seeds' own times where they have any; else all of the graph's history."""
    timed = any(rows.time for rows in graph.sets.values())
    return "all" if timed and graph.nodes[name].time is None else None
