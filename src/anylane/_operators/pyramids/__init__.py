"""Image pyramids, and the steps between their levels."""
