"""Runs compute shaders on OpenGL ES 3.1."""
