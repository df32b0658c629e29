"""A loader as the input of Keras's `model.fit`, and as a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfeed.arrays.extras import require
from graphfeed.interop.adapters.jax import fit_for_jax
from graphfeed.interop.adapters.keras_elements import Elements
from graphfeed.loading.loader import Loader

if TYPE_CHECKING:
    import keras  # type: ignore[import, unused-ignore]
    import tensorflow  # type: ignore[import, unused-ignore]

TRIAL_EXAMPLES = 64  # in the largest batch from which a signature is found


def _map(function: Callable[..., Any], *items: Any, path: str = "") -> Any:
    """Call `function(path, *arrays)` for each array, in containers of one structure."""
    like = items[0]
    if isinstance(like, Mapping):
        return {key: _map(function, *(item[key] for item in items), path=str(key)) for key in like}
    if isinstance(like, tuple | list):
        parts = [
            _map(function, *each, path=f"{path}[{position}]")
            for position, each in enumerate(zip(*items, strict=True))
        ]
        return type(like)(*parts) if hasattr(like, "_fields") else tuple(parts)
    return None if like is None else function(path, *map(np.asarray, items))


def _signature(loader: Loader, elements: Elements) -> Any:
    """An axis is open if a batch of other examples changes it; few are, for a padded loader."""
    tf = require("tensorflow", "tensorflow")
    examples = np.arange(min(len(loader.task), TRIAL_EXAMPLES))
    picks = [examples[:1]]
    if not loader.padded:
        picks += [examples[:0], examples]
    elif elements.cuts_seeds:
        picks += [examples[:0]]
    trials = [elements.of(loader.take(each)) for each in picks]

    def spec(_: str, *arrays: Any) -> Any:
        shape = []
        for sizes in zip(*(array.shape for array in arrays), strict=True):
            # Unpadded, an axis that was empty in every trial may still grow.
            is_fixed = len(set(sizes)) == 1 and (sizes[0] > 0 or loader.padded)
            shape.append(sizes[0] if is_fixed else None)
        return tf.TensorSpec(shape, arrays[0].dtype)

    return _map(spec, *trials)


def tf_dataset(loader: Loader) -> "tensorflow.data.Dataset":
    """A `tf.data.Dataset` with the loader's length. Each pass over it is the loader's next epoch.

    Its elements are `(inputs, labels, weights)`, where the inputs are those of `gf.to_dict` or
    `gf.to_kgcnn` and padding has weight 0; or else whatever arrays the loader's transform returns.
    With targets, or several tables of seeds, the labels and the weights are dicts by their names.
    """
    tf = require("tensorflow", "tensorflow")
    elements = Elements(loader)
    dataset = tf.data.Dataset.from_generator(
        lambda: (_map(lambda _, array: array, elements.of(item)) for item in loader),
        output_signature=_signature(loader, elements),
    )
    return dataset.apply(tf.data.experimental.assert_cardinality(len(loader)))


def keras_dataset(loader: Loader) -> "keras.utils.PyDataset | tensorflow.data.Dataset":
    """What `model.fit`, `evaluate` and `predict` take, on any backend; elements as in
    `tf_dataset`."""
    if require("keras", "keras").backend.backend() == "tensorflow":
        return tf_dataset(loader)  # Keras would guess the signature from two batches
    return _dataset_class()(loader)


@cache
def _dataset_class() -> type:
    keras = require("keras", "keras")
    on_jax = keras.backend.backend() == "jax"

    class LoaderDataset(keras.utils.PyDataset):  # type: ignore[misc, name-defined]
        """Keras asks for steps in any order, so whatever it asks for it gets the pass's next."""

        def __init__(self, loader: Loader) -> None:
            super().__init__()
            self._loader = loader
            self._elements = Elements(loader)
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
            item = self._elements.of(item)
            return _map(lambda path, array: fit_for_jax(array, path), item) if on_jax else item

    return LoaderDataset
