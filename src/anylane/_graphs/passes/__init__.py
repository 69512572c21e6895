"""Optimisation passes over a graph."""
