"""From views of a board to a camera."""
