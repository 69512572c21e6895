"""CPU kernels of the `detection` operators."""
