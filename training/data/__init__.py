"""Labelled images: their tables, folders and importers."""
