"""JSON Lines and arrays of JSON objects, read by DuckDB."""

from functools import partial
from pathlib import Path
from typing import Any, cast

from graphfeed.arrays.checks import listed
from graphfeed.tables.column_names import Name
from graphfeed.tables.delimited import decompressed, fold, literal
from graphfeed.tables.parts import Part, staged_part
from graphfeed.tables.workspace import Workspace

MOST_KEYS = 100  # in a file's only object, if no column is named
JSON_TYPES = ("BOOLEAN", "BIGINT", "UBIGINT", "DOUBLE")


def json_part(path: Path, wanted: list[Name], workspace: Workspace) -> Part:
    """Numbers and lists keep JSON's types. Strings stay text, whatever they look like."""
    plain = literal(decompressed(path, workspace))
    _refuse_keyed_object(path, plain, wanted, workspace)
    scan = partial(
        workspace.database.read_json,
        plain,
        compression=cast(Any, "uncompressed"),
        hive_partitioning=False,
    )
    found = scan(sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0.0)
    inferred = [str(kind) for kind in found.types]
    types = dict(zip(found.columns, map(_type_to_read, inferred), strict=True))
    reader = scan(columns=types).to_arrow_reader(workspace.rows_a_chunk(1024))
    part = staged_part(str(path), reader.schema, reader, workspace)
    part.mixed = [at for at, kind in enumerate(inferred) if kind == "JSON"]
    return part


def _type_to_read(inferred: str) -> str:
    """DuckDB's type, or text where it has guessed a date or the like. Lists stay lists."""
    item = inferred.rstrip("[]")
    brackets = inferred[len(item) :]
    if item == "HUGEINT":
        return f"UBIGINT{brackets}"
    return inferred if item in JSON_TYPES else f"VARCHAR{brackets}"


def _refuse_keyed_object(path: Path, plain: str, wanted: list[Name], workspace: Workspace) -> None:
    """Stop at one object keyed by node id, of which DuckDB would make a column for each node."""
    query = "SELECT json_keys(json) FROM read_json_objects(?, format = 'auto') LIMIT 2"
    objects = workspace.database.execute(query, [plain]).fetchall()
    if len(objects) != 1 or not (keys := objects[0][0]):
        return
    names = {fold(name) for name in wanted if isinstance(name, str)}
    is_one_row = names <= set(map(fold, keys)) if names else len(keys) <= MOST_KEYS
    if not is_one_row:
        raise ValueError(
            f"{path} is one JSON object with the keys {listed(keys[:5])}, not rows with "
            "the columns asked for. If it is keyed by node id, give the frame "
            "pandas.read_json(path, orient='index').rename_axis('id')"
        )
