"""CPU kernels of the `linalg` operators."""
