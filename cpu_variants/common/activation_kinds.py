"""The activations that a layer's epilogue can apply. Kernels on every back end know them by these numbers."""

# The kinds of activation. NONE only clamps, and LINE is `alpha * x + beta`, clamped.
NONE, LINE, LEAKY, HARD_SWISH, SIGMOID, SWISH, GELU = range(7)
