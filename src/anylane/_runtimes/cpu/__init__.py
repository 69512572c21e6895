"""Runs compiled kernels on the CPU."""
