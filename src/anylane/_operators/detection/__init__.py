"""The layers that detectors end with."""
