"""A sampled neighborhood as an SVG picture: a column per hop, each node beside its finder."""

import re
from dataclasses import dataclass, field
from html import escape
from itertools import count
from typing import NamedTuple

import numpy as np

from graphfeed.graph.graph import Graph

# Okabe and Ito's palette, which people with colour blindness can tell apart.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")
DASHES = ("none", "6 3", "2 3", "8 3 2 3")
EDGE_COLORS = ("#777777", "#9467bd", "#8c564b")
ROW_HEIGHT = 22
COLUMN_WIDTH = 250
MARGIN = 24
LONGEST_LABEL = 26  # characters


@dataclass(eq=False)
class Spot:
    """A node, in the tree of who reached whom first."""

    set: str
    label: str
    hop: int
    via: str = ""  # the edge set by which it was reached
    children: list["Spot"] = field(default_factory=list)
    y: float = 0.0


class Link(NamedTuple):
    """An edge."""

    set: str
    src: Spot
    dst: Spot


def as_tree(graph: Graph) -> tuple[list[Spot], list[Link]]:
    """The seeds, with the nodes that they reached below them, and every edge."""
    spots = {}
    for name, nodes in graph.nodes.items():
        keys = (nodes.ids if nodes.keys is None else nodes.keys).tolist()
        hops = np.repeat(np.arange(len(nodes.hop_sizes)), nodes.hop_sizes).tolist()
        spots[name] = [Spot(name, str(key), hop) for key, hop in zip(keys, hops, strict=False)]
    links = []
    for name, edges in graph.edges.items():
        for src, dst in zip(edges.src[edges.mask], edges.dst[edges.mask], strict=True):
            links.append(Link(name, spots[edges.src_set][src], spots[edges.dst_set][dst]))
    for link in sorted(links, key=lambda link: link.src.hop < link.dst.hop):  # inward first
        near, far = sorted([link.src, link.dst], key=lambda spot: spot.hop)
        if near.hop < far.hop and not far.via:
            far.via = link.set
            near.children.append(far)
    roots = [spot for each in spots.values() for spot in each if not spot.via]
    return roots, links


def _text(x: float, y: float, words: str, style: str = "") -> str:
    words = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", words)  # XML forbids these
    short = words if len(words) <= LONGEST_LABEL else words[: LONGEST_LABEL - 1] + "…"
    halo = 'stroke="white" stroke-width="3" paint-order="stroke"'
    return (
        f'<text x="{x}" y="{y + 4}" {halo} '
        f"{style}>{escape(short)}<title>{escape(words)}</title></text>"
    )


def _circle(x: float, y: float, color: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="6" fill="{color}"/>'


def _stroke(number: int) -> str:
    color = EDGE_COLORS[number // len(DASHES) % len(EDGE_COLORS)]
    return f'fill="none" stroke="{color}" stroke-dasharray="{DASHES[number % len(DASHES)]}"'


def _column_x(hop: int) -> int:
    return MARGIN + 20 + hop * COLUMN_WIDTH


def _lay_out(roots: list[Spot]) -> tuple[list[Spot], int]:
    """Give each leaf a row, and centre each other node on its children.

    Returns every node, children first, and the picture's height.
    """
    spots = []
    rows = count(2)  # below the headings

    def place(spot: Spot) -> float:
        heights = [place(child) for child in spot.children] or [next(rows) * ROW_HEIGHT + MARGIN]
        spot.y = (heights[0] + heights[-1]) / 2
        spots.append(spot)
        return spot.y

    for root in roots:
        place(root)
    return spots, next(rows) * ROW_HEIGHT + MARGIN


def _arrow(link: Link, stroke: str) -> str:
    """A curve from rim to rim; faint, unless it is how one end was first reached."""
    _, src, dst = link
    sign = 1 if dst.hop > src.hop else -1
    start = _column_x(src.hop) + 7 * sign
    end = _column_x(dst.hop) - 8 * sign
    bend = (start + end) / 2
    if src.hop == dst.hop:  # it bows out to the left of their column
        end = start - 1
        bend = start - 30
    is_in_tree = dst in src.children or src in dst.children
    return (
        f'<path d="M{start} {src.y}C{bend} {src.y} {bend} {dst.y} {end} {dst.y}" {stroke} '
        f'opacity="{0.9 if is_in_tree else 0.3}" marker-end="url(#graphfeed-arrow)"/>'
    )


def _node(spot: Spot, color: str) -> str:
    x = _column_x(spot.hop)
    label_y = spot.y - 9 if spot.children else spot.y  # above the edges to its children
    return _circle(x, spot.y, color) + _text(x + 10, label_y, spot.label)


def _heading(hop: int) -> str:
    title = f"hop {hop}" if hop else "seed"
    return _text(_column_x(hop) - 6, MARGIN, title, 'font-weight="bold"')


def _legend(x: int, colors: dict[str, str], strokes: dict[str, str]) -> list[str]:
    """A line for each node set, and then for each edge set."""
    lines = []
    heights = count(MARGIN, ROW_HEIGHT)
    for name, color in colors.items():
        y = next(heights)
        lines.append(_circle(x + 12, y, color) + _text(x + 32, y, name))
    for name, stroke in strokes.items():
        y = next(heights)
        lines.append(f'<path d="M{x} {y}h24" {stroke}/>' + _text(x + 32, y, name))
    return lines


def as_svg(graph: Graph) -> str:
    """The picture. Colours are node sets, dashes edge sets, and arrows go from `src` to `dst`."""
    roots, links = as_tree(graph)
    spots, tree_height = _lay_out(roots)
    num_columns = 1 + max((spot.hop for spot in spots), default=0)
    palette = {name: COLORS[at % len(COLORS)] for at, name in enumerate(graph.nodes)}
    colors = {spot.set: palette[spot.set] for spot in reversed(spots)}
    edge_sets = dict.fromkeys(link.set for link in links)
    strokes = {name: _stroke(at) for at, name in enumerate(edge_sets)}

    legend_x = _column_x(num_columns) - 40
    legend = _legend(legend_x, colors, strokes)
    parts = [_arrow(link, strokes[link.set]) for link in links]
    parts += [_node(spot, colors[spot.set]) for spot in spots]
    parts += [_heading(hop) for hop in range(num_columns)]
    parts += legend
    width = legend_x + 220
    height = max(tree_height, MARGIN + len(legend) * ROW_HEIGHT)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">'
        '<marker id="graphfeed-arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" '
        'markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z" fill="#777777"/></marker>'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
    )
