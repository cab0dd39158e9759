"""From a cohort's rows to a validated model and its report."""
