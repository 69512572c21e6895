"""Optimisation passes over a graph.

Each takes the nodes in running order and the values that are the graph's outputs, and returns a new list of nodes. It
leaves the given nodes unchanged, since the user's graph may be compiled again, and takes linear time.
"""
