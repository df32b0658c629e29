"""From tables to a graph. DuckDB and Arrow are imported when a build starts."""

import os
import sys

if sys.platform == "linux":
    import resource

    # Arrow's Parquet reader keeps the allocator that is chosen when pyarrow is imported. The usual
    # one reserves 128 MB or more, which this kind of cap counts.
    if resource.getrlimit(resource.RLIMIT_DATA)[0] != resource.RLIM_INFINITY:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
