"""Searching one frame, and judging each fit."""
