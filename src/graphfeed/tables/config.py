"""A YAML file that mirrors `from_tables`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from graphfeed.tables.specs import EdgeTable, Field, NodeTable, Table, check_keys, from_mapping
from graphfeed.tables.yaml_file import load_yaml


def read_config(path: Path) -> dict[str, Any]:
    """The arguments for `from_tables`. Paths count from the file's own folder."""
    config = load_yaml(path)
    check_keys(config, ["nodes", "edges", "context"], str(path))

    def table(kind: type[Table], given: Any, what: str) -> Table:
        spec = from_mapping(kind, given, f"{path}: {what}", source="path")
        changes = {"source": beside(spec.source)}
        if spec.columns is not None:
            changes["columns"] = {name: located(field) for name, field in spec.columns.items()}
        if isinstance(time := getattr(spec, "time", None), Field):
            changes["time"] = located(time)
        return replace(spec, **changes)

    def located(field: Field) -> Field:
        return replace(field, file=beside(field.file))

    def beside(file: Any) -> Any:
        return None if file is None else path.parent / Path(str(file)).expanduser()

    arguments: dict[str, Any] = {}
    for section, kind in (("nodes", NodeTable), ("edges", EdgeTable)):
        sets = config.get(section) or {}
        if not isinstance(sets, dict):
            raise ValueError(f"{path}: {section} must map each set's name to its table")
        arguments[section] = {str(n): table(kind, t, f"{section}.{n}") for n, t in sets.items()}
    if "context" in config:
        arguments["context"] = table(Table, config["context"], "context")
    return arguments
