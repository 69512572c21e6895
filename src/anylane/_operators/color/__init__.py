"""Operators that convert between colour formats, and that split and join channels."""
