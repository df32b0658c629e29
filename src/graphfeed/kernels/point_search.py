"""Find the points near a point: on a grid where they fill a box, and else in a k-d tree."""

from typing import NamedTuple

import numpy as np

from graphfeed.kernels.basics import power_of_two, sink
from graphfeed.kernels.intrinsics import count_ones, trailing_zeros
from graphfeed.kernels.jit import Array, I, U, helper, inner
from graphfeed.kernels.lanes import LANES, near_bits
from graphfeed.kernels.random import GOLDEN

GRID_AXES = 3
MOST_BINS_A_POINT = 16  # emptier grids would cost more than their points
FREE_BINS = 512
LEAF = 16  # points
DEEPEST = 64
TIED = (1 + 1e-5) ** 2  # squared distances within this ratio tie; float32 crystals need it


class Index(NamedTuple):
    """Points in an order in which near ones lie together. It is a grid or a tree.

    A grid has bins as wide as the reach, and one empty layer of them on each side. In a tree, node
    `n` has the children `2n` and `2n + 1`, which each have half of its points.
    """

    is_grid: bool
    order: Array  # the given row of each point
    coordinates: Array  # a row an axis
    starts: Array  # each bin's or node's first point
    stops: Array
    bins: Array  # of a grid: the bin of each given row
    strides: tuple[int, int]  # of a grid: from one bin to the next along x, and along y
    boxes: Array  # of a tree: each node's least coordinates, and then its greatest


class Hits(NamedTuple):
    """What a search found, and its scratch space."""

    places: Array  # in the index
    squares: Array  # of the distances
    groups: Array  # a place, and below it a bit for each of the `LANES` points from there on
    nearest: Array  # a heap of the least squares so far, with the greatest of them first
    nodes: Array  # a stack of those still to visit
    gaps: Array  # and the squared distance to each


@inner
def new_hits(size: int, most: int) -> Hits:
    """For an index of `size` points, of which the `most` nearest are wanted, or all if it is 0."""
    return Hits(
        places=np.empty(size + 1, np.int64),
        squares=np.empty(size + 1),
        groups=np.empty(size + 1, np.int64),
        nearest=np.empty(min(most, size)),
        nodes=np.empty(DEEPEST, np.int64),
        gaps=np.empty(DEEPEST),
    )


@helper
def _find_box(coordinates: Array, start: int, stop: int, boxes: Array, node: int) -> None:
    width = len(coordinates)
    for axis in range(width):
        least = np.inf
        greatest = -np.inf
        for place in range(start, stop):
            value = coordinates[axis, U(place)]
            least = min(least, value)
            greatest = max(greatest, value)
        boxes[node, axis] = least
        boxes[node, width + axis] = greatest


@inner
def _coordinates(points: Array, order: Array) -> Array:
    coordinates = np.zeros((points.shape[1], len(order) + LANES))  # a search reads past the last
    for axis in range(points.shape[1]):
        for place in range(len(order)):
            coordinates[axis, place] = points[U(order[place]), axis]
    return coordinates


@inner
def build_index(points: Array, reach: float, most: int) -> Index:
    """An index for searches within `reach`. Only a tree can stop at the `most` nearest."""
    count, width = points.shape
    order = np.empty(count, np.int64)
    for row in range(count):
        order[row] = row
    if most or width != GRID_AXES:
        return _build_tree(points, order)
    box = np.empty((1, 2 * width))
    _find_box(points.T, 0, count, box, 0)
    scale = 1 / reach
    along_x = np.floor((box[0, width] - box[0, 0]) * scale) + 3
    along_y = np.floor((box[0, width + 1] - box[0, 1]) * scale) + 3
    along_z = np.floor((box[0, width + 2] - box[0, 2]) * scale) + 3
    if not along_x * along_y * along_z <= MOST_BINS_A_POINT * count + FREE_BINS:
        return _build_tree(points, order)

    strides = I(along_y * along_z), I(along_z)
    bins = np.empty(count, np.int64)
    stops = np.zeros(I(along_x) * strides[0], np.int64)
    for row in range(count):
        x = I((points[row, 0] - box[0, 0]) * scale) + 1
        y = I((points[row, 1] - box[0, 1]) * scale) + 1
        z = I((points[row, 2] - box[0, 2]) * scale) + 1
        bins[row] = x * strides[0] + y * strides[1] + z
        stops[U(bins[row])] += 1
    starts = np.empty(len(stops), np.int64)
    total = 0
    for each in range(len(stops)):
        starts[each] = total
        total += stops[each]
        stops[each] = starts[each]
    for row in range(count):
        order[U(stops[U(bins[row])])] = row
        stops[U(bins[row])] += 1
    return Index(True, order, _coordinates(points, order), starts, stops, bins, strides, box)


