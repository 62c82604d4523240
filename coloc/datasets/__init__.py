"""Data sets: getting them, reading their labels, and the one record that they all become."""
