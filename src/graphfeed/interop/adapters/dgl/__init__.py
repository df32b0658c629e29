"""To and from DGL and GraphBolt."""
