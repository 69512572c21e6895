"""Derivatives, and the edges that they show."""
