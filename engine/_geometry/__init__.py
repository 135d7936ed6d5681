"""Lenses, rotations, and the pose as kernels hold it."""
