"""Finding faces: a proposer over the whole frame, then an eye finder at each place."""
