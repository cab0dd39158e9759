"""A patient's files as one case: finding them, grouping them, and matching doses to plans."""
