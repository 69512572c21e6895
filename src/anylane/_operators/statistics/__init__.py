"""Histograms, sums, extrema and other statistics of images."""
