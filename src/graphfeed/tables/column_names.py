"""How users name a table's columns, and what the graph then calls them."""

import re
from typing import Any

from graphfeed.arrays.checks import as_int

Name = str | int  # a column: by its header, or by its position in a file that has none
KeyName = Name | tuple[Name, ...]  # the columns of a key
# A cell like this is no name in a header.
NUMBER_OR_GAP = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|na|n/a|nan|null|none", re.IGNORECASE)


def as_name(name: Any, what: str) -> Name:
    """A column's name or position."""
    return name if isinstance(name, str) else as_int(name, f"{what} (a name or a position)")


def as_key_name(given: Any, what: str) -> KeyName:
    """One column, or a tuple of several."""
    if not isinstance(given, list | tuple):
        return as_name(given, what)
    names = tuple(as_name(name, what) for name in given)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{what} is {given!r}; give one column, or a list of different ones")
    return names[0] if len(names) == 1 else names


def names_in(key: KeyName) -> list[Name]:
    """A key's columns."""
    return list(key) if isinstance(key, tuple) else [key]


def spelled(key: KeyName) -> tuple[str, ...]:
    """The graph's names for a key's columns."""
    return tuple(map(default_name, names_in(key)))


def default_name(source: Name) -> str:
    """The graph's name for a table's column."""
    return source if isinstance(source, str) else f"column{source}"
