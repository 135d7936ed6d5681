"""From a frame to the pixels round one head."""
