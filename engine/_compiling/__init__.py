"""Compiling kernels: numba's settings, and vectors that stay in registers."""
