"""One table of a unigraph, in CSV or TFRecord files, as the table builder takes it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import some_pieces
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.records import wire
from graphfeed.records.shards import table_source
from graphfeed.records.tfgnn.features import Feature, decode_feature, find_features
from graphfeed.records.tfgnn.tfrecord import Records
from graphfeed.tables.arrow_import import import_arrow
from graphfeed.tables.field_spec import Field

TFRECORD_NAME = re.compile(r"[.-](tfrecords?|tfr)\b")
RECORDS_AT_ONCE = 1 << 14


class TableFile(NamedTuple):
    """The arguments of a `NodeTable` or an `EdgeTable`."""

    source: Any
    id_columns: list[str]
    fields: dict[str, Field]


def open_table(path: Path, ids: list[str], entry: Any) -> TableFile:
    """The table of a schema's entry. A file may call an id column "source" or "#source"."""
    features = {
        name: Feature.of(entry.features[name], name)
        for name in sorted(entry.features)
        if name not in ("#id", "#source", "#target")
    }
    if TFRECORD_NAME.search(path.name):
        return _tfrecord_table(path, ids, features)
    return _csv_table(path, ids, features)


def _csv_table(path: Path, ids: list[str], features: Mapping[str, Feature]) -> TableFile:
    import_arrow()
    from graphfeed.tables.sources import header_of

    pattern = table_source(path)
    header = header_of(pattern, [f"#{name}" for name in ids], ids)
    id_columns = [f"#{name}" if f"#{name}" in header else name for name in ids]
    fields = {name: _csv_field(name, feature) for name, feature in features.items()}
    return TableFile(pattern, id_columns, fields)


def _csv_field(name: str, feature: Feature) -> Field:
    if feature.dtype == "string":
        return Field(name, kind="text")
    if feature.dtype == "bool":
        return Field(name, kind="bool")
    return Field(name, kind="vector" if feature.shape else None, dtype=feature.dtype)


def _tfrecord_table(path: Path, ids: list[str], features: Mapping[str, Feature]) -> TableFile:
    """A record is a row. All of them are decoded into memory."""
    import_arrow()
    from graphfeed.tables.cells import as_arrow

    records = Records(path)
    wanted = {f"#{name}": Feature("string", note={"text": True}) for name in ids}
    wanted.update(features)
    keys = wire.MapKeys([key for name, feature in wanted.items() for key in feature.keys(name)])
    parts: dict[str, list[Column]] = {name: [] for name in wanted}
    for piece in some_pieces(len(records), RECORDS_AT_ONCE):
        rows = np.arange(piece.start, piece.stop)
        found = find_features(records.fetch(rows), keys)
        one_row_each = np.arange(len(rows) + 1)
        for name, feature in wanted.items():
            parts[name].append(Column.of(decode_feature(found, name, feature, one_row_each)))
    columns = {name: concat_columns(parts[name], Space()) for name in wanted}
    source = {name: as_arrow(columns[f"#{name}"].as_keys()) for name in ids}
    fields = {name: Field(values=columns[name]) for name in features}
    return TableFile(source or None, ids, fields)
