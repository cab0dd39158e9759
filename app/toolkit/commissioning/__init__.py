"""What commissioning checks are made of, and the checks of the dosimetry that all tools share."""
