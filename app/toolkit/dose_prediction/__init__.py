"""Predicting an organ's achievable DVH: from the reference plan, and from what past plans teach about it."""
