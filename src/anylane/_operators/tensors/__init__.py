"""Shaping, joining, indexing and reducing arrays of any number of axes."""
