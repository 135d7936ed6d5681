"""The papers' experiments, with the baselines and the contour model that only they use."""
