"""The web service (`app`), and a Python client for it (`client`)."""
