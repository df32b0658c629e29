"""Subgraph records. This folder has what the formats share: wire format, shards and jobs."""
