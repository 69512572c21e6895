"""The adapters for OpenCV's imgproc module."""
