"""A YAML file that mirrors `from_tables`."""

from typing import Any

from graphfeed.remote.url import Location, beside
from graphfeed.tables.mappings import check_keys, from_mapping
from graphfeed.tables.specs import EdgeTable, NodeTable, Table
from graphfeed.tables.yaml_file import load_yaml


def read_config(path: Location) -> dict[str, Any]:
    """The arguments for `from_tables`. Paths count from the file's own folder."""
    config = load_yaml(path)
    check_keys(config, ["nodes", "edges", "context", "like"], str(path))

    def locate(file: Any) -> Any:
        return beside(path, str(file))

    def table(kind: type[Table], given: Any, what: str) -> Table:
        return _spec(kind, given, f"{path}: {what}").with_files(locate)

    arguments: dict[str, Any] = {}
    for section, kind in (("nodes", NodeTable), ("edges", EdgeTable)):
        sets = config.get(section) or {}
        if not isinstance(sets, dict):
            raise ValueError(f"{path}: {section} must map each set's name to its table")
        arguments[section] = {str(n): table(kind, t, f"{section}.{n}") for n, t in sets.items()}
    if "context" in config:
        arguments["context"] = table(Table, config["context"], "context")
    if config.get("like") is not None:
        arguments["like"] = locate(config["like"])
    return arguments


def _spec(kind: type[Table], given: Any, what: str) -> Table:
    """A table from its mapping. A joined table is a mapping too, or else a path."""
    if kind is NodeTable and isinstance(given, dict) and given.get("join") is not None:
        listed = given["join"] if isinstance(given["join"], list) else [given["join"]]
        joined = [
            _spec(NodeTable, each, f"{what}.join") if isinstance(each, dict) else each
            for each in listed
        ]
        given = {**given, "join": joined}
    return from_mapping(kind, given, what, source="path")
