"""What `diagnose-cpu` finds out. Only its child processes import NumPy or numba."""
