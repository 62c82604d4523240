"""Consensus: regions, the concept that they share, and its instances in one image."""
