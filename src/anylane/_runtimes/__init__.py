"""Targets, and how work is built and run on each. Knows nothing of any one operator."""
