"""Learning from past plans how a clinic departs from the reference plan."""
