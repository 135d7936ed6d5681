"""Finding a board in a picture, and judging the view."""
