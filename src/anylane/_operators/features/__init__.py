"""Corner detectors, optical flow, descriptors and template matching."""
