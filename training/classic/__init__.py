"""Learning the classic fitter's M5' trees."""
