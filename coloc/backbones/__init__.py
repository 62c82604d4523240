"""The networks, the cache of their outputs, and running them over images."""
