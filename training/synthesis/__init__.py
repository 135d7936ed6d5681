"""Synthetic pictures with known poses."""
