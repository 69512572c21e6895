"""Python kernel -> numba -> LLVM IR -> a self-contained object file for any variant, whatever the host is."""
