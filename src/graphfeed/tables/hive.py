"""Folders such as `day=5`, which give the rows of their files a column."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.fs

from graphfeed.tables.parts import Part


def with_folder_columns(parts: list[Part], paths: list[Path], root: Path) -> list[Part]:
    """The files' parts, with a column for each `name=value` folder below `root`."""
    below_root = [Path(os.path.relpath(path, root)).as_posix() for path in paths]
    if not any("=" in os.path.dirname(path) for path in below_root):
        return parts
    for name, values in _folder_values(below_root).items():
        if parts[0].separator is None:  # a text file's columns get their types later
            values = _as_integers_if_exact(values)
        parts = [
            part.with_column(name, values.type, partial(_repeated, value))
            for part, value in zip(parts, values, strict=True)
        ]
    return parts


def _folder_values(paths: list[str]) -> dict[str, pa.Array]:
    """For each name in the folders, its value for each of the paths, as text."""
    from pyarrow import dataset

    options = dataset.FileSystemFactoryOptions(partitioning=dataset.HivePartitioning.discover())
    factory = dataset.FileSystemDatasetFactory(
        pyarrow.fs.LocalFileSystem(), paths, dataset.CsvFileFormat(), options
    )
    names = factory.inspect(fragments=0).names  # no file is opened, so its format does not matter
    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    found = [dataset.get_partition_keys(hive.parse(f"/{path}")) for path in paths]
    return {name: pa.array([keys.get(name) for keys in found], pa.string()) for name in names}


def _as_integers_if_exact(values: pa.Array) -> pa.Array:
    """Arrow's own inference would make 7 of 007."""
    with suppress(pa.ArrowInvalid):
        integers = values.cast(pa.int64())
        if integers.cast(pa.string()).equals(values):
            return integers
    return values


def _repeated(value: pa.Scalar, _start: int, count: int) -> pa.Array:
    return pa.repeat(value, count)
