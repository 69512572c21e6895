"""Kernels for quantised tensors."""
