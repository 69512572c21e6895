"""Searches for the quickest settings of OpenCL kernels."""
