"""CPU kernels of the `filters` operators."""
