"""Kernel code that several operator families share."""
