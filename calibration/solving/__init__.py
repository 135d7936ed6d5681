"""From pictures of a board to a camera."""
