"""Delivery to a device, and the cache there."""
