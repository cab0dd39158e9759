"""Running the commissioning checks, and their report."""
