"""What Keras gets for each batch: `(inputs, labels, weights)`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.interop.adapters.dicts import to_dict
from graphfeed.interop.adapters.flat import seed_prefix
from graphfeed.interop.adapters.kgcnn import KgcnnBatch
from graphfeed.interop.adapters.labels import (
    dense_labels,
    goes_by_name,
    label_mask,
    outputs_of,
)
from graphfeed.kernels.jit import Array
from graphfeed.loading.loader import Loader

MOST_COUNTED = 2048  # examples that are looked at, to learn how many seeds have labels


class _Parts(NamedTuple):
    """A batch's inputs; and its labels and their masks, by the names of the model's outputs."""

    inputs: Any
    labels: Mapping[str, Array | None]
    masks: dict[str, Array]
    by_name: bool  # whether Keras gets those as dicts


class Elements:
    """Makes the elements of one loader.

    Keras divides a batch's loss by all of its rows, masked ones too, so real rows must weigh more
    than 1. They all weigh the same throughout an epoch: if those of a short batch weighed more,
    they would count for more in `weighted_metrics`.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._settings = loader.state_dict()
        self._counts: _SeedCounts | None = None

    @property
    def cuts_seeds(self) -> bool:
        """Whether the seed rows lose their padding, so that even unweighted metrics are right.

        Each new shape is compiled anew, so that is only where just the last batch is short.
        """
        counts = self._seed_counts()
        return self._loader.padded and len(counts.rows) == 1 and counts.fills_batches

    def of(self, item: Any) -> Any:
        """The element for what the loader gave. A transform's own result stays as it is."""
        if isinstance(item, Batch):
            parts = self._parts_of_batch(item)
        elif isinstance(item, KgcnnBatch):
            parts = self._parts_of_kgcnn(item)
        else:
            return item
        labels = {name: own for name, own in parts.labels.items() if own is not None}
        if not labels:
            return (parts.inputs,)
        weights = {name: self._weights(name, parts.masks[name]) for name in labels}
        if parts.by_name:
            return parts.inputs, labels, weights
        (name,) = labels
        return parts.inputs, labels[name], weights[name]

    def _parts_of_kgcnn(self, item: KgcnnBatch) -> _Parts:
        if isinstance(item.labels, dict):
            assert isinstance(item.mask, dict)
            return _Parts(item.inputs, item.labels, item.mask, by_name=True)
        assert not isinstance(item.mask, dict)
        names = self._seed_counts().rows  # one, or none
        labels = dict.fromkeys(names, item.labels)
        return _Parts(item.inputs, labels, dict.fromkeys(names, item.mask), by_name=False)

    def _parts_of_batch(self, batch: Batch) -> _Parts:
        inputs = to_dict(batch)
        tables = {}
        for name, seeds in batch.seeds.items():
            prefix = seed_prefix(batch, name)
            for column in seeds.label_columns():
                inputs.pop(f"{prefix}.{column}", None)
                inputs.pop(f"{prefix}.{column}.valid", None)
            inputs.pop(f"{prefix}.positive", None)  # a link's label by another name
            if self.cuts_seeds and seeds.example.ndim == 1:
                real = np.flatnonzero(seeds.example >= 0)
                if 0 < len(real) < seeds.size:  # a filler step keeps its rows, all masked
                    seeds = seeds.take(real)
                    own = [key for key in inputs if key.startswith(f"{prefix}.")]
                    inputs.update({key: inputs[key][real] for key in own})
            # Keras averages an epoch's losses by the length of the input whose name sorts first.
            inputs.setdefault("#example", seeds.example)
            tables[name] = seeds
        labels = {}
        masks = {}
        for output in outputs_of(batch):
            labels[output.name] = dense_labels(tables[output.table], output.column)
            masks[output.name] = label_mask(tables[output.table], output.column)
        return _Parts(inputs, labels, masks, goes_by_name(batch))

    def _weights(self, name: str, mask: Array) -> Array:
        counts = self._seed_counts()
        if not counts.unmasked[name]:
            scale = 1.0
        elif self._loader.padded and not (self.cuts_seeds and mask.ndim == 1):
            unmasked = counts.unmasked[name] * self._examples_an_epoch() / counts.examples
            scale = mask.size * len(self._loader) / unmasked
        else:
            scale = counts.rows[name] / counts.unmasked[name]
        return mask * np.float32(scale)

    def _examples_an_epoch(self) -> float:
        """On this rank."""
        settings = self._settings
        room = len(self._loader) * settings["batch_size"] * settings["devices"]
        return float(min(len(self._loader.task) / self._loader.world_size, room)) or 1.0

    def _seed_counts(self) -> "_SeedCounts":
        if self._counts is None:
            self._counts = _SeedCounts(self._loader, self._settings["batch_size"])
        return self._counts


class _SeedCounts:
    """The rows of each output, and the unmasked ones, in examples from all over a task."""

    def __init__(self, loader: Loader, batch_size: int) -> None:
        task = loader.task
        self.examples = min(len(task), MOST_COUNTED)
        self.rows: Counter[str] = Counter()
        self.unmasked: Counter[str] = Counter()
        # At random, since a regular step could fall in with a pattern among the labels.
        picks = np.sort(np.random.default_rng(0).choice(len(task), self.examples, replace=False))
        whole = False
        for start in range(0, max(self.examples, 1), batch_size):
            batch = task.take(picks[start : start + batch_size])
            whole = batch.whole
            for output in outputs_of(batch):
                seeds = batch.seeds[output.table]
                self.rows[output.name] += seeds.size
                self.unmasked[output.name] += int(label_mask(seeds, output.column).sum())
        # Examples of known sizes are packed, so any of their batches may be short.
        plain = task.unmapped()
        self.fills_batches = not whole and (plain.runs_users_code or plain.sizes() is None)
