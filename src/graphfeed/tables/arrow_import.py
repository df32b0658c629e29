"""Import pyarrow so that it fits under a cap on memory."""

import importlib
import os
import sys

POOL_VARIABLE = "ARROW_DEFAULT_MEMORY_POOL"


def import_arrow() -> None:
    """Call this before a build first imports pyarrow. The environment ends up as it was.

    Arrow's usual allocator reserves from 128 MB to 1 GB as the library loads, and an `RLIMIT_DATA`
    cap counts that. Arrow takes another only from a variable that it reads at that moment.
    """
    if "pyarrow" in sys.modules or POOL_VARIABLE in os.environ or not _memory_is_capped():
        return
    os.environ[POOL_VARIABLE] = "system"
    try:
        importlib.import_module("pyarrow")
    finally:
        os.environ.pop(POOL_VARIABLE, None)


def _memory_is_capped() -> bool:
    if sys.platform != "linux":
        return False
    import resource

    soft_limit, _ = resource.getrlimit(resource.RLIMIT_DATA)
    return soft_limit != resource.RLIM_INFINITY
