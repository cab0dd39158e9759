"""From a cohort's plans to one model of all their organs."""
