"""The `split` folder of an OGB data set."""

import zipfile
from pathlib import Path

import numpy as np

from graphfeed.arrays.checks import named, only
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import PathOrUrl, StorageOptions, as_location
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.layouts.files import marked, read_integers
from graphfeed.tables.url_listings import tree_listing

PARTS = ("train", "valid", "test")


def root_of(folder: PathOrUrl, downloads: Downloads, *needed: str) -> Path:
    """A data set's folder, given it or its `raw` folder. From a URL, these subfolders come."""
    root = as_location(folder, downloads.options).expanduser().resolve()
    if root.name == "raw":
        root = root.parent
    return downloads.fetched(root, lambda url: tree_listing(*(url / name for name in needed)))


def _schemes(root: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted(root.glob("split/*")) if path.is_dir()}


def split_masks(root: Path, subfolder: str, size: int) -> dict[str, Field]:
    """`train_mask` and its kin; behind the scheme's name, if there are several."""
    schemes, masks = _schemes(root), {}
    for name, folder in schemes.items():
        prefix = f"{name}_" if len(schemes) > 1 else ""
        for part in PARTS:
            for file in (folder / subfolder).glob(f"{part}.csv*"):
                ids = read_integers(file)
                if ids.ndim == 1:  # pairs are for `read_ogb_links`
                    masks[f"{prefix}{part}_mask"] = Field(values=marked(ids, size, file))
    return masks


def read_ogb_links(
    folder: PathOrUrl, scheme: str | None = None, *, storage_options: StorageOptions = None
) -> dict[str, dict[str, Array]]:
    """An OGB link split, as OGB's `get_edge_split` gives it: `{part: {name: array}}`.

    Args:
        folder: The data set's folder. Each of `train`, `valid` and `test` is an `.npz` file, whose
            arrays keep their names, or a `.csv.gz` file of pairs, which are named `edge`.
        scheme: The folder under `split`, if there are several.
        storage_options: For fsspec, if the folder is at a URL.
    """
    with Downloads(storage_options) as downloads:
        return _read_links(root_of(folder, downloads, "split"), scheme)


def _read_links(root: Path, scheme: str | None) -> dict[str, dict[str, Array]]:
    schemes = _schemes(root)
    if not schemes:
        raise FileNotFoundError(f"{root} has no split/SCHEME folder")
    if scheme is None:
        place = only(schemes, "split", "give scheme=")
    else:
        place = named(schemes, scheme, "split")
    return {part: _read_part(place, part) for part in PARTS}


def _read_part(folder: Path, part: str) -> dict[str, Array]:
    archive = folder / f"{part}.npz"
    if archive.exists():
        try:
            with np.load(archive, allow_pickle=False) as arrays:
                return dict(arrays)
        except (ValueError, zipfile.BadZipFile, EOFError) as error:
            raise ValueError(f"{archive} is not an archive of plain arrays: {error}") from None
    for file in folder.glob(f"{part}.csv*"):
        pairs = read_integers(file)
        if pairs.shape[1:] != (2,):
            raise ValueError(f"{file} does not hold pairs; read_ogb gives other splits as masks")
        return {"edge": pairs}
    for file in (folder / f"{part}.pt", folder / "split_dict.pt"):
        if file.exists():
            raise ValueError(
                f"{file} is a torch pickle, which can run code, and graphfeed reads no pickle. If "
                "you trust it, load it once with OGB's split = dataset.get_edge_split(), and save "
                f"each part beside it: numpy.savez('{part}.npz', **split['{part}'])"
            )
    raise FileNotFoundError(f"{folder} has no {part}.npz or {part}.csv.gz")
