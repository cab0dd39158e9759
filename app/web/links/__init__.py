"""Links to a hospital's systems."""
