"""NumPy generators for users' code, keyed like the kernels' own streams."""

import numpy as np

from graphfeed.arrays.dense import INT64, digest
from graphfeed.kernels.jit import Array


def bits_for(key: int, examples: Array, purpose: str) -> np.random.BitGenerator:
    """A source of random bits that depends on these three alone."""
    return np.random.PCG64(int(digest(key, examples.astype(INT64, copy=False), purpose), 16))


class RandomStream:
    """Makes a generator when it is first asked for, since few batches need one.

    Every copy of a batch then gets that same generator, so an edit does not restart its draws.
    """

    __slots__ = ("_examples", "_generator", "_key", "_purpose")

    def __init__(self, key: int, examples: Array, purpose: str) -> None:
        self._key = key
        self._examples = examples
        self._purpose = purpose
        self._generator: np.random.Generator | None = None

    def __call__(self) -> np.random.Generator:
        if self._generator is None:
            bits = bits_for(self._key, self._examples, self._purpose)
            self._generator = np.random.Generator(bits)
        return self._generator
