"""The context columns in which `from_pyg` keeps the offsets of PyG's index attributes.

One is named like `triplet_index#inc,dim=1`, and holds what each graph's `__inc__` gave. Without it
`to_pyg` cannot collate the attribute, so it goes wherever the attribute goes.
"""

import re
from typing import NamedTuple

from graphfeed.graph.graph import Graph

_NAME = re.compile(r"(?P<attribute>.+)#inc,dim=(?P<dim>\d+)")


class Place(NamedTuple):
    """A column of a graph."""

    table: str | None  # a set's name, or None for the context
    column: str


class OffsetColumn(NamedTuple):
    """One such column."""

    name: str
    dim: int  # the axis that PyG joins the attribute along
    places: list[Place]  # where the graph has the attribute
    owner: Place  # its store and key in PyG; a `HeteroData`'s `set.key` may be in the context


def offset_column_name(attribute: str, dim: int) -> str:
    """The name for an attribute's offsets."""
    return f"{attribute}#inc,dim={dim}"


def offset_columns(graph: Graph) -> list[OffsetColumn]:
    """Those that a graph has."""
    found = []
    for name in graph.context:
        if "#" in name and (match := _NAME.fullmatch(name)):
            attribute = match["attribute"]
            owner = _owner_of(attribute, graph)
            places = _places_of(attribute, owner, graph)
            found.append(OffsetColumn(name, int(match["dim"]), places, owner))
    return found


def _owner_of(attribute: str, graph: Graph) -> Place:
    for name in graph.sets:
        if attribute.startswith(f"{name}."):
            return Place(name, attribute.removeprefix(f"{name}."))
    return Place(None, attribute)


def _places_of(attribute: str, owner: Place, graph: Graph) -> list[Place]:
    if attribute in graph.context:
        return [Place(None, attribute)]
    return [
        Place(name, owner.column)
        for name, rows in graph.sets.items()
        if owner.table in (None, name) and owner.column in rows
    ]
