"""Image derivatives and edge detection."""
