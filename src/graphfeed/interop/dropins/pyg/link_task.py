"""A link task whose seeds and negatives are laid out as PyG lays them out."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, NO_ROWS
from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.sampling.bound import Sampled
from graphfeed.sampling.eligible import SeedIds
from graphfeed.tasks.examples import Section
from graphfeed.tasks.link_targets import DrawnLinks, Links
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.streams import Streams


class Layout(NamedTuple):
    """What PyG's `neg_sampling` says of a batch's shape."""

    amount: float = 0  # of negatives for each positive
    triplets: bool = False  # then a negative has no source of its own

    def owners_of_ends(self, owners: Array, num_positives: int) -> Array:
        """The positive of each source and then of each destination, from that of each pair."""
        return np.concatenate([owners[:num_positives] if self.triplets else owners, owners])


class PygLinkTask(LinkTask):
    """The pairs are of one edge set, and the seed table's `"owner"` is each one's positive.

    After the positives comes the first negative of each, then the second. In a disjoint batch every
    end has a component of its own, the sources' first. In any other, the seed nodes are sorted.
    """

    def __init__(self, layout: Layout, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._layout = layout
        assert self._recipe is not None
        self._recipe = partial(PygLinkTask, layout, *self._recipe.args, **self._recipe.keywords)

    def _draw(self, section: Section, streams: Streams) -> DrawnLinks:
        """Spare negatives and missing ones are dropped; and so is a triplet that lacks any."""
        drawn = super()._draw(section, streams)
        amount = self._layout.amount
        count = len(section.examples)
        mask = drawn.links.mask
        if amount in (0, 1) and mask.all():
            return drawn
        negatives = np.arange(count, len(mask)).reshape(count, math.ceil(amount))
        if self._layout.triplets and not mask.all():
            whole = section.examples[mask[negatives].all(1)]
            return self._draw(section._replace(examples=whole, numbers=whole), streams)
        in_turn = negatives.T.ravel()
        kept = in_turn[mask[in_turn]][: math.ceil(count * amount)]
        rows = np.concatenate([np.arange(count), kept])
        return drawn._replace(links=Links(*(field[rows] for field in drawn.links)))

    def _build(self, examples: Array, streams: Streams) -> Batch:
        (section,) = self._sections.split(examples, False)
        part = self._draw(section, streams)
        owners = part.links.positives
        (src_set, src), (dst_set, dst) = self._ends(part)
        if self._layout.triplets:
            src = src[: len(part.section.examples)]
        ends = {src_set: src, dst_set: dst}
        if src_set == dst_set:
            ends = {src_set: np.concatenate([src, dst])}
        sample = self._sample_apart if self._disjoint else self._sample_together
        batch, seed_rows = sample(ends, part, streams)
        rows = np.concatenate([seed_rows[name] for name in ends])
        src_rows = rows[owners] if self._layout.triplets else rows[: len(src)]
        seeds = self._seeds(part, src_rows, rows[len(src) :])
        seeds = seeds.replace(columns={**seeds.columns, "owner": Column.of(owners)})
        return batch.replace(seeds={section.name: seeds}, disjoint=self._disjoint)

    def _sample_together(
        self, ends: dict[str, Array], part: DrawnLinks, streams: Streams
    ) -> Sampled:
        # Nodes get their rows as they are first listed, so a sorted copy goes first.
        seeds = {
            name: SeedIds(np.concatenate([np.sort(ids), ids]), NO_ROWS)
            for name, ids in ends.items()
        }
        batch, rows = self._sample(seeds, part.section.examples, streams, self._rules([part]))
        return Sampled(batch, {name: rows[name][len(ids) :] for name, ids in ends.items()})

    def _sample_apart(self, ends: dict[str, Array], part: DrawnLinks, streams: Streams) -> Sampled:
        """Each end's component has its positive's time, and hides that pair."""
        section, times, links = part
        owners = self._layout.owners_of_ends(links.positives, len(section.examples))
        groups = np.arange(len(owners), dtype=INT32)
        examples = section.examples[owners]
        apart = DrawnLinks(
            Section(section.name, examples, examples, groups),
            None if times is None else times[owners],
            Links(*(field[owners] for field in links)),
        )
        seeds = {}
        start = 0
        for name, ids in ends.items():
            seeds[name] = SeedIds(ids, groups[start : start + len(ids)])
            start += len(ids)
        # The pair's other end is no seed here, and may be reached at any hop.
        rules = self._rules([apart])._replace(between_seeds=False)
        # Draws are keyed by the example, so each end needs a number of its own to draw freely.
        numbers = examples + np.arange(len(owners)) * len(self)
        return self._sample(seeds, numbers, streams, rules)
