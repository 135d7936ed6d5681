"""A model, and its file."""
