"""Colour formats, and channels."""
