"""The manifest, which names every array of a store and holds its checksum."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

from graphfeed.arrays.dense import DamagedError, as_bytes, pieces
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import Location

FORMAT = "graphfeed"
MAJOR = 1  # of the format's version; a store with a greater one is refused
MINOR = 2
MANIFEST = "manifest.json"
UNFINISHED = ".graphfeed-upload"  # at a URL, it lies beside the arrays until an upload ends
ARRAY_FILE = re.compile(r"[a-z0-9_.-]+\.[0-9a-f]{16}\.npy")
CHUNK_BYTES = 1 << 24

Manifest = dict[str, Any]
Entry = dict[str, Any]  # a part of it: what it says of one set, column or array


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in an array's header, where NumPy has no name for bfloat16."""
    return np.dtype(np.uint16) if dtype.name == "bfloat16" else dtype


def chunks(array: Array) -> Iterator[memoryview]:
    """An array's bytes in pieces, between which Ctrl-C is heard."""
    data = as_bytes(array).data
    return (data[piece] for piece in pieces(len(data), CHUNK_BYTES))


def checksum(array: Array) -> str:
    """XXH3-64 of an array's bytes."""
    hasher = xxhash.xxh3_64()
    for chunk in chunks(array):
        hasher.update(chunk)
    return hasher.hexdigest()


def json_checksum(entry: Entry) -> str:
    """XXH3-64 of an entry as compact JSON, less its own checksum."""
    body = {key: value for key, value in entry.items() if key != "checksum"}
    return xxhash.xxh3_64_hexdigest(json.dumps(body, separators=(",", ":")).encode())


def encode(body: Manifest) -> bytes:
    """The manifest's file."""
    manifest = {"format": FORMAT, "version": [MAJOR, MINOR], **body}
    return json.dumps({**manifest, "checksum": json_checksum(manifest)}, indent=1).encode()


def read_unchecked(folder: Location) -> Manifest:
    """The manifest of a store of any version."""
    try:
        content = (folder / MANIFEST).read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise _why_no_manifest(folder) from None
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{folder / MANIFEST} is damaged, or not a store's: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError(f"{folder} is not a graphfeed store: its {MANIFEST} is another program's")
    return manifest


def _why_no_manifest(folder: Location) -> Exception:
    if (folder / UNFINISHED).is_file():
        return FileNotFoundError(
            f"there is no store at {folder} yet: its upload was interrupted, or is under way; "
            "save it there again to finish it"
        )
    if not folder.exists():
        return FileNotFoundError(f"there is no store at {folder}")
    return ValueError(f"{folder} is not a graphfeed store: it has no {MANIFEST}")


def replaced(folder: Location) -> ValueError:
    """The error for a pickled graph whose store is gone."""
    return ValueError(f"the store at {folder} was replaced after this graph was opened")


def read(folder: Location) -> Manifest:
    """The manifest, if it is whole and of a version that this release knows."""
    manifest = read_unchecked(folder)
    match manifest.get("version"):
        case [int(major), int(minor)] if major > MAJOR:
            raise ValueError(
                f"{folder} has format version {major}.{minor}, newer than the {MAJOR}.{MINOR} that "
                "this graphfeed reads; upgrade graphfeed"
            )
    if manifest.get("checksum") != json_checksum(manifest):
        raise DamagedError(f"{folder / MANIFEST} is damaged: its checksum does not match")
    return manifest
