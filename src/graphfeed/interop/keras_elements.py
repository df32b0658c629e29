"""What Keras gets for each batch: `(inputs, labels, weights)`."""

from collections import Counter
from typing import Any

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.interop.dicts import seed_prefix, to_dict
from graphfeed.interop.kgcnn import KgcnnBatch
from graphfeed.interop.labels import dense_labels
from graphfeed.kernels.jit import Array
from graphfeed.loading.loader import Loader

MOST_COUNTED = 2048  # examples that are looked at, to learn how many seeds have labels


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
        has_one_table = len(counts.rows) == 1
        return self._loader.padded and has_one_table and counts.fills_batches

    def of(self, item: Any) -> Any:
        """The element for what the loader gave. A transform's own result stays as it is."""
        if isinstance(item, Batch):
            inputs, labels, masks = self._split(item)
        elif isinstance(item, KgcnnBatch):
            inputs, labels, masks = item.inputs, self._named(item.labels), self._named(item.mask)
        else:
            return item
        labels = {name: own for name, own in labels.items() if own is not None}
        weights = {name: self._weights(name, masks[name]) for name in labels}
        if not labels:
            return (inputs,)
        if len(masks) > 1:
            return inputs, labels, weights
        (name,) = labels
        return inputs, labels[name], weights[name]

    def _named(self, targets: Any) -> dict[str, Any]:
        """A field of a `KgcnnBatch`, by seed table."""
        if isinstance(targets, dict):
            return targets
        return dict.fromkeys(self._seed_counts().rows, targets)

    def _split(self, batch: Batch) -> tuple[Any, dict[str, Array | None], dict[str, Array]]:
        """The inputs; and the labels and the masks, by seed table."""
        inputs = to_dict(batch)
        labels, masks = {}, {}
        for name, seeds in batch.seeds.items():
            prefix = seed_prefix(batch, name)
            if self.cuts_seeds and seeds.example.ndim == 1:
                real = np.flatnonzero(seeds.example >= 0)
                if 0 < len(real) < seeds.size:  # a filler step keeps its rows, all masked
                    seeds = seeds.take(real)
                    own = [key for key in inputs if key.startswith(f"{prefix}.")]
                    inputs.update({key: inputs[key][real] for key in own})
            inputs.pop(f"{prefix}.label", None)
            inputs.pop(f"{prefix}.label.valid", None)
            labels[name], masks[name] = dense_labels(seeds), seeds.mask
            # Keras averages an epoch's losses by the length of the input whose name sorts first.
            inputs.setdefault("#example", seeds.example)
        return inputs, labels, masks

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
        return float(min(len(self._loader.task) / settings["world_size"], room)) or 1.0

    def _seed_counts(self) -> "_SeedCounts":
        if self._counts is None:
            self._counts = _SeedCounts(self._loader, self._settings["batch_size"])
        return self._counts


class _SeedCounts:
    """The rows of each seed table, and the unmasked ones, in examples from all over a task."""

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
            for name, seeds in batch.seeds.items():
                self.rows[name] += seeds.size
                self.unmasked[name] += int(seeds.mask.sum())
        # Examples of known sizes are packed, so any of their batches may be short.
        self.fills_batches = not whole and task.sizes() is None
