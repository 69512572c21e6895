"""CPU kernels of the `tensors` operators."""
