"""Operators that sum up an image."""
