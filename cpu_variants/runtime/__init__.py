"""The calling convention of kernels, and the native scheduler that runs them."""
