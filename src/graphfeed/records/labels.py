"""Missing labels in records: the seed is written, and is masked again when it is read."""

from collections.abc import Mapping

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.graph.seeds import Seeds


def for_writing(tables: Mapping[str, Seeds]) -> dict[str, Seeds]:
    """The seeds with each missing label as NaN or -1, which no other reader takes for class 0.

    Seeds that lack a label are unmasked, since masked ones are not written.
    """
    labels = {name: seeds.column("label") for name, seeds in tables.items() if "label" in seeds}
    has_gaps = any(label.valid is not None for label in labels.values())
    result = dict(tables)
    for name, label in labels.items():
        seeds = tables[name]
        columns = {**seeds.columns, "label": _with_marked_gaps(label) if has_gaps else label}
        result[name] = seeds.replace(columns=columns, mask=seeds.mask | ~label.present())
    return result


def _with_marked_gaps(label: Column) -> Column:
    values = label.values
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biufV":
        return label
    values = values.astype(np.int64 if values.dtype.kind in "bu" else values.dtype)  # a copy
    if label.valid is not None:
        values[~label.valid] = -1 if values.dtype.kind == "i" else np.nan
    return Column.of(values, label.valid, label.vocabulary)
