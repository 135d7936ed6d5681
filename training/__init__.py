"""Learning models. `pipeline` is the way in."""
