"""Files and devices to frames."""
