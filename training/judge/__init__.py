"""Fitting the judge on the tuning set."""
