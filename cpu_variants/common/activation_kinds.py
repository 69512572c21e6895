"""The activations that a layer's epilogue can apply. Kernels on every back end know them by these numbers."""

# CLAMP only clamps, and AFFINE is `alpha * x + beta`, clamped.
CLAMP, AFFINE, LEAKY, HARD_SWISH, SIGMOID, SWISH, GELU = range(7)
