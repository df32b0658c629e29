"""Missing labels in records: the seed is written, and is masked again when it is read."""

from collections.abc import Mapping

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.graph.seeds import Seeds


def for_writing(tables: Mapping[str, Seeds]) -> dict[str, Seeds]:
    """The seeds with each missing label as NaN or -1, which no other reader takes for class 0.

    Seeds that lack a label are unmasked, since masked ones are not written.
    """
    labels = {table: seeds.label_columns() for table, seeds in tables.items()}
    # Several tables' labels may share one feature, so all change their dtype if one must.
    with_gaps = {
        name for own in labels.values() for name, label in own.items() if label.valid is not None
    }
    result = dict(tables)
    for table, own in labels.items():
        if not own:
            continue
        seeds = tables[table]
        marked = {name: _with_marked_gaps(own[name]) for name in own if name in with_gaps}
        has_a_label = np.logical_or.reduce([label.present() for label in own.values()])
        result[table] = seeds.replace(
            columns=seeds.columns | marked, mask=seeds.mask | ~has_a_label
        )
    return result


def _with_marked_gaps(label: Column) -> Column:
    values = label.values
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biufV":
        return label
    values = values.astype(np.int64 if values.dtype.kind in "bu" else values.dtype)  # a copy
    if label.valid is not None:
        values[~label.valid] = -1 if values.dtype.kind == "i" else np.nan
    return Column.of(values, label.valid, label.vocabulary)
