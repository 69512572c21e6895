"""CPU kernels of the `nn` operators."""
