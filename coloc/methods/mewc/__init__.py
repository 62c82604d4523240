"""MEWC."""
