"""CPU kernels of the `color` operators."""
