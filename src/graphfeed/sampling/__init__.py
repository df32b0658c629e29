"""Samplers: what to draw, drawing it, and turning the draws into a batch."""
