"""CPU kernels for connected regions."""
