"""The same jobs on many machines. Dask schedules, carries and retries them."""

from graphfeed.graph.extras import require

require("distributed", "cluster")
