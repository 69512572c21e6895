"""Runs a Python program under qemu-user as another x86-64 machine, for `anylane matrix`. Imports no NumPy."""
