"""What this machine has. Imports neither NumPy nor numba."""
