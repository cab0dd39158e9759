"""Making, reading and training on cohorts."""
