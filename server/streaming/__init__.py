"""Streams, their producers and their listeners."""
