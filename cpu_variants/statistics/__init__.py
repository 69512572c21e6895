"""CPU kernels of the `statistics` operators."""
