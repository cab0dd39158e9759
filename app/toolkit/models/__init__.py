"""Model files, and how a tool trains one from a cohort's rows."""