@inner
def _build_tree(points: Array, order: Array) -> Index:
    count, width = points.shape
    leaves = power_of_two((count + LEAF - 1) // LEAF)
    starts = np.zeros(2 * leaves, np.int64)
    stops = np.zeros(2 * leaves, np.int64)
    boxes = np.empty((2 * leaves, 2 * width))
    coordinates = _coordinates(points, order)
    stops[1] = count
    for node in range(1, 2 * leaves):
        start = starts[node]
        stop = stops[node]
        _find_box(coordinates, start, stop, boxes, node)
        if node >= leaves:
            continue
        widest = 0
        for axis in range(width):
            extent = boxes[node, width + axis] - boxes[node, axis]
            if extent > boxes[node, width + widest] - boxes[node, widest]:
                widest = axis
        middle = (start + stop) // 2
        _partition(coordinates, widest, order, start, stop - 1, middle)
        starts[2 * node] = start
        stops[2 * node] = middle
        starts[2 * node + 1] = middle
        stops[2 * node + 1] = stop
    return Index(False, order, coordinates, starts, stops, order, (I(0), I(0)), boxes)


@helper
def _partition(
    coordinates: Array, axis: int, order: Array, first: int, last: int, middle: int
) -> None:
    """Hoare's selection: no point before `middle` then lies beyond one from there on."""
    while first < last:
        # A scattered pivot, since points often come sorted, or up a lattice and down again.
        scatter = (U(first + last) * GOLDEN) >> U(33)
        pivot = coordinates[axis, first + I(scatter) % (last - first + 1)]
        left = first
        right = last
        while left <= right:
            while coordinates[axis, U(left)] < pivot:
                left += 1
            while coordinates[axis, U(right)] > pivot:
                right -= 1
            if left <= right:
                _swap(coordinates, order, U(left), U(right))
                left += 1
                right -= 1
        if right < middle:
            first = left
        if middle < left:
            last = right


@helper
def _swap(coordinates: Array, order: Array, one: int, other: int) -> None:
    order[one], order[other] = order[other], order[one]
    for axis in range(len(coordinates)):
        value = coordinates[axis, one]
        coordinates[axis, one] = coordinates[axis, other]
        coordinates[axis, other] = value


@helper
def _search_grid(index: Index, points: Array, row: int, limit: float, hits: Hits) -> int:
    """Which points are near cannot be predicted, so neither of the two passes branches on it."""
    coordinates = index.coordinates
    x = points[row, 0]
    y = points[row, 1]
    z = points[row, 2]
    found = 0
    groups = 0
    for step_x in range(-1, 2):
        for step_y in range(-1, 2):
            center = index.bins[row] + step_x * index.strides[0] + step_y * index.strides[1]
            stop = index.stops[U(center + 1)]  # the three bins along z lie side by side
            place = index.starts[U(center - 1)]
            while True:
                bits = near_bits(coordinates, place, (x, y, z), limit)
                bits &= (1 << min(stop - place, LANES)) - 1
                hits.groups[U(groups)] = place << LANES | bits
                groups += bits != 0
                found += I(count_ones(U(bits)))
                place += LANES
                if place >= stop:
                    break

    groups = 0
    group = hits.groups[0]
    for hit in range(found):
        place = (group >> LANES) + trailing_zeros(U(group))
        along_x = coordinates[0, U(place)] - x
        along_y = coordinates[1, U(place)] - y
        along_z = coordinates[2, U(place)] - z
        hits.places[hit] = place
        hits.squares[hit] = along_x * along_x + along_y * along_y + along_z * along_z
        group &= group - 1  # less its lowest bit
        following = hits.groups[U(groups + 1)]
        is_done = group & ((1 << LANES) - 1) == 0
        groups += is_done
        group ^= (group ^ following) & -I(is_done)  # the following one, if this one is done
    return found


@helper
def _gap(boxes: Array, node: int, points: Array, row: int) -> float:
    """The squared distance from a point to a node's box."""
    width = points.shape[1]
    square = 0.0
    for axis in range(width):
        value = points[U(row), axis]
        gap = max(boxes[U(node), axis] - value, value - boxes[U(node), U(width + axis)], 0.0)
        square += gap * gap
    return square


@helper
def _search_tree(index: Index, points: Array, row: int, limit: float, hits: Hits) -> int:
    nearest = hits.nearest
    for place in range(len(nearest)):
        nearest[place] = np.inf
    found = 0
    hits.nodes[0] = 1
    hits.gaps[0] = 0
    waiting = 1
    while waiting:
        waiting -= 1
        node = hits.nodes[waiting]
        if hits.gaps[waiting] > limit:
            continue
        if 2 * node < len(index.starts):  # the nearer child goes on top
            left = _gap(index.boxes, 2 * node, points, row)
            right = _gap(index.boxes, 2 * node + 1, points, row)
            hits.nodes[waiting] = 2 * node + (left <= right)
            hits.gaps[waiting] = max(left, right)
            hits.nodes[waiting + 1] = 2 * node + (left > right)
            hits.gaps[waiting + 1] = min(left, right)
            waiting += 2
            continue
        for place in range(index.starts[node], index.stops[node]):
            square = 0.0
            for axis in range(points.shape[1]):
                along = index.coordinates[axis, U(place)] - points[U(row), axis]
                square += along * along
            if square > limit:
                continue
            hits.places[U(found)] = place
            hits.squares[U(found)] = square
            found += 1
            if len(nearest) and square < nearest[0] and index.order[place] != row:
                sink(nearest, 0, len(nearest), square)
                limit = min(limit, nearest[0] * TIED)

    kept = 0  # the limit has shrunk since the first were found
    for hit in range(found):
        hits.places[U(kept)] = hits.places[hit]
        hits.squares[U(kept)] = hits.squares[hit]
        kept += hits.squares[hit] <= limit
    return kept


@helper
def search(index: Index, points: Array, row: int, reach: float, hits: Hits) -> int:
    """Put the points near one of the index's own in `hits`, itself too, and count them."""
    if index.is_grid:
        return _search_grid(index, points, row, reach * reach, hits)
    return _search_tree(index, points, row, reach * reach, hits)
