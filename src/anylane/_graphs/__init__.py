"""Graphs of operators: building, optimising and running them."""
