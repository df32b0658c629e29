"""A loader as the input of Keras's `model.fit`, and as a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.graph.extras import require
from graphfeed.interop.dicts import to_dict, within_32_bits
from graphfeed.interop.kgcnn import KgcnnBatch
from graphfeed.loading.loader import Loader


def _for_fit(item: Any) -> Any:
    """`(inputs, labels, weights)`, from what a loader gives. A transform's own result stays."""
    if isinstance(item, Batch):
        inputs = to_dict(item)
        labels, mask = inputs.pop("seed.label", None), inputs.get("seed.mask")
        if (valid := inputs.pop("seed.label.valid", None)) is not None:
            mask = inputs["seed.mask"]
            mask = mask & valid.reshape(*mask.shape, -1).all(-1)
    elif isinstance(item, KgcnnBatch):
        inputs, labels, mask, _ = item  # type: ignore[assignment]
    else:
        return item
    return (
        (inputs,) if labels is None or mask is None else (inputs, labels, mask.astype(np.float32))
    )


def _map(function: Callable[..., Any], *items: Any, path: str = "") -> Any:
    like = items[0]
    if isinstance(like, Mapping):
        return {key: _map(function, *(item[key] for item in items), path=str(key)) for key in like}
    if isinstance(like, tuple | list):
        parts = [
            _map(function, *each, path=f"{path}[{at}]")
            for at, each in enumerate(zip(*items, strict=True))
        ]
        return type(like)(*parts) if hasattr(like, "_fields") else tuple(parts)
    return None if like is None else function(path, *map(np.asarray, items))


def _signature(loader: Loader) -> Any:
    """Static for a padded loader; else an axis is open if a batch of other examples changes it."""
    tf = require("tensorflow", "tensorflow")
    examples = np.arange(min(len(loader.task), 64))
    trials = [
        _for_fit(loader.take(each))
        for each in ([examples[:1]] if loader.padded else [examples[:0], examples[:1], examples])
    ]

    def spec(_: str, *arrays: Any) -> Any:
        sizes = [
            each[0] if len(set(each)) == 1 else None
            for each in zip(*(a.shape for a in arrays), strict=True)
        ]
        return tf.TensorSpec(
            [size if size or loader.padded else None for size in sizes], arrays[0].dtype
        )

    return _map(spec, *trials)


def tf_dataset(loader: Loader) -> Any:
    """A `tf.data.Dataset` with the loader's length. Each pass over it is the loader's next epoch.

    Its elements are `(inputs, labels, weights)`, where the inputs are those of `gf.to_dict` or
    `gf.to_kgcnn` and padding has weight 0; or else whatever arrays the loader's transform returns.
    """
    tf = require("tensorflow", "tensorflow")
    dataset = tf.data.Dataset.from_generator(
        lambda: (_map(lambda _, array: array, _for_fit(item)) for item in loader),
        output_signature=_signature(loader),
    )
    return dataset.apply(tf.data.experimental.assert_cardinality(len(loader)))


def keras_dataset(loader: Loader) -> Any:
    """What `model.fit`, `evaluate` and `predict` take, on any backend; elements as in
    `tf_dataset`."""
    if require("keras", "keras").backend.backend() == "tensorflow":
        return tf_dataset(loader)  # Keras would guess the signature from two batches
    return _dataset_class()(loader)


@cache
def _dataset_class() -> type:
    keras = require("keras", "keras")
    narrow = keras.backend.backend() == "jax" and not require("jax", "jraph").config.jax_enable_x64

    class LoaderDataset(keras.utils.PyDataset):  # type: ignore[misc, name-defined]
        """Keras asks for steps in any order, so whatever it asks for it gets the pass's next."""

        def __init__(self, loader: Loader) -> None:
            super().__init__()
            self._loader = loader
            self._batches: Iterator[Any] | None = None

        def __len__(self) -> int:
            return len(self._loader)

        def on_epoch_begin(self) -> None:
            self._batches = None

        on_epoch_end = on_epoch_begin

        def __getitem__(self, index: int) -> Any:
            if not 0 <= index < len(self):
                raise IndexError(index)
            if self._batches is None or (item := next(self._batches, None)) is None:
                self._batches = iter(self._loader)
                item = next(self._batches)
            item = _for_fit(item)
            return _map(lambda path, array: within_32_bits(array, path), item) if narrow else item

    return LoaderDataset
