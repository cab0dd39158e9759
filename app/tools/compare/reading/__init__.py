"""From tables and pairs of plans to a study's rows."""
