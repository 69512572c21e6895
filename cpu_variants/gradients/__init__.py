"""CPU kernels of the `gradients` operators."""
