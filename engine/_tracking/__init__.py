"""What a stream keeps from frame to frame."""
