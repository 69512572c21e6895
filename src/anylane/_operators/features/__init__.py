"""Corners, flow, descriptors and matching."""
