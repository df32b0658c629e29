"""The columns of PyTorch Frame's `TensorFrame`, which PyG data may hold."""

from collections.abc import Mapping
from typing import Any

from graphfeed.arrays.checks import is_tensor
from graphfeed.arrays.ragged import Ragged


def is_frame(value: Any) -> bool:
    """Whether it is a `TensorFrame`, without importing that library."""
    return hasattr(value, "col_names_dict")


def split_frames(key: str, value: Any) -> dict[str, Any]:
    """A frame's columns, each named `key.column`, and its target `key.y`. Other values stay."""
    if not is_frame(value):
        return {key: value}
    columns = {}
    for names in value.col_names_dict.values():
        for name in names:
            columns.update(_columns(f"{key}.{name}", value.get_col_feat(name)))
    if value.y is not None:
        if f"{key}.y" in columns:
            raise ValueError(f"{key!r} has both a target and a column 'y'; rename the column")
        columns[f"{key}.y"] = value.y
    return columns


def _columns(name: str, feature: Any) -> dict[str, Any]:
    """One column of a frame, which comes with a second axis of length 1."""
    if is_tensor(feature):
        return {name: feature[:, 0]}
    if isinstance(feature, Mapping):  # tokenized text
        columns = {}
        for part, values in feature.items():
            columns.update(_columns(f"{name}.{part}", values))
        return columns
    if type(feature).__name__ == "MultiEmbeddingTensor":
        return {name: feature.values}
    return {name: Ragged(feature.values, feature.offset)}  # a MultiNestedTensor
