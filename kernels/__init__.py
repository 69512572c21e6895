"""OpenCL C sources. Private to anylane."""
