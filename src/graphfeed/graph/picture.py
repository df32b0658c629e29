"""A sampled neighborhood as an SVG picture: a column per hop, each node beside its finder."""

import re
from dataclasses import dataclass, field
from html import escape
from itertools import count

import numpy as np

from graphfeed.graph.graph import Graph

# Okabe and Ito's palette, which people with colour blindness can tell apart.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")
DASHES = ("none", "6 3", "2 3", "8 3 2 3")
ROW, COLUMN, MARGIN, LONGEST_LABEL = 22, 250, 24, 26


@dataclass(eq=False)
class Spot:
    """A node, in the tree of who reached whom first."""

    set: str
    label: str
    hop: int
    via: str = ""  # the edge set by which it was reached
    children: list["Spot"] = field(default_factory=list)
    y: float = 0.0


def as_tree(graph: Graph) -> tuple[list[Spot], list[tuple[str, Spot, Spot]]]:
    """The seeds, with the nodes that they reached below them, and every edge."""
    spots = {}
    for name, nodes in graph.nodes.items():
        keys = (nodes.ids if nodes.keys is None else nodes.keys).tolist()
        hops = np.repeat(np.arange(len(nodes.hop_sizes)), nodes.hop_sizes).tolist()
        spots[name] = [Spot(name, str(key), hop) for key, hop in zip(keys, hops, strict=False)]
    links = []
    for name, edges in graph.edges.items():
        for src, dst in zip(edges.src[edges.mask], edges.dst[edges.mask], strict=True):
            links.append((name, spots[edges.src_set][src], spots[edges.dst_set][dst]))
    for name, *ends in sorted(links, key=lambda link: link[1].hop < link[2].hop):  # inward first
        near, far = sorted(ends, key=lambda spot: spot.hop)
        if near.hop < far.hop and not far.via:
            far.via = name
            near.children.append(far)
    return [spot for each in spots.values() for spot in each if not spot.via], links


def _text(x: float, y: float, words: str, style: str = "") -> str:
    words = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", words)  # XML forbids these
    short = words if len(words) <= LONGEST_LABEL else words[: LONGEST_LABEL - 1] + "…"
    halo = 'stroke="white" stroke-width="3" paint-order="stroke"'
    return (
        f'<text x="{x}" y="{y + 4}" {halo} '
        f"{style}>{escape(short)}<title>{escape(words)}</title></text>"
    )


def _stroke(number: int) -> str:
    color = ("#777777", "#9467bd", "#8c564b")[number // len(DASHES) % 3]
    return f'fill="none" stroke="{color}" stroke-dasharray="{DASHES[number % len(DASHES)]}"'


def as_svg(graph: Graph) -> str:
    """The picture. Colours are node sets, dashes edge sets, and arrows go from `src` to `dst`."""
    roots, links = as_tree(graph)
    spots, rows = list[Spot](), count(2)

    def place(spot: Spot) -> float:
        heights = [place(child) for child in spot.children] or [next(rows) * ROW + MARGIN]
        spot.y = (heights[0] + heights[-1]) / 2
        spots.append(spot)
        return spot.y

    for root in roots:
        place(root)
    hops = 1 + max((spot.hop for spot in spots), default=0)
    left = [MARGIN + 20 + hop * COLUMN for hop in range(hops + 1)]
    colors = {name: COLORS[at % len(COLORS)] for at, name in enumerate(graph.nodes)}
    strokes = {
        name: _stroke(at) for at, name in enumerate(dict.fromkeys(link[0] for link in links))
    }
    parts = []
    for name, src, dst in links:
        way = 1 if dst.hop > src.hop else -1
        x0, x1 = left[src.hop] + 7 * way, left[dst.hop] - 8 * way
        bend = (x0 + x1) / 2
        if src.hop == dst.hop:
            x1, bend = x0 - 1, x0 - 30
        first = any(far in near.children for near, far in ((src, dst), (dst, src)))
        parts.append(
            f'<path d="M{x0} {src.y}C{bend} {src.y} {bend} {dst.y} {x1} {dst.y}" {strokes[name]} '
            f'opacity="{0.9 if first else 0.3}" marker-end="url(#graphfeed-arrow)"/>'
        )
    for spot in spots:
        parts.append(
            f'<circle cx="{left[spot.hop]}" cy="{spot.y}" r="6" fill="{colors[spot.set]}"/>'
        )
        parts.append(_text(left[spot.hop] + 10, spot.y - 9 * bool(spot.children), spot.label))
    for hop in range(hops):
        parts.append(
            _text(left[hop] - 6, MARGIN, f"hop {hop}" if hop else "seed", 'font-weight="bold"')
        )
    x, legend = left[-1] - 40, count(MARGIN, ROW)
    for name in dict.fromkeys(spot.set for spot in reversed(spots)):
        y = next(legend)
        parts.append(
            f'<circle cx="{x + 12}" cy="{y}" r="6" fill="{colors[name]}"/>{_text(x + 32, y, name)}'
        )
    for name, stroke in strokes.items():
        y = next(legend)
        parts.append(f'<path d="M{x} {y}h24" {stroke}/>{_text(x + 32, y, name)}')
    width, height = x + 220, max(next(rows) * ROW + MARGIN, next(legend))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">'
        '<marker id="graphfeed-arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" '
        'markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z" fill="#777777"/></marker>'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
    )
