"""The papers' fitter: a learned objective for each point, searched along a line."""
