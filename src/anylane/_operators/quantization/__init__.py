"""Operators on quantised tensors, whose integer results are the same on every target."""
