"""Image files. Codec libraries are imported only when a file needs them."""
