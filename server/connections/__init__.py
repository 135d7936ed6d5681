"""Limits on what one connection may cost, which act before the application sees anything."""
