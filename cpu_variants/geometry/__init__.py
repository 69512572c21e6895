"""CPU kernels of the `geometry` operators."""
