"""CPU kernels of the `features` operators."""
