"""CPU kernels, written once over the vector layer and compiled for each variant. Private to anylane.

Only `compiler` imports numba, so a process whose kernels are all cached never pays for it.
"""
