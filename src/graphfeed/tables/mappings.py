"""Make a spec from a mapping of its arguments, as YAML gives one."""

from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, TypeVar

from graphfeed.arrays.checks import listed

Spec = TypeVar("Spec")


def from_mapping(kind: type[Spec], given: Any, what: str, **renamed: str) -> Spec:
    """A dataclass from a dict. `renamed` gives some fields other keys."""
    keys = {renamed.get(field.name, field.name): field.name for field in fields(kind)}  # type: ignore[arg-type]
    check_keys(given, list(keys), what)
    try:
        return kind(**{keys[key]: value for key, value in given.items()})
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what}: {error}") from None


def check_keys(given: Any, known: list[str], what: str) -> None:
    """Refuse anything but a mapping whose keys are known."""
    if not isinstance(given, Mapping):
        raise ValueError(f"{what} is {given!r}; give a mapping with some of: {listed(known)}")
    for key in given:
        if key not in known:
            near = get_close_matches(str(key), known, 1)
            mend = f"did you mean {near[0]!r}?" if near else f"choose from: {listed(known)}"
            raise ValueError(f"{what} has the unknown key {key!r}; {mend}")
