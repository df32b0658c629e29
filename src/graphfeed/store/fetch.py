"""A store at a URL, as a checked copy in the cache folder."""

import json
from collections.abc import Callable
from pathlib import Path

from graphfeed.arrays import cache_folder
from graphfeed.arrays.checked_files import FileState, mark_checked, passes
from graphfeed.arrays.dense import DamagedError
from graphfeed.kernels.jit import Array
from graphfeed.remote.transfers import ChangedError, Download, download, for_each
from graphfeed.remote.url import Url
from graphfeed.store import manifest
from graphfeed.store.files import Files
from graphfeed.store.manifest import ARRAY_FILE, MANIFEST, Manifest


class FetchedFiles(Files):
    """The arrays of a cached copy, which stays in the cache for as long as they are used."""

    def __init__(
        self, url: Url, copy: cache_folder.Entry, entries: manifest.Entry, verify: bool | None
    ) -> None:
        self._url = url
        self._copy = copy
        super().__init__(copy.path, entries, verify)

    def verified(self, array: Array) -> Array:
        """As for any store. The copy was whole when it was opened, so a fault is this disk's."""
        try:
            return super().verified(array)
        except DamagedError:
            raise DamagedError(
                f"the cached copy of {self._url} is damaged; open the store again to mend it"
            ) from None

    def damaged(self, name: str, why: str) -> DamagedError:
        """The error for one file."""
        return _damaged(self._url / name, why)


def _damaged(file: Url, why: str) -> DamagedError:
    return DamagedError(f"{file} is damaged: {why}; save the store there again")


def cached_copy(url: Url, checksum: str, entries: Manifest | None = None) -> cache_folder.Entry:
    """The copy of the store whose manifest has this checksum. It is fetched if need be."""

    def fill(draft: cache_folder.Draft) -> None:
        found = entries or manifest.read(url)
        if found["checksum"] != checksum:
            raise manifest.replaced(url)
        fetch(url, found, draft.path, draft.reserve)

    return cache_folder.entry(
        "store", [str(url), checksum], fill, what=str(url), is_sound=_is_sound, resumable=True
    )


def keep_as_cached_copy(built: Path, url: Url) -> cache_folder.Entry:
    """Move a store that was built for a URL into the cache, so that opening it fetches nothing."""
    entries = manifest.read(built)

    def fill(draft: cache_folder.Draft) -> None:
        size = 0
        for file in list(built.iterdir()):
            size += file.replace(draft.path / file.name).stat().st_size
        draft.reserve(size)
        for name, entry in entries["arrays"].items():
            mark_checked(draft.path / name, entry["xxh3"])

    key = [str(url), entries["checksum"]]
    return cache_folder.entry("store", key, fill, what=str(url), is_sound=_is_sound)


def fetch(
    url: Url, entries: Manifest, folder: Path, reserve: Callable[[int], object] | None = None
) -> None:
    """Make `folder` a checked copy of a store. What it holds of the store already is kept.

    `reserve` is told the store's size before anything is fetched.
    """
    arrays = entries.get("arrays")
    if not isinstance(arrays, dict) or not all(map(ARRAY_FILE.fullmatch, arrays)):
        raise _damaged(url / MANIFEST, "it does not list the files of arrays")

    def planned(name: str) -> Download:
        try:
            return Download(url / name, (url / name).stat(), folder / name)
        except FileNotFoundError:
            raise _damaged(url / name, "it is missing") from None

    files = for_each(planned, arrays, url)
    if reserve is not None:
        reserve(sum(file.stat.size or 0 for file in files))
    for _ in range(2):  # the second time for what an earlier call left wrong, or the network spoilt
        try:
            download(files, url.name, check_versions=False)
        except (FileNotFoundError, ChangedError) as error:
            raise DamagedError(f"{error}; open the store again") from None
        faults = for_each(lambda file: _fault(file.path, arrays[file.path.name]), files, url)
        bad = {file: fault for file, fault in zip(files, faults, strict=True) if fault}
        if not bad:
            (folder / MANIFEST).write_text(json.dumps(entries, indent=1))
            return
        files = list(bad)
        for file in files:
            file.path.unlink()
    raise _damaged(files[0].url, bad[files[0]])


def _is_sound(folder: Path) -> bool:
    """Large files are not read, unless they have changed since they were checked."""
    try:
        arrays = manifest.read(folder)["arrays"]
        return not any(_fault(folder / name, entry) for name, entry in arrays.items())
    except (ValueError, OSError):
        return False


def _fault(path: Path, entry: manifest.Entry) -> str | None:
    """What is wrong with an array's file, if anything."""

    def has_checksum() -> bool:
        array = Files(path.parent, {path.name: entry}, verify=False).arrays[path.name]
        return manifest.checksum(array) == entry["xxh3"]

    try:
        if passes(FileState.of(path), entry["xxh3"], has_checksum):
            return None
    except (KeyError, TypeError, ValueError):
        return "its size or its header is not what the manifest says"
    return "its checksum does not match"
