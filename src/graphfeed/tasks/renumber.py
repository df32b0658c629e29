"""Give a batch's seeds the example numbers of a task that was made from the batch's own."""

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array


def renumbered(batch: Batch, old: Array, new: Array) -> Batch:
    """The batch that was built for the examples `old`, as if they were numbered `new`."""
    seeds = {
        name: rows.replace(example=_new_numbers(rows, old, new))
        for name, rows in batch.seeds.items()
    }
    return batch.replace(seeds=seeds)


def _new_numbers(seeds: Seeds, old: Array, new: Array) -> Array:
    example = seeds.example
    if len(example) == len(old) and (example == old).all():  # a seed for each example, as is usual
        return new.copy()
    real = np.flatnonzero(example >= 0)
    order = old.argsort(kind="stable")
    firsts = old[order].searchsorted(example[real])
    repeats = old[order].searchsorted(example[real], "right") - firsts
    if not repeats.all():
        raise ValueError(
            f"a seed has the example {example[real[repeats.argmin()]]}, which its batch was not "
            "built for; give seeds the numbers that build was given"
        )
    numbers = np.full_like(example, -1)
    numbers[real] = new[order[firsts + _repeat_of(seeds, real, repeats)]]
    return numbers


def _repeat_of(seeds: Seeds, real: Array, repeats: Array) -> Array:
    """Which of its example's repeats in the batch each seed belongs to.

    The repeats have equally many seeds, one after another; but links list the negatives apart.
    """
    if repeats.max(initial=1) == 1:
        return np.zeros_like(repeats)
    groups = 2 * seeds.example[real]
    if seeds.kind == "link":
        groups += seeds["positive"][real]
    order = groups.argsort(kind="stable")
    starts = groups[order].searchsorted(groups)
    sizes = groups[order].searchsorted(groups, "right") - starts
    return (order.argsort() - starts) * repeats // sizes
