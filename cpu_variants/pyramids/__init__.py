"""CPU kernels of the `pyramids` operators."""
