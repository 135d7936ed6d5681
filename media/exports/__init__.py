"""Poses to files, drawings and other programs."""
