"""The raw folders of the Open Graph Benchmark."""

import re
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graphfeed.graph.graph import Graph
from graphfeed.graph.names import names_of
from graphfeed.remote.url import PathOrUrl, as_location
from graphfeed.store.publish import staging_beside
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.layouts.files import opened
from graphfeed.tables.layouts.ogb_files import UNTYPED, is_binary, read_binary_form, read_csv_form
from graphfeed.tables.layouts.ogb_splits import root_of, split_masks
from graphfeed.tables.specs import EdgeTable, MultigraphTable, NodeTable, Table

# Each set by the name that OGB's code gives its folder, and by the name under which its download
# unpacks: the columns `add_inverse_edge` and `download_name` of OGB's master.csv files.
EACH_PAIR_ONCE = re.compile(
    r"ogbg_mol\w+|(mol)?(bace|bbbp|chembl|clintox|esol|freesolv|hiv|lipo|lipophilicity|muv|pcba"
    r"|sider|tox21|toxcast)|ogbg_ppa|ogbg_ppi_medium|ogbl_ppa|ppassoc"
    r"|(ogbn_)?(products|proteins)|(ogbl_)?ddi"
)
COLLAB = re.compile(r"(ogbl_)?collab")
CODE = re.compile(r"(ogbg_)?code2|ogbg_code")
DIRECTED = re.compile(
    r"(ogbn_)?(arxiv|mag|papers100m(_bin)?)|(ogbl_)?(biokg|vessel)"
    r"|ogbl_(citation|wikikg)2?|(citation|wikikg)(2|_v2)"
)


def read_ogb(folder: PathOrUrl, *, undirected: bool | None = None, **options: Any) -> Graph:
    """An OGB data set's folder, with its `raw` files and its node or graph splits as masks.

    OGB's CSV files do not say whether edges go both ways. OGB's own sets are known by the folder's
    name; for any other, give `undirected`. The options are those of `from_tables`.
    """
    with Downloads.for_build(options) as downloads:
        return _read_ogb(root_of(folder, downloads, "raw", "split"), undirected, options)


def _read_ogb(root: Path, undirected: bool | None, options: dict[str, Any]) -> Graph:
    raw = root / "raw"
    name = re.sub(r"_(pyg|dgl)$", "", root.name.lower().replace("-", "_"))
    binary = is_binary(raw)
    with ExitStack() as stack:
        if binary:
            found = read_binary_form(raw, _scratch_folder(options.get("out"), stack))
        else:
            found = read_csv_form(raw)
        if undirected is None:
            # OGB never mirrors the binary form, and only edges within a node set can be mirrored.
            in_doubt = not binary and any(src == dst for src, _, dst in found.edges)
            undirected = in_doubt and _is_undirected(name, root)
        graphs = len(next(iter(found.nodes.values())).sizes)

        nodes = {}
        for node_type, each in found.nodes.items():
            if graphs == 1:
                subfolder = "" if UNTYPED in found.edges else node_type
                each.columns |= split_masks(root, subfolder, int(each.sizes.sum()))
            nodes[node_type] = NodeTable(sizes=each.sizes, columns=each.columns)

        edges = {}
        may_repeat_pairs = graphs == 1 and not binary and not EACH_PAIR_ONCE.fullmatch(name)
        # OGB mirrors every row, so (0, 1) and (1, 0) are four directed edges.
        table_type = MultigraphTable if may_repeat_pairs else EdgeTable
        for triple, edge_set in names_of(found.edges, found.nodes).items():
            src_set, _, dst_set = triple
            rows = found.edges[triple]
            edges[edge_set] = table_type(
                rows.source,
                (src_set, 0),
                (dst_set, 1),
                columns=rows.columns,
                size=int(rows.sizes.sum()),
                sizes=rows.sizes,
                undirected=undirected and src_set == dst_set,
            )

        if graphs > 1:
            found.context |= split_masks(root, "", graphs)
        if CODE.fullmatch(name) and (file := found.context.get("label", Field()).file):
            with opened(Path(str(file))) as text:  # each label is a few words, not several cells
                found.context["label"] = Field(values=text.read().splitlines())
        return from_tables(nodes, edges, context=Table(columns=found.context), **options)


def _is_undirected(name: str, root: Path) -> bool:
    if EACH_PAIR_ONCE.fullmatch(name) or COLLAB.fullmatch(name):
        return True
    if DIRECTED.fullmatch(name) or CODE.fullmatch(name):
        return False
    raise ValueError(
        f"{root.name!r} is not the name of one of OGB's sets, and its files do not say whether "
        "edges go both ways; give undirected=True if each row stands for both directions, as in "
        "OGB's molecules, or else undirected=False"
    )


def _scratch_folder(out: PathOrUrl | None, stack: ExitStack) -> Path:
    """Beside the store, if there is one: that disk has room, and a cluster's workers see it."""
    if out is None:
        return Path(stack.enter_context(TemporaryDirectory(prefix="graphfeed-")))
    store = as_location(out).expanduser().absolute()
    return stack.enter_context(staging_beside(store.parent / f"{store.name}-arrays"))
