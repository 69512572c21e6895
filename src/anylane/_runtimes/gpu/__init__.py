"""What the OpenCL and OpenGL ES back ends share."""
