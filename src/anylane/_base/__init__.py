"""Modules that depend on nothing else in anylane, and import no NumPy."""
