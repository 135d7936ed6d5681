"""The default fitter: a cascade of model trees with shrinking learning radii."""
