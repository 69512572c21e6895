"""Runs kernels on OpenCL devices."""
