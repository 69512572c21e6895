"""The adapters for OpenCV's core module."""
