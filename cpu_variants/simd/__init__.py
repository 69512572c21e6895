"""The vector layer: the ops that kernels are written in, and routines built from them."""
