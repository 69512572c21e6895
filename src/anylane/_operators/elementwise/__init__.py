"""Element-wise operators. Each is a formula, and graphs fuse them by substituting one into another."""
