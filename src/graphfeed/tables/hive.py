"""Folders such as `day=5`, which give the rows of their files a column."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa


def with_folder_columns(parts: list[Any], paths: list[Path]) -> list[Any]:
    """The files' parts, with a column for each `name=value` folder below their common folder."""
    folders = [path.absolute().parent for path in paths]
    base = Path(os.path.commonpath(folders))
    below = [folder.relative_to(base) for folder in folders]
    names = list(dict.fromkeys(p.split("=")[0] for each in below for p in each.parts if "=" in p))
    if not names:
        return parts
    from pyarrow import dataset

    hive = dataset.partitioning(pa.schema(dict.fromkeys(names, pa.string())), flavor="hive")
    found = [dataset.get_partition_keys(hive.parse(f"/{each.as_posix()}/")) for each in below]
    for name in names:
        values = pa.array([keys.get(name) for keys in found], pa.string())
        with suppress(pa.ArrowInvalid):  # typed files get integers, unless a value is like 007
            integers = values.cast(pa.int64())
            if parts[0].separator is None and integers.cast(pa.string()).equals(values):
                values = integers
        parts = [_with_constant(p, name, value) for p, value in zip(parts, values, strict=True)]
    return parts


def _with_constant(part: Any, name: str, value: pa.Scalar) -> Any:
    if part.names is not None and name in part.names:
        return part
    names = None if part.names is None else [*part.names, name]
    read = partial(_read_with_constant, part, value)
    return replace(part, names=names, types=[*part.types, value.type], read=read)


def _read_with_constant(part: Any, value: pa.Scalar, positions: list[int]) -> Iterator[list[Any]]:
    added = len(part.types)
    own = [at for at in positions if at != added] or [0]  # some column must count the rows
    for cells in part.read(own):
        columns = dict(zip(own, cells, strict=True))
        columns[added] = pa.repeat(value, len(cells[0]))
        yield [columns[at] for at in positions]
