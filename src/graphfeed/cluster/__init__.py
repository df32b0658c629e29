"""The same jobs on many machines. Dask schedules, carries and retries them."""

from graphfeed.arrays.extras import require

require("distributed", "cluster")
