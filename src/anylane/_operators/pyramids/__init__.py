"""An image at several scales."""
